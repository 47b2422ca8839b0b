"""Where a record's `image` points, and whether what is there has changed."""

import functools
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from pipeline.download_images.prepare import BadPhoto
from pipeline.settings.fields import flag
from warehouse.hashing import digest, stamp
from warehouse.tables.records import Download

MISSING = "file not found"
UNREADABLE = "unreadable file"
OUTSIDE = "path outside the source"

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://|data:")


def is_url(image: str) -> bool:
    return ":" in image and _URL.match(image) is not None


def outside_error(path: object, root: Path) -> BadPhoto:
    advice = f"if you trust the source, pass {flag('allow_outside_paths')} true"
    return BadPhoto(OUTSIDE, f"{path} is not in {root}; {advice}")


def local_stamps(images: Iterable[str | None], root: Path) -> str:
    """A digest that changes when a local photo is replaced, added or removed. The images' order does not matter."""
    paths = (image for image in images if image and not is_url(image))
    if root.is_file():
        return stamp(root) if any(paths) else ""
    # This runs before every build, so it avoids pathlib and digests, which would cost more than the system calls.
    # Names are left out: the records have them, and renaming a file changes its ctime.
    try:
        folder = os.open(root, os.O_RDONLY)
    except OSError:
        return ""
    total = 0
    try:
        for image in paths:
            try:
                status = os.stat(image, dir_fd=folder)
            except (OSError, ValueError):
                continue
            total += hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))  # the same in every process
    finally:
        os.close(folder)
    return digest(total)


def has_reappeared(downloads: Iterable[Download], root: Path) -> bool:
    """Whether a file that was not found is there now."""
    return any(row.status == MISSING and (root / row.image).exists() for row in downloads)


class Folder:
    def __init__(self, root: Path, allow_outside: bool) -> None:
        self._root = root.resolve()
        self._allow_outside = allow_outside
        self._resolved = functools.lru_cache(1024)(Path.resolve)

    def find(self, image: str) -> tuple[str, str]:
        """The key of the file as it is now, and its path with links resolved."""
        path = self._root / image
        try:
            real = path.resolve() if path.name == ".." or path.is_symlink() else self._resolved(path.parent) / path.name
            if not self._allow_outside and not real.is_relative_to(self._root):
                raise outside_error(real, self._root)
            if not stat.S_ISREG(real.stat().st_mode):  # reading a pipe or a device might never end
                raise BadPhoto(UNREADABLE, f"{path} is not a plain file")
            return digest(str(real), stamp(real)), str(real)
        except (FileNotFoundError, NotADirectoryError):
            raise BadPhoto(MISSING, str(path)) from None
        except (OSError, ValueError, RuntimeError) as error:  # RuntimeError means a loop of links
            raise BadPhoto(UNREADABLE, f"{path}: {getattr(error, 'strerror', error)}") from None
