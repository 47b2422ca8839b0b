"""Finds the files that records name as their `image`, and notices when those files change."""

import functools
import os
import re
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pipeline.photos.prepare import METADATA_VERSION, BadPhoto
from pipeline.settings.fields import flag
from warehouse.hashing import digest, stamp
from warehouse.layout import embedded_path
from warehouse.tables.records import Download

MISSING = "file not found"
UNREADABLE = "unreadable file"
OUTSIDE = "path outside the source"

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://|data:")  # "https://…" or "data:…", but not "C://photos"


def is_url(image: str) -> bool:
    return _URL.match(image) is not None


def read_limited(path: Path, limit: int) -> bytes:
    """Return a file's content. Of one over the limit, return only one byte more, which shows that it is too large."""
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, limit + 1))


def outside_error(path: object, root: Path) -> BadPhoto:
    advice = f"if you trust the source, pass {flag('allow_outside_paths')} true"
    return BadPhoto(OUTSIDE, f"{path} is not in {root}; {advice}")


class Folder:
    """A folder of photos. `fetched` is where Ingest has put the photos that were embedded in the source's files."""

    def __init__(self, root: Path, allow_outside: bool, fetched: Path) -> None:
        self._root = root.resolve()
        self._allow_outside = allow_outside
        self._fetched = fetched
        self._lenient = _LenientPaths(self._root)
        self._resolve_folder = functools.lru_cache(1024)(Path.resolve)

    def find(self, image: str) -> tuple[str, str]:
        """Return a key that changes whenever the image's file does, and the file's real path. Raise BadPhoto."""
        embedded = embedded_path(self._fetched, image)
        path = embedded or self._lenient.find(image)
        try:
            real_path = self._resolve(path)
            if not (embedded or self._allow_outside or real_path.is_relative_to(self._root)):
                raise outside_error(real_path, self._root)
            if not stat.S_ISREG(real_path.stat().st_mode):  # Reading a pipe or a device might never end.
                raise BadPhoto(UNREADABLE, f"{path} is not a plain file")
            return digest(str(real_path), stamp(real_path), METADATA_VERSION), str(real_path)
        except (FileNotFoundError, NotADirectoryError):
            raise BadPhoto(MISSING, str(path)) from None
        except (OSError, ValueError, RuntimeError) as error:  # RuntimeError means a loop of links.
            raise BadPhoto(UNREADABLE, f"{path}: {getattr(error, 'strerror', error)}") from None

    def _resolve(self, path: Path) -> Path:
        """Follow the links in a path. That is slow and photos share their folders, so a folder's result is cached."""
        if path.name == ".." or path.is_symlink():
            return path.resolve()
        return self._resolve_folder(path.parent) / path.name


class _LenientPaths:
    """Finds a file even if its name differs in case or Unicode form, as on a Mac, or is escaped as in a URL."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._names_in = functools.lru_cache(64)(_names_by_folded_name)

    def find(self, image: str) -> Path:
        """Return the path as it is written, unless nothing is there and exactly one file is spelt like it."""
        as_written = self._root / image
        if os.path.lexists(as_written):
            return as_written
        path = self._root
        for name in Path(image).parts:
            path /= self._spelling(path, name)
        return path if os.path.lexists(path) else as_written

    def _spelling(self, folder: Path, name: str) -> str:
        if os.path.lexists(folder / name):
            return name
        names = self._names_in(folder)
        alike = names.get(_folded(name)) or names.get(_folded(unquote(name)), [])
        return alike[0] if len(alike) == 1 else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _names_by_folded_name(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    with suppress(OSError, ValueError):
        for path in folder.iterdir():
            names[_folded(path.name)].append(path.name)
    return names


def local_stamps(images: Iterable[str | None], root: Path) -> str:
    """Return a digest that changes when a local photo is replaced, added or removed, whatever the images' order.

    `root` is a folder or a tar archive. This runs before every build, so for each photo it avoids pathlib and digests,
    which would cost more than the system call. Names are left out, since renaming a file changes its ctime.
    """
    paths = (image for image in images if image and not is_url(image))
    if root.is_file():
        return stamp(root) if any(paths) else ""
    try:
        folder = os.open(root, os.O_RDONLY)
    except OSError:
        return ""
    lenient = _LenientPaths(root)
    total = 0
    try:
        for path in paths:
            with suppress(OSError, ValueError):
                try:
                    status = os.stat(path, dir_fd=folder)
                except FileNotFoundError:
                    status = lenient.find(path).stat()
                # Unlike the hash of a string, that of integers is the same in every process.
                total += hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    finally:
        os.close(folder)
    return digest(total)


def has_reappeared(downloads: Iterable[Download], root: Path) -> bool:
    """Return whether a file that was not found is there now."""
    return any(row.status == MISSING and (root / row.image).exists() for row in downloads)
