"""Running a module in a process of its own, which ends when its parent does, even if the parent is killed.

The child logs to stderr. Its stdout carries the message of a JoganicError, which the parent raises again.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from warehouse.errors import JoganicError

_USER_ERROR = 3  # The exit status of a child that has printed a message for the user.


def run_child(module: str, purpose: str, *arguments: object) -> None:
    """Run `python -m module`, which must call `serve`, and wait for it. `purpose` names the work in a message."""
    # Without -P, a folder such as `models` in the working directory would shadow ours.
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    # The child's own workers fill the cores, so its matrix library must not start threads too.
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True
    ) as child:
        status = child.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)  # A child that was killed leaves its workers behind.
        if status == _USER_ERROR and child.stdout:
            raise JoganicError(child.stdout.read().strip())
    if status:
        cause = "was killed, perhaps for want of memory" if status == -signal.SIGKILL else f"failed (status {status})"
        raise JoganicError(f"{purpose} {cause}. Run it again to resume after the last finished step.")


def serve(work: Callable[..., None]) -> None:
    """Be the child's main function: call `work` with the arguments of `run_child`, as text."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    for name in ("pipeline", "__main__"):
        logging.getLogger(name).setLevel(logging.INFO)
        logging.getLogger(name).addHandler(handler)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        work(*sys.argv[1:])
    except JoganicError as error:
        print(error)
        sys.exit(_USER_ERROR)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # The parent never writes, so this returns only when the parent has ended.
    os.killpg(os.getpid(), signal.SIGKILL)  # This child leads a group that holds itself and its workers.
