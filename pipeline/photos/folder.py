"""Where a record's `image` points, and whether what is there has changed."""

import functools
import os
import re
import stat
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pipeline.photos.prepare import BadPhoto
from pipeline.settings.fields import flag
from warehouse.hashing import digest, stamp
from warehouse.layout import embedded_path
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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class _Spellings:
    """Finds a file as a Mac or Windows would, whatever its case or form of accents, or by its name in a URL."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listed = functools.lru_cache(64)(self._list)

    def _list(self, folder: Path) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            for path in folder.iterdir():
                found.setdefault(_folded(path.name), []).append(path.name)
        return found

    def of(self, image: str) -> Path:
        """As written, unless that is absent and exactly one file is spelt like it."""
        path = self._root
        for part in () if os.path.lexists(path / image) else Path(image).parts:
            listed = {} if os.path.lexists(path / part) else self._listed(path)
            alike = listed.get(_folded(part)) or listed.get(_folded(unquote(part))) or [part]
            path /= alike[0] if len(alike) == 1 else part
        return path if path != self._root and os.path.lexists(path) else self._root / image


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
    total, spellings = 0, _Spellings(root)
    try:
        for image in paths:
            try:
                try:
                    status = os.stat(image, dir_fd=folder)
                except FileNotFoundError:
                    status = spellings.of(image).stat()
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
    def __init__(self, root: Path, allow_outside: bool, fetched: Path) -> None:
        self._root, self._fetched = root.resolve(), fetched
        self._spellings = _Spellings(self._root)
        self._allow_outside = allow_outside
        self._resolved = functools.lru_cache(1024)(Path.resolve)

    def find(self, image: str) -> tuple[str, str]:
        """The key of the file as it is now, and its path with links resolved."""
        embedded = embedded_path(self._fetched, image)
        path = embedded or self._spellings.of(image)
        try:
            real = path.resolve() if path.name == ".." or path.is_symlink() else self._resolved(path.parent) / path.name
            if not (self._allow_outside or embedded) and not real.is_relative_to(self._root):
                raise outside_error(real, self._root)
            if not stat.S_ISREG(real.stat().st_mode):  # reading a pipe or a device might never end
                raise BadPhoto(UNREADABLE, f"{path} is not a plain file")
            return digest(str(real), stamp(real)), str(real)
        except (FileNotFoundError, NotADirectoryError):
            raise BadPhoto(MISSING, str(path)) from None
        except (OSError, ValueError, RuntimeError) as error:  # RuntimeError means a loop of links
            raise BadPhoto(UNREADABLE, f"{path}: {getattr(error, 'strerror', error)}") from None
