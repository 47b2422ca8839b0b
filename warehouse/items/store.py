"""Item stores: costly results, keyed by digests, in shards that are written once.

A shard counts only once its listing, a JSON file of its keys and checksums, is beside it. The store's index is the
union of the listings. So writers share no file, and one that is killed leaves nothing that looks complete.
"""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import xxhash

from warehouse.atomic import locked, replacing
from warehouse.errors import JoganicError
from warehouse.formats import MARKER, DamagedFile, Format, parsing
from warehouse.hashing import DIGEST_GLOB, digest_file
from warehouse.items.shards import HDF5, LMDB, Hdf5Writer, LmdbWriter, read_value
from warehouse.upgrades import listing_1_to_2

Value = TypeVar("Value")
KEY = "S32"  # This is numpy's type for a key.
SHARD_BYTES = 2**30
SHARD_SECONDS = 300.0
LISTING = Format("shard listing", {1: listing_1_to_2}, sealed=True)
UNKNOWN_CHECKSUM = 0  # The items of an old listing have this, and are read unchecked.


class MissingItem(JoganicError):
    """A store lacks an item that an output refers to."""


def item_checksum(value: Any) -> int:
    """Return 64 bits of XXH3, which is quick enough to compute at every read."""
    return xxhash.xxh3_64_intdigest(value if isinstance(value, bytes) else np.ascontiguousarray(value))


def _read_checked(path: Path, key: str, row: int, checksum: int) -> Any:
    value = read_value(path, key, row)
    if checksum != UNKNOWN_CHECKSUM and item_checksum(value) != checksum:
        raise DamagedFile(path, f"the checksum of its item {key} has changed")
    return value


def key_array(keys: Iterable[str]) -> np.ndarray:
    """Return the distinct keys, sorted."""
    return np.unique(np.fromiter((key.encode() for key in keys), KEY))


def keys_path(folder: Path, kind: str, store: str) -> Path:
    return folder / f"{kind}.{store}.keys"


def write_keys(folder: Path, kind: str, store: str, keys: np.ndarray) -> None:
    """List in a stage's folder the items that it refers to, so that gc knows which are in use."""
    with replacing(keys_path(folder, kind, store)) as temporary:
        temporary.write_bytes(keys.tobytes())


def read_keys(folder: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield each kind of item and store that a stage's folder refers to, with the keys."""
    for path in sorted(folder.glob(f"[!.]*.{DIGEST_GLOB}.keys")):
        kind, store = path.stem.split(".")
        with parsing(path):
            keys = np.frombuffer(path.read_bytes(), KEY)
        yield kind, store, keys


class Listing(NamedTuple):
    """What one shard holds."""

    shard: Path
    created: int  # In nanoseconds since the epoch.
    checksum: str  # A digest of the whole file.
    keys: np.ndarray  # In row order.
    item_checksums: np.ndarray  # uint64, in row order.

    @classmethod
    def of(cls, shard: Path) -> "Listing":
        path = shard.with_suffix(".json")
        content = LISTING.read(path)
        with parsing(path):
            keys = np.frombuffer(content["keys"].encode("ascii"), KEY)
            item_checksums = np.frombuffer(bytes.fromhex(content["item_checksums"]), ">u8")
            return cls(shard, int(content["created"]), content["checksum"], keys, item_checksums)

    def write(self) -> None:
        content = {"created": self.created, "checksum": self.checksum, "keys": self.keys.tobytes().decode()}
        content["item_checksums"] = self.item_checksums.astype(">u8").tobytes().hex()
        LISTING.write(self.shard.with_suffix(".json"), content)

    def item(self, row: int) -> Any:
        return _read_checked(self.shard, self.keys[row].decode(), row, int(self.item_checksums[row]))

    def check(self) -> None:
        """Raise DamagedFile unless the whole shard is as it was written."""
        if not self.shard.exists():
            raise DamagedFile(self.shard, "it is missing")
        if digest_file(self.shard) != self.checksum:
            raise DamagedFile(self.shard, "its checksum has changed")

    def delete(self) -> None:
        """Delete the listing and then the shard, so that an interruption leaves nothing that looks complete."""
        self.shard.with_suffix(".json").unlink(missing_ok=True)
        self.shard.unlink(missing_ok=True)


class _Index:
    """The sorted keys of some shards. For each, it has the shard, row and checksum of the newest copy."""

    def __init__(self, listings: list[Listing]) -> None:
        oldest_first = sorted(listings, key=lambda listing: listing.created)
        sizes = [len(listing.keys) for listing in oldest_first]
        keys = np.concatenate([np.zeros(0, KEY), *(listing.keys for listing in oldest_first)])
        checksums = np.concatenate([np.zeros(0, np.uint64), *(listing.item_checksums for listing in oldest_first)])
        # np.unique finds the first copy of each key, so it is given them backwards.
        self.keys, from_the_end = np.unique(keys[::-1], return_index=True)
        newest = len(keys) - 1 - from_the_end
        starts = np.cumsum([0, *sizes])  # Each shard begins at this position in `keys`.
        self.shards = [listing.shard for listing in oldest_first]
        self.shard_numbers = (starts.searchsorted(newest, "right") - 1).astype(np.int32)
        self.rows = (newest - starts[self.shard_numbers]).astype(np.int32)
        self.checksums = checksums[newest]


class ItemStore(Generic[Value]):
    """The items that one model made with one set of settings. Keys are digests, and values are bytes or arrays.

    Shards made before `not_before` (nanoseconds since the epoch) are ignored, which forces their items to be redone.
    """

    def __init__(self, folder: Path, not_before: int = 0) -> None:
        self.folder = folder.resolve()
        self.kind = folder.parent.name
        self.name = folder.name
        self._not_before = not_before
        self._loaded_index: _Index | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded_index": None}

    def refresh(self) -> None:
        """Take notice of the shards that were written or deleted since the last look-up."""
        self._loaded_index = None

    @property
    def _index(self) -> _Index:
        if self._loaded_index is None:
            self._loaded_index = _Index([listing for listing in self.listings() if listing.created >= self._not_before])
        return self._loaded_index

    def shards(self) -> list[Path]:
        """Return the path of each shard that has a listing."""
        suffix = HDF5 if any(self.folder.glob(f"*{HDF5}")) else LMDB
        return [listing.with_suffix(suffix) for listing in sorted(self.folder.glob(f"{DIGEST_GLOB}.json"))]

    def unlisted_shards(self) -> list[Path]:
        """Return the shards whose writer was killed, or whose listing is lost."""
        shards = (path for path in self.folder.glob(f"{DIGEST_GLOB}.*") if path.suffix in (LMDB, HDF5))
        return [shard for shard in shards if not shard.with_suffix(".json").exists()]

    def listings(self) -> list[Listing]:
        return [Listing.of(shard) for shard in self.shards()]

    def locate(self, key: str) -> tuple[Path, int, int] | None:
        """Return the shard, row and checksum of an item, or None if the store lacks it."""
        index = self._index
        position = index.keys.searchsorted(key.encode())
        if position == len(index.keys) or index.keys[position] != key.encode():
            return None
        return index.shards[index.shard_numbers[position]], int(index.rows[position]), int(index.checksums[position])

    def __contains__(self, key: str) -> bool:
        return self.locate(key) is not None

    def __len__(self) -> int:
        return len(self._index.keys)

    def __getitem__(self, key: str) -> Value:
        location = self.locate(key)
        if location is None:
            raise MissingItem(f"Item {key} is missing from {self.folder}. Run `joganic verify`, then build again.")
        shard, row, checksum = location
        return _read_checked(shard, key, row, checksum)

    @property
    def all_keys(self) -> np.ndarray:
        return self._index.keys

    def has(self, keys: np.ndarray) -> np.ndarray:
        """Return a boolean for each key."""
        return np.isin(keys, self._index.keys)

    def cache_version(self) -> str:
        """Return the store's name with the time of its last `--force`, and note that time if it is being forced now.

        What is made from its items has this among its inputs, and so is redone when they are.
        """
        marker = self.folder / "forced"
        if self._not_before:
            MARKER.write(marker, {"at": self._not_before})
        if not marker.exists():
            return self.name
        with parsing(marker):
            return f"{self.name}.{MARKER.read(marker)['at']}"

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep other builds from computing the same items meanwhile."""
        with locked(self.folder / ".lock", f"adding to {self.kind}"):
            self.refresh()
            yield

    def writer(self) -> "ItemWriter[Value]":
        return ItemWriter(self)


class ItemWriter(Generic[Value]):
    """Fills shards on local scratch space, and moves each into the store when it is large or old enough.

    Copies of older items are given their first time as `created`, so that they do not pass for newer ones.
    """

    def __init__(self, store: ItemStore[Value], created: int | None = None) -> None:
        self._store = store
        self._created = created
        self._shard: Any = None

    def __enter__(self) -> "ItemWriter[Value]":
        self._scratch = tempfile.TemporaryDirectory(prefix="joganic-")
        self._path = Path(self._scratch.name) / "shard"
        return self

    def __exit__(self, *error: object) -> None:
        # The items that were finished before an error or Ctrl-C are sound, so they are kept.
        with self._scratch:
            self._move_in()
        self._store.refresh()

    def put(self, key: str, value: Value) -> None:
        if len(key) != 32:
            raise ValueError(f"{key!r} is not a digest")
        shard = self._shard or self._begin(value)
        self._shard = None  # If the write fails half-way, this shard must never be moved in.
        shard.append(key, len(self._keys), value)
        self._keys.append(key)
        self._checksums.append(item_checksum(value))
        self._bytes += len(value) if isinstance(value, bytes) else np.asarray(value).nbytes
        self._shard = shard
        if self._bytes >= SHARD_BYTES or time.monotonic() - self._began >= SHARD_SECONDS:
            self._move_in()

    def _begin(self, first_value: Value) -> Any:
        self._keys: list[str] = []
        self._checksums: list[int] = []
        self._bytes = 0
        self._began = time.monotonic()
        return LmdbWriter(self._path) if isinstance(first_value, bytes) else Hdf5Writer(self._path)

    def _move_in(self) -> None:
        shard = self._shard
        if shard is None:
            return
        self._shard = None
        shard.close()
        checksum = digest_file(self._path)
        target = self._store.folder / (uuid.uuid4().hex + shard.suffix)
        with replacing(target) as temporary:
            shutil.move(self._path, temporary, shutil.copyfile)
        created = self._created or time.time_ns()
        Listing(target, created, checksum, np.array(self._keys, KEY), np.array(self._checksums, np.uint64)).write()
