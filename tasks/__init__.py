"""The Luigi tasks: `luigi --module tasks TASK`."""

from tasks.logs import configure_logs
from tasks.options import configure_luigi

configure_luigi()
configure_logs()
