"""Writes that are either whole or absent, whenever the process dies."""

import json
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from warehouse.errors import JoganicError

FORMAT_VERSION = 1
log = logging.getLogger(__name__)


class DamagedFile(JoganicError):
    """A file of ours that cannot be parsed."""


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


def write_document(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps({"format": FORMAT_VERSION, **content}, indent=1, default=str))


def read_document(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_text())
    except ValueError as error:
        raise DamagedFile(f"{path} is damaged ({error}). Run `joganic verify`, then build again.") from error
    check_format(path, content.pop("format", None))
    return content


def check_format(path: Path, version: object) -> None:
    if str(version) != str(FORMAT_VERSION):
        raise JoganicError(
            f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}. "
            "Upgrade joganic, or choose another --data-dir."
        )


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
