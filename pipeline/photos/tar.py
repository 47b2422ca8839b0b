"""Reads photos from a tar archive, compressed or not, in one pass. Nothing is extracted to disk."""

import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pipeline.photos.folder import MISSING, outside_error
from pipeline.photos.prepare import MAX_BYTES, METADATA_VERSION
from pipeline.photos.results import failure_receipt
from warehouse.errors import JoganicError
from warehouse.hashing import digest, stamp
from warehouse.items.photos import Receipt
from warehouse.scratch import scratch_database

AMBIGUOUS = "several files match"

# How well a member matches an image. A tie is a failure, since a guess could give the wrong photo.
_SAME_PATH = 3
_MEMBER_ENDS_WITH_IMAGE = 2  # The image "bbc/7.jpg" finds the member "origin/bbc/7.jpg".
_IMAGE_ENDS_WITH_MEMBER = 1  # The image "photos/7.jpg" finds the member "7.jpg", unless another image has that name.

_TABLES = """
    CREATE TABLE images (
        path TEXT PRIMARY KEY, name TEXT, wanted DEFAULT 0, rank DEFAULT 0, member TEXT, member_key TEXT, tied_with TEXT
    );
    CREATE INDEX names ON images (name);
    CREATE TABLE receipts (member_key TEXT PRIMARY KEY, receipt BLOB);
"""


class Member(NamedTuple):
    key: str
    address: str  # for messages
    content: bytes


class TarArchive:
    """Matches images to the members of an archive.

    Call `find` for every image, and `want` for those that must be read. Then `scan` the archive, giving each member's
    result to `keep_receipt`. After that, `receipt_for` has the result for each wanted image.
    """

    def __init__(self, path: Path, allow_outside: bool) -> None:
        self._path = path.resolve()
        self._identity = digest(str(self._path), stamp(self._path), METADATA_VERSION)
        self._allow_outside = allow_outside
        self._database = scratch_database()
        self._database.executescript(_TABLES)

    def close(self) -> None:
        self._database.close()

    def find(self, image: str) -> tuple[str, str]:
        """Return a key for the image that changes whenever the archive does, and the image's normalised path."""
        path = _normalised(image)
        if self._is_forbidden(path):
            raise outside_error(image, self._path)
        name = posixpath.basename(path)
        self._database.execute("INSERT OR IGNORE INTO images (path, name) VALUES (?, ?)", (path, name))
        return digest(self._identity, path, self._allow_outside), path

    def want(self, path: str) -> None:
        self._database.execute("UPDATE images SET wanted = 1 WHERE path = ?", (path,))

    def scan(self, skip: Callable[[str], bool]) -> Iterator[Member]:
        """Yield each member that is the best match so far for a wanted image, unless `skip` is true of its key."""
        try:
            with closing(tarfile.open(self._path, "r:*")) as tar:
                while entry := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]  # Otherwise tarfile keeps them all in memory.
                    path = _normalised(entry.name)
                    if not entry.isfile() or self._is_forbidden(path):
                        continue
                    key = digest(self._identity, entry.offset)
                    if self._record_matches(path, key) and not skip(key):
                        file = tar.extractfile(entry)
                        assert file is not None
                        yield Member(key, f"{self._path}/{path}", file.read(min(entry.size, MAX_BYTES + 1)))
                _check_end(tar)
        except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            cause = str(error).splitlines()[0].rstrip(":")
            raise JoganicError(
                f"{self._path} is cut off, damaged or not a tar archive ({cause}). Copy or download it again."
            ) from None

    def keep_receipt(self, member_key: str, receipt: Receipt) -> None:
        self._database.execute("INSERT INTO receipts VALUES (?, ?)", (member_key, receipt.pack()))

    def receipt_for(self, path: str) -> Receipt:
        query = "SELECT member, tied_with, receipt FROM images LEFT JOIN receipts USING (member_key) WHERE path = ?"
        member, tied_with, receipt = self._database.execute(query, (path,)).fetchone()
        if member is None:
            return failure_receipt(MISSING, f"{self._path}/{path}")
        if tied_with is not None:
            return failure_receipt(AMBIGUOUS, f"{member} and {tied_with} in {self._path}; give more of the path")
        return Receipt.unpack(receipt)

    def _is_forbidden(self, path: str) -> bool:
        return path.partition("/")[0] in ("", "..") and not self._allow_outside  # as in "/a.jpg" or "../a.jpg"

    def _ranks(self, member: str) -> dict[str, int]:
        """Return the paths that would match a member, each with its rank."""
        parts = member.split("/")
        namesakes = self._database.execute("SELECT path FROM images WHERE name = ? LIMIT 2", (parts[-1],)).fetchall()
        if not namesakes:
            return {}
        ranks = {"/".join(parts[start:]): _MEMBER_ENDS_WITH_IMAGE for start in range(1, len(parts))}
        ranks[member] = _SAME_PATH
        (first_namesake,) = namesakes[0]
        if len(namesakes) == 1 and first_namesake.endswith(f"/{member}"):
            ranks[first_namesake] = _IMAGE_ENDS_WITH_MEMBER
        return ranks

    def _record_matches(self, member: str, member_key: str) -> bool:
        """Record the wanted images that a member matches. Return whether it is the best match so far for any."""
        execute = self._database.execute
        is_best = False
        for path, rank in self._ranks(member).items():
            best_so_far = execute("SELECT rank, member FROM images WHERE path = ? AND wanted", (path,)).fetchone()
            if best_so_far is None:
                continue
            best_rank, best_member = best_so_far
            if rank > best_rank:
                update = "UPDATE images SET rank = ?, member = ?, member_key = ?, tied_with = NULL WHERE path = ?"
                execute(update, (rank, member, member_key, path))
                is_best = True
            elif member == best_member:  # As in tar itself, the later of two copies wins.
                execute("UPDATE images SET member_key = ? WHERE path = ?", (member_key, path))
                is_best = True
            elif rank == best_rank:
                execute("UPDATE images SET tied_with = ? WHERE path = ?", (member, path))
        return is_best


def _normalised(path: str) -> str:
    storable = path.encode(errors="replace").decode()
    return posixpath.normpath(storable.replace("\\", "/"))


def _check_end(tar: tarfile.TarFile) -> None:
    """Raise unless the scan stopped at the archive's real end, which is two blocks of zeros.

    tarfile takes a damaged or cut-off header for the end, so the later photos would merely seem to be missing.
    """
    stream = tar.fileobj
    if stream is None or stream.tell() != tar.offset + tarfile.BLOCKSIZE or any(stream.read(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError(f"no valid header at byte {tar.offset:,}")
