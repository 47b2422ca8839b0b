"""Keeps deletion away from running builds. The system drops a killed process's share."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)
_shares: dict[int, IO[bytes]] = {}  # by the time at which each holder started


def _take(path: Path, mode: int, other: str) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("rb" if mode == fcntl.LOCK_SH and path.exists() else "a+b")  # so a share needs no right to write
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info("Waiting for %s to end", other)
        fcntl.flock(file, mode)
    return file


def join_lease(path: Path, holder: int) -> None:
    if holder not in _shares and (path.exists() or not path.parent.exists() or os.access(path.parent, os.W_OK)):
        _shares[holder] = _take(path, fcntl.LOCK_SH, "`joganic gc`, `verify` or `forget`")


def leave_lease(holder: int) -> None:
    if (file := _shares.pop(holder, None)) is not None:
        file.close()


@contextmanager
def sole_lease(path: Path) -> Iterator[None]:
    for holder in list(_shares):  # this very process's, such as those of builds that failed
        leave_lease(holder)
    with _take(path, fcntl.LOCK_EX, "a running build"):
        yield
