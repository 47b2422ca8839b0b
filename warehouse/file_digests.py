"""Caches content hashes of the user's files and folders, so that touching a file causes no rebuild."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from warehouse.formats import MARKER, DamagedFile
from warehouse.hashing import SetDigest, digest, digest_file, stamp
from warehouse.layout import DataDir

# The content digests that this process has computed, keyed by a digest of the files' paths and stamps.
_content_by_stamps: dict[str, str] = {}


class FileDigests:
    """Reads a set of files again only when one of their stamps has changed. A folder stands for the files in it."""

    def __init__(self, data: DataDir) -> None:
        self._path = data.stages / ".digests"

    def _stored(self) -> dict[str, list[str]]:
        """Return what was last saved for each set of files, as [digest of the stamps, digest of the content]."""
        with suppress(OSError, DamagedFile):
            return MARKER.read(self._path)
        return {}

    def of(self, paths: list[Path]) -> str:
        """Return a digest of the files' names and contents."""
        stamps = _stamps_digest(paths)
        if stamps not in _content_by_stamps:
            saved = self._stored().get(_set_key(paths), [])
            if stamps in saved:
                _content_by_stamps[stamps] = saved[-1]
            else:
                _content_by_stamps[stamps] = digest([(path.name, _content(path)) for path in paths])
        return _content_by_stamps[stamps]

    def remember(self, paths: list[Path]) -> None:
        """Save the digest for later processes. Only a build does this, since `status` writes nothing."""
        if not paths:
            return
        with suppress(OSError):
            stamps = _stamps_digest(paths)
            if stamps not in _content_by_stamps:
                return
            entry = [stamps, _content_by_stamps[stamps]]
            stored = self._stored()
            if stored.get(_set_key(paths)) != entry:
                MARKER.write(self._path, stored | {_set_key(paths): entry})


def files_under(path: Path) -> Iterator[Path]:
    """Yield the path itself if it is a file, or else every file below it, in no particular order."""
    if not path.is_dir():
        yield path
        return
    for folder, _, names in os.walk(path):
        files = (Path(folder, name) for name in names)
        yield from filter(Path.is_file, files)


def digest_names(folder: Path) -> str:
    """Return a digest of the names in a folder, without opening any file."""
    names = SetDigest()
    with os.scandir(folder) as entries:
        for entry in entries:
            names.add(entry.name)
    return names.hex()


def _content(path: Path) -> str:
    if not path.is_dir():
        return digest_file(path)
    contents = SetDigest()
    for file in files_under(path):
        contents.add(file.relative_to(path), digest_file(file))
    return contents.hex()


def _stamp(path: Path) -> str:
    if not path.is_dir():
        return stamp(path)
    stamps = SetDigest()
    for file in files_under(path):
        stamps.add(file, stamp(file))
    return stamps.hex()


def _stamps_digest(paths: list[Path]) -> str:
    return digest([(path.resolve(), _stamp(path)) for path in paths])


def _set_key(paths: list[Path]) -> str:
    """Return the key under which a set of files is saved. Only the first path counts."""
    return digest([path.resolve() for path in paths[:1]])
