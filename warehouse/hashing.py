"""Digests, which serve as keys of items, fingerprints of recipes and checksums of files. Each is 32 hex digits."""

import hashlib
import json
from pathlib import Path

_BYTES = 16
DIGEST_GLOB = "[0-9a-f]" * 2 * _BYTES  # It skips the extra files that copying leaves, such as macOS's `._NAME`.


def digest_bytes(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=_BYTES).hexdigest()


def digest(*values: object) -> str:
    """Return a digest of JSON-like values. The order of a dictionary's keys does not matter."""
    return digest_bytes(json.dumps(values, sort_keys=True, default=str).encode())


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.blake2b(digest_size=_BYTES)).hexdigest()


def stamp(path: Path) -> str:
    """Return a file's size and times. They change whenever it is rewritten, and cost no reading."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class SetDigest:
    """A digest of a stream of values that ignores their order, so that shuffling a source invalidates nothing."""

    def __init__(self) -> None:
        self._sum = 0

    def add(self, *values: object) -> None:
        self._sum = (self._sum + int(digest(*values), 16)) % 256**_BYTES

    def hex(self) -> str:
        return f"{self._sum:032x}"
