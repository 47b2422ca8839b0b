"""Photos in a tar archive, compressed or not, in one pass. Nothing is extracted, so no member's name is ever a path.

An image is the member with its path; else the one whose path ends with it; else one with which its own path ends, if no
other image has that name. Two equally good members are a failure: a guess could pair a caption with the wrong photo.
"""

import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from pipeline.download_images.folder import MISSING, outside
from pipeline.download_images.prepare import BadPhoto
from warehouse.errors import JoganicError
from warehouse.hashing import digest, stamp
from warehouse.scratch import scratch_database

AMBIGUOUS = "several files match"
_BY_NAME, _BY_ENDING, _BY_PATH = 1, 2, 3


def _normal(path: str) -> str:
    return posixpath.normpath(path.encode(errors="replace").decode().replace("\\", "/"))


def _escapes(path: str) -> bool:
    return path.partition("/")[0] in ("", "..")


class TarArchive:
    """Call `find` for every image, `want` for those to be read, then `scan`, then `match`."""

    def __init__(self, path: Path, allow_outside: bool) -> None:
        self._path = path.resolve()
        self._identity = digest(str(self._path), stamp(self._path))
        self._allow_outside = allow_outside
        self._database = scratch_database()
        self._database.executescript("""
            CREATE TABLE paths (
                path TEXT PRIMARY KEY, name TEXT, wanted DEFAULT 0, rank DEFAULT 0, member TEXT, key TEXT, rival TEXT
            );
            CREATE INDEX names ON paths (name);
        """)

    def close(self) -> None:
        self._database.close()

    def find(self, image: str) -> tuple[str, str]:
        """The key of the image's receipt, and its path in the archive."""
        path = _normal(image)
        if _escapes(path) and not self._allow_outside:
            raise outside(image, self._path)
        self._database.execute(
            "INSERT OR IGNORE INTO paths (path, name) VALUES (?, ?)", (path, posixpath.basename(path))
        )
        return digest(self._identity, path, self._allow_outside), path

    def want(self, path: str) -> None:
        self._database.execute("UPDATE paths SET wanted = 1 WHERE path = ?", (path,))

    def scan(self, known: Callable[[str], bool], max_bytes: int) -> Iterator[tuple[str, str, bytes]]:
        """The download key, place and first `max_bytes` of each member that may be wanted and is not yet `known`."""
        try:
            with closing(tarfile.open(self._path, "r:*")) as tar:
                while member := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]  # tarfile would remember a million of them
                    path, key = _normal(member.name), digest(self._identity, member.offset)
                    if not member.isfile() or (_escapes(path) and not self._allow_outside):
                        continue
                    if self._offer(path, key) and not known(key) and (file := tar.extractfile(member)):
                        yield key, f"{self._path}/{path}", file.read(min(member.size, max_bytes))
                _check_end(tar)
        except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise JoganicError(
                f"{self._path} is cut off, damaged or not a tar archive ({str(error).splitlines()[0].rstrip(':')}). "
                "Copy or download it again."
            ) from None

    def _offer(self, member: str, key: str) -> bool:
        """Note a member, and say whether it is the best match so far for a wanted path."""
        parts, run = member.split("/"), self._database.execute
        ranks = {"/".join(parts[start:]): _BY_ENDING for start in range(1, len(parts))} | {member: _BY_PATH}
        namesakes = run("SELECT path FROM paths WHERE name = ? LIMIT 2", parts[-1:]).fetchall()
        if not namesakes:
            return False
        if len(namesakes) == 1 and namesakes[0][0].endswith(f"/{member}"):
            ranks.setdefault(namesakes[0][0], _BY_NAME)
        best = False
        for path, rank in ranks.items():
            held = run("SELECT rank, member FROM paths WHERE path = ? AND wanted", (path,)).fetchone()
            if held is None or rank < held[0]:
                continue
            if rank > held[0]:
                run("UPDATE paths SET rank = ?, member = ?, rival = NULL WHERE path = ?", (rank, member, path))
            elif member != held[1]:
                run("UPDATE paths SET rival = ? WHERE path = ?", (member, path))
                continue
            run("UPDATE paths SET key = ? WHERE path = ?", (key, path))  # as in tar itself, a later copy wins
            best = True
        return best

    def match(self, path: str) -> str:
        """The download key of the member that `path` means."""
        query = "SELECT member, key, rival FROM paths WHERE path = ?"
        member, key, rival = self._database.execute(query, (path,)).fetchone()
        if member is None:
            raise BadPhoto(MISSING, f"{self._path}/{path}")
        if rival is not None:
            raise BadPhoto(AMBIGUOUS, f"{member} and {rival} in {self._path}; give more of the path")
        return str(key)


def _check_end(tar: tarfile.TarFile) -> None:
    """tarfile takes a cut-off or damaged header for the end, which would turn the rest into missing photos."""
    stream = tar.fileobj
    if stream is None or stream.tell() != tar.offset + tarfile.BLOCKSIZE or any(stream.read(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError(f"no valid header at byte {tar.offset:,}")
