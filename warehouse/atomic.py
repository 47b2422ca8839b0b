"""Writes and deletions that are safe whenever the process dies, and locks between processes."""

import fcntl
import logging
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def hidden_name(path: Path) -> Path:
    """Return an unused name beside `path`. It starts with a dot, so Parquet readers skip it."""
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name to write to. When the block ends, that file takes the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = hidden_name(path)
    try:
        yield temporary
        if not temporary.is_symlink():
            flush(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def follow_umask(path: Path) -> None:
    """Give a file the mode of a new one, since safetensors lets only the owner read what it saves."""
    new_file = hidden_name(path)
    new_file.touch()
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copymode(new_file, path)
    new_file.unlink()


def delete(paths: Iterable[Path]) -> None:
    """Delete files and folders. A folder is hidden first, so that half of one is never taken for a whole."""
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path.rename(hidden_name(path)))
        else:
            path.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, purpose: str) -> Iterator[None]:
    """Hold a lock between processes. The system releases it if the holder is killed."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another process, which is %s", purpose)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


# The lease is a lock on the whole data directory. Builds share it, and a command that deletes takes it alone.
_lease_shares: dict[int, IO[bytes]] = {}  # This process's shares, by a number that identifies each holder.


def _lock_file(file: IO[bytes], mode: int, rival: str) -> IO[bytes]:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info("Waiting for %s to end", rival)
        fcntl.flock(file, mode)
    return file


def join_lease(path: Path, holder: int) -> None:
    """Take a share of the lease, unless this holder has one already."""
    if holder in _lease_shares:
        return
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            return  # Nothing deletes from a read-only snapshot.
        path.touch()
    _lease_shares[holder] = _lock_file(path.open("rb"), fcntl.LOCK_SH, "`joganic gc`, `verify` or `forget`")


def leave_lease(holder: int) -> None:
    if holder in _lease_shares:
        _lease_shares.pop(holder).close()


@contextmanager
def sole_lease(path: Path) -> Iterator[None]:
    """Hold the lease alone. This process first gives up its own shares, which builds that failed may have left."""
    for holder in list(_lease_shares):
        leave_lease(holder)
    with _lock_file(path.open("a+b"), fcntl.LOCK_EX, "a running build"):
        yield
