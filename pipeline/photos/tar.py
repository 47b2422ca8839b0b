"""Reading photos from a tar archive, compressed or not, in one pass. Nothing is extracted to disk.

An image matches the member with the same path; else a member whose path ends with the image's; else, if no other image
has its file name, a member that the image's path ends with. A tie fails, since a guess could give the wrong photo.
"""

import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from pipeline.photos.folder import MISSING, outside_error
from pipeline.photos.prepare import BadPhoto
from warehouse.errors import JoganicError
from warehouse.hashing import digest, stamp
from warehouse.scratch import scratch_database

AMBIGUOUS = "several files match"
_BY_NAME, _BY_ENDING, _BY_PATH = 1, 2, 3  # how well a member matches; higher is better


def _normalised(path: str) -> str:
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
                path TEXT PRIMARY KEY, name TEXT, wanted DEFAULT 0, rank DEFAULT 0, member TEXT, key TEXT, tied TEXT
            );
            CREATE INDEX names ON paths (name);
        """)

    def close(self) -> None:
        self._database.close()

    def find(self, image: str) -> tuple[str, str]:
        """The key of the image's receipt, and its path in the archive."""
        path = _normalised(image)
        if _escapes(path) and not self._allow_outside:
            raise outside_error(image, self._path)
        name = posixpath.basename(path)
        self._database.execute("INSERT OR IGNORE INTO paths (path, name) VALUES (?, ?)", (path, name))
        return digest(self._identity, path, self._allow_outside), path

    def want(self, path: str) -> None:
        self._database.execute("UPDATE paths SET wanted = 1 WHERE path = ?", (path,))

    def scan(self, is_cached: Callable[[str], bool], max_bytes: int) -> Iterator[tuple[str, str, bytes]]:
        """The download key, address and first `max_bytes` of each member that may be wanted and is not cached."""
        try:
            with closing(tarfile.open(self._path, "r:*")) as tar:
                while member := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]  # or tarfile keeps them all in memory
                    path, key = _normalised(member.name), digest(self._identity, member.offset)
                    if not member.isfile() or (_escapes(path) and not self._allow_outside):
                        continue
                    if self._record_matches(path, key) and not is_cached(key) and (file := tar.extractfile(member)):
                        yield key, f"{self._path}/{path}", file.read(min(member.size, max_bytes))
                _check_end(tar)
        except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise JoganicError(
                f"{self._path} is cut off, damaged or not a tar archive ({str(error).splitlines()[0].rstrip(':')}). "
                "Copy or download it again."
            ) from None

    def _record_matches(self, member: str, key: str) -> bool:
        """Record which wanted paths this member matches. Return whether it is the best match so far for any."""
        parts, run = member.split("/"), self._database.execute
        ranks = {"/".join(parts[start:]): _BY_ENDING for start in range(1, len(parts))} | {member: _BY_PATH}
        same_name = run("SELECT path FROM paths WHERE name = ? LIMIT 2", parts[-1:]).fetchall()
        if not same_name:
            return False
        if len(same_name) == 1 and same_name[0][0].endswith(f"/{member}"):
            ranks.setdefault(same_name[0][0], _BY_NAME)
        best = False
        for path, rank in ranks.items():
            so_far = run("SELECT rank, member FROM paths WHERE path = ? AND wanted", (path,)).fetchone()
            if so_far is None or rank < so_far[0]:
                continue
            if rank > so_far[0]:
                run("UPDATE paths SET rank = ?, member = ?, tied = NULL WHERE path = ?", (rank, member, path))
            elif member != so_far[1]:
                run("UPDATE paths SET tied = ? WHERE path = ?", (member, path))
                continue
            run("UPDATE paths SET key = ? WHERE path = ?", (key, path))  # as in tar itself, a later copy wins
            best = True
        return best

    def match(self, path: str) -> str:
        """The download key of the member that matches `path`."""
        query = "SELECT member, key, tied FROM paths WHERE path = ?"
        member, key, tied = self._database.execute(query, (path,)).fetchone()
        if member is None:
            raise BadPhoto(MISSING, f"{self._path}/{path}")
        if tied is not None:
            raise BadPhoto(AMBIGUOUS, f"{member} and {tied} in {self._path}; give more of the path")
        return str(key)


def _check_end(tar: tarfile.TarFile) -> None:
    """tarfile treats a damaged or cut-off header as the end, so the later photos would only seem to be missing."""
    stream = tar.fileobj
    if stream is None or stream.tell() != tar.offset + tarfile.BLOCKSIZE or any(stream.read(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError(f"no valid header at byte {tar.offset:,}")
