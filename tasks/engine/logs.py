"""One readable log: our own lines, Luigi's summary, and errors without tracebacks where the user can fix them."""

import errno
import logging
import os
import re
import sqlite3
import sys

from warehouse.errors import JoganicError

_QUIET_LIBRARIES = {
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
}
_ENVIRONMENT_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.EFBIG)
_CHANGED = "The source, its photos or the data directory changed during the build. Run the same command again."
# Luigi hands over an error from `complete` as text.
_IN_COMPLETE = re.compile(r"Will not run .*\n(?:(?:warehouse|pipeline)\.[\w.]+|PermissionError|OSError): (.+)", re.S)


def _tidy(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, JoganicError) or (isinstance(error, OSError) and error.errno in _ENVIRONMENT_ERRORS):
        record.msg, record.args, record.exc_info = "%s", (error,), None
    elif getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        record.msg, record.args, record.exc_info = "The scratch disk is full. Set TMPDIR to a larger one.", (), None
    elif isinstance(error, RuntimeError) and str(error).startswith("Unfulfilled dependenc"):
        record.msg, record.args, record.exc_info = _CHANGED, (), None
    elif found := _IN_COMPLETE.match(record.getMessage()):
        record.msg, record.args, record.levelno, record.levelname = "%s", (found[1].strip(),), logging.ERROR, "ERROR"
    return record.levelno != logging.INFO or "Execution Summary" in record.getMessage()


def configure_logs() -> None:
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.getLogger("luigi-interface").addFilter(_tidy)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    for package in ("tasks", "pipeline", "warehouse"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
