"""Atomic writes, which leave a file whole or absent whenever the process dies, and locks between processes."""

import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def hidden_name(path: Path) -> Path:
    """An unused name beside `path`. Parquet readers skip its leading dot."""
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write, which then takes the place of `path`."""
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
    """The copy has the mode of a new file."""
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def follow_umask(path: Path) -> None:
    """Give a file the mode of a new one. safetensors lets only the owner read what it saves."""
    (new := hidden_name(path)).touch()
    with suppress(OSError):  # a file system without modes
        shutil.copymode(new, path)
    new.unlink()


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
