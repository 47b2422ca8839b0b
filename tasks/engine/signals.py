"""SIGTERM and Ctrl-C: keep finished work, stop the workers, clean up, and say so in one line."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, TracebackType

_WORKER_SECONDS = 20  # to seal its shard; Kubernetes waits 30 before it kills


class Terminated(KeyboardInterrupt):
    """Luigi takes any other exception for one task's failure, and goes on."""


def exit_status(error: KeyboardInterrupt) -> int:
    return 128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT)


def _terminate(number: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: None)  # a second one must not cut the clean-up short
    raise Terminated


def _stop_workers() -> None:
    workers = multiprocessing.active_children()
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(_WORKER_SECONDS)
        worker.kill()


def stop_cleanly_on_signals() -> None:
    """For our own commands only: a program that imports the tasks keeps its handlers."""

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if not isinstance(error, KeyboardInterrupt):
            sys.__excepthook__(kind, error, traceback)
            return
        _stop_workers()
        print("ERROR: Stopped by a signal. Finished work is kept: run the same command again.", file=sys.stderr)
        os._exit(exit_status(error))  # without waiting for the threads' requests

    signal.signal(signal.SIGTERM, _terminate)
    sys.excepthook = report


@contextmanager
def ending_worker_on_signal() -> Iterator[None]:
    """A worker process would print a traceback."""
    try:
        yield
    except KeyboardInterrupt as error:
        if multiprocessing.parent_process() is None:
            raise
        _stop_workers()
        os._exit(exit_status(error))
