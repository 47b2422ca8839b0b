"""Atomic writes, which leave a file whole or absent whenever the process dies, and locks between processes."""

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger(__name__)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write, which then takes the place of `path`. Parquet readers skip its leading dot."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        if not temporary.is_symlink():
            flush(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def link(path: Path, target: Path) -> None:
    """Point `path` at `target` in one step. The link is relative, so the data directory can move."""
    with replacing(path) as temporary:
        temporary.symlink_to(os.path.relpath(target, path.parent))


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
