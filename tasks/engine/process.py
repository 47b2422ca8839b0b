"""How the process behaves: one readable log, and a clean stop on SIGTERM or Ctrl-C."""

import errno
import logging
import multiprocessing
import os
import re
import signal
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, TracebackType

from warehouse.errors import JoganicError

_QUIET_LIBRARIES = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}
_ENVIRONMENT_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.EFBIG)
# Luigi reports an error in `complete` as text: "Will not run TASK ...\nwarehouse.errors.JoganicError: MESSAGE".
_IN_COMPLETE = re.compile(r"Will not run .*\n(?:(?:warehouse|pipeline)\.[\w.]+|PermissionError|OSError): (.+)", re.S)
_WORKER_SECONDS = 20  # A worker has this long to finish its shard. Kubernetes waits 30 before it kills.


def _plain_message(record: logging.LogRecord) -> str | None:
    """Return the one line that should replace a traceback, if the user can mend what went wrong."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, JoganicError) or (isinstance(error, OSError) and error.errno in _ENVIRONMENT_ERRORS):
        return str(error)
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return "The scratch disk is full. Set TMPDIR to a larger one."
    if isinstance(error, RuntimeError) and str(error).startswith("Unfulfilled dependenc"):
        return "The source, its photos or the data directory changed during the build. Run the same command again."
    match = _IN_COMPLETE.match(record.getMessage())
    return match[1].strip() if match else None


def _filter_luigi(record: logging.LogRecord) -> bool:
    """Let through Luigi's warnings, its errors and its closing summary."""
    message = _plain_message(record)
    if message:
        record.msg = message
        record.args = record.exc_info = None
        record.levelno = logging.ERROR
        record.levelname = "ERROR"
    return record.levelno != logging.INFO or "Execution Summary" in record.getMessage()


def configure_logs() -> None:
    for name, value in _QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.getLogger("luigi-interface").addFilter(_filter_luigi)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    for package in ("tasks", "pipeline", "warehouse"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived. Luigi would take any other kind of exception for one task's failure, and go on."""


def exit_status(error: KeyboardInterrupt) -> int:
    """Return what a shell reports for a process that this signal killed."""
    return 128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT)


def _terminate(number: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: None)  # A second one must not cut the clean-up short.
    raise Terminated


def _stop_workers() -> None:
    workers = multiprocessing.active_children()
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(_WORKER_SECONDS)
        worker.kill()


def _report_exception(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if not isinstance(error, KeyboardInterrupt):
        sys.__excepthook__(kind, error, traceback)
        return
    _stop_workers()
    print("ERROR: Stopped by a signal. Finished work is kept: run the same command again.", file=sys.stderr)
    os._exit(exit_status(error))  # This does not wait for the threads' requests.


def stop_cleanly_on_signals() -> None:
    """Have SIGTERM and Ctrl-C stop the workers, with no traceback. Only our own commands call this."""
    signal.signal(signal.SIGTERM, _terminate)
    sys.excepthook = _report_exception


@contextmanager
def ending_worker_on_signal() -> Iterator[None]:
    """End a worker process without the traceback that it would print."""
    try:
        yield
    except KeyboardInterrupt as error:
        if multiprocessing.parent_process() is None:
            raise
        _stop_workers()
        os._exit(exit_status(error))
