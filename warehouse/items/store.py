"""Costly results, keyed by content, in write-once shards.

A shard counts only once its listing, a JSON file of its keys and checksum, is beside it. The store's index is the
union of the listings. So writers share no file, and one that is killed leaves nothing that looks complete.
"""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np

from warehouse.atomic import locked, replacing
from warehouse.errors import JoganicError
from warehouse.formats import MARKER, Format, parsing
from warehouse.hashing import DIGEST_GLOB, digest_file
from warehouse.items.keys import KEY
from warehouse.items.shards import Hdf5Shard, LmdbShard, Shard, Value, read_item

SHARD_BYTES = 2**30
SHARD_SECONDS = 300.0
LISTING = Format("shard listing")


class Listing(NamedTuple):
    path: Path  # of the shard
    created: int  # nanoseconds since the epoch
    checksum: str
    keys: np.ndarray  # in row order

    @classmethod
    def read(cls, listing: Path, shard: Path) -> "Listing":
        content = LISTING.read(listing)
        with parsing(listing):
            keys = np.frombuffer(content["keys"].encode("ascii"), KEY)
            return cls(shard, int(content["created"]), content["checksum"], keys)

    def delete(self) -> None:
        """The listing goes first, so that an interruption leaves nothing that looks complete."""
        self.path.with_suffix(".json").unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)


class _Index(NamedTuple):
    keys: np.ndarray  # sorted
    shards: np.ndarray
    rows: np.ndarray
    paths: list[Path]
    checksums: dict[Path, str]


class ItemStore(Generic[Value]):
    """Items made by one encoder with one set of settings. Keys are digests, and values are bytes or arrays.

    Shards made before `not_before` (nanoseconds since the epoch) are ignored, which forces their items to be redone.
    """

    def __init__(self, folder: Path, not_before: int = 0) -> None:
        self.folder, self.kind, self.name = folder.resolve(), folder.parent.name, folder.name
        self._not_before = not_before
        self._loaded: _Index | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded": None}

    def refresh(self) -> None:
        """See the shards written since the last look-up."""
        self._loaded = None

    @property
    def _index(self) -> _Index:
        if self._loaded is None:
            listed = [each for each in self.listings() if each.created >= self._not_before]
            listed.sort(key=lambda each: -each.created)  # the newest copy of a key wins
            keys = np.concatenate([np.zeros(0, KEY), *(each.keys[::-1] for each in listed)])
            sizes = np.array([len(each.keys) for each in listed], np.int64)
            shards = np.repeat(np.arange(len(listed)), sizes)
            rows = sizes.cumsum()[shards] - 1 - np.arange(len(keys))
            keys, first = np.unique(keys, return_index=True)
            checksums = {each.path: each.checksum for each in listed}
            self._loaded = _Index(keys, shards[first], rows[first], list(checksums), checksums)
        return self._loaded

    def locate(self, key: str) -> tuple[Path, int] | None:
        """The shard and row that hold `key`."""
        index, wanted = self._index, key.encode()
        at = index.keys.searchsorted(wanted)
        if at == len(index.keys) or index.keys[at] != wanted:
            return None
        return index.paths[index.shards[at]], int(index.rows[at])

    def __contains__(self, key: str) -> bool:
        return self.locate(key) is not None

    def shards(self) -> list[tuple[Path, Path]]:
        """Each listing, with its shard."""
        suffix = Hdf5Shard.suffix if any(self.folder.glob(f"*{Hdf5Shard.suffix}")) else LmdbShard.suffix
        return [(path, path.with_suffix(suffix)) for path in sorted(self.folder.glob(f"{DIGEST_GLOB}.json"))]

    def listings(self) -> list[Listing]:
        return [Listing.read(*pair) for pair in self.shards()]

    def keys(self) -> Iterator[str]:
        return (key.decode() for key in self._index.keys)

    def has(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, self._index.keys)

    def cache_version(self) -> str:
        """The store's name, and the time of its last `--force`. What was made from its items depends on this."""
        marker = self.folder / "forced"
        if self._not_before:
            MARKER.write(marker, {"at": self._not_before})
        with parsing(marker):
            return f"{self.name}.{MARKER.read(marker)['at']}" if marker.exists() else self.name

    def __len__(self) -> int:
        return len(self._index.keys)

    def __getitem__(self, key: str) -> Value:
        location = self.locate(key)
        if location is None:
            raise JoganicError(f"Item {key} is missing from {self.folder}. Run `joganic verify`, then build again.")
        return read_item(key, *location, self._index.checksums[location[0]])

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other builds from computing the same items meanwhile."""
        with locked(self.folder / ".lock", f"adding to {self.kind}"):
            self.refresh()
            yield

    def writer(self) -> AbstractContextManager["ItemWriter[Value]"]:
        return ItemWriter(self)


class ItemWriter(Generic[Value]):
    """Fills shards on local scratch space and moves each in when it is large or old enough."""

    def __init__(self, store: ItemStore[Value], created: int | None = None) -> None:
        self._store = store
        self._created = created  # for copies of older items
        self._shard: Shard[Value] | None = None
        self._keys: list[str] = []
        self._bytes = 0
        self._opened = 0.0

    def __enter__(self) -> "ItemWriter[Value]":
        self._scratch = tempfile.TemporaryDirectory(prefix="joganic-")
        self._path = Path(self._scratch.name) / "shard"
        return self

    def __exit__(self, *error: object) -> None:
        # Items that were finished before an error or Ctrl-C are sound, so they are kept.
        with self._scratch:
            self._seal()
        self._store.refresh()

    def put(self, key: str, value: Value) -> None:
        if len(key) != 32:
            raise ValueError(f"{key!r} is not a digest")
        shard, self._shard = self._shard, None  # a write that fails half-way must never be sealed
        if shard is None:
            kind: Any = LmdbShard if isinstance(value, bytes) else Hdf5Shard
            shard, self._keys, self._bytes, self._opened = kind(self._path), [], 0, time.monotonic()
        self._bytes += shard.put(key, value)
        self._keys.append(key)
        self._shard = shard
        if self._bytes >= SHARD_BYTES or time.monotonic() - self._opened >= SHARD_SECONDS:
            self._seal()

    def _seal(self) -> None:
        shard, self._shard = self._shard, None
        if shard is None:
            return
        shard.close()
        checksum = digest_file(self._path)
        target = self._store.folder / (uuid.uuid4().hex + shard.suffix)
        with replacing(target) as temporary:
            shutil.move(self._path, temporary, shutil.copyfile)
        listing = {"created": self._created or time.time_ns(), "checksum": checksum, "keys": "".join(self._keys)}
        LISTING.write(target.with_suffix(".json"), listing)
