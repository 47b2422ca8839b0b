"""Digests of the user's large files. Each is read again only when its stamp has changed."""

from contextlib import suppress
from pathlib import Path

from warehouse.formats import MARKER, DamagedFile
from warehouse.hashing import digest, digest_file, stamp
from warehouse.layout import DataDir

_known: dict[str, str] = {}  # this process's, by a digest of the files' paths and stamps


class FileDigests:
    """So a file whose time, owner or mode has changed counts as the same."""

    def __init__(self, data: DataDir) -> None:
        self._path = data.stages / ".digests"

    def _stored(self) -> dict[str, list[str]]:
        with suppress(OSError, DamagedFile):
            return MARKER.read(self._path)
        return {}

    def of(self, files: list[Path]) -> str:
        """A digest of the files' names and contents."""
        place, stamps = _keys(files)
        if stamps not in _known:
            stored = self._stored().get(place, [])
            _known[stamps] = stored[-1] if stamps in stored else digest([(f.name, digest_file(f)) for f in files])
        return _known[stamps]

    def remember(self, files: list[Path]) -> None:
        """For later processes. Only a build does this, since `status` writes nothing."""
        with suppress(OSError):
            (place, stamps), stored = _keys(files), self._stored() if files else {}
            if files and stamps in _known and stored.get(place) != [stamps, _known[stamps]]:
                MARKER.write(self._path, stored | {place: [stamps, _known[stamps]]})


def _keys(files: list[Path]) -> tuple[str, str]:
    return digest([file.resolve() for file in files[:1]]), digest([(file.resolve(), stamp(file)) for file in files])
