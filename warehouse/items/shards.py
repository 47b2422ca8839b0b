"""The two kinds of shard file: LMDB for bytes of any length, HDF5 for arrays of one shape."""

import io
import os
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile, parsing
from warehouse.hashing import digest_file, stamp

Value = TypeVar("Value")
MAX_OPEN_SHARDS = 64
CHECKED_BYTES = 64 * 2**20  # a process checks a shard of up to this size before it first reads from it
_COMMIT_BYTES = 8 * 2**20
_ENTRY_BYTES = 256  # about what Python spends on a pending entry
_MAPPED_BYTES = 32 * 2**20
_READ_AHEAD_BYTES = 2**17  # for each item, on average
_LEAST_MAPPED = 2**13


class Shard(Protocol[Value]):
    """An instance writes a new file; the static methods read a finished one."""

    suffix: str

    def __init__(self, path: Path) -> None: ...
    def put(self, key: str, value: Value) -> int:
        """Append an item and return its size in bytes."""

    def close(self) -> None: ...
    @staticmethod
    def open(path: Path) -> Any: ...
    @staticmethod
    def get(handle: Any, key: str, row: int) -> Value: ...


def _unwritable(path: Path, error: Exception) -> JoganicError:
    return JoganicError(
        f"A shard cannot be written in {path.parent.parent} ({error}). If that disk is full, free it or set TMPDIR. "
        "The next build goes on from the last finished shard."
    )


def _entry(key: str, row: int) -> bytes:
    """Entries sort in the order written. Sorted by digest, each commit would rewrite pages all over the file."""
    return f"{row:08x}{key}".encode()


class LmdbShard:
    suffix = ".lmdb"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pending: list[tuple[Any, Any]] = []
        self._uncommitted = self._rows = 0

    def put(self, key: str, value: bytes) -> int:
        self._pending.append((_entry(key, self._rows), value))
        self._rows += 1
        self._uncommitted += len(value) + _ENTRY_BYTES
        if self._uncommitted >= _COMMIT_BYTES:
            self._commit()
        return len(value)

    def _commit(self) -> None:
        """The file is open only meanwhile, so a fork never inherits a writer and its pages do not pile up."""
        import lmdb

        # No larger than it needs to be, since a cluster's scheduler may limit the address space.
        size = (self._path.stat().st_size if self._path.exists() else 0) + 4 * self._uncommitted + _COMMIT_BYTES
        try:
            with (
                lmdb.open(str(self._path), subdir=False, map_size=size, lock=False, sync=False, mode=0o666) as store,
                store.begin(write=True) as transaction,
            ):
                transaction.cursor().putmulti(self._pending, append=True)
        except lmdb.Error as error:
            raise _unwritable(self._path, error) from error
        self._pending, self._uncommitted = [], 0

    def close(self) -> None:
        self._commit()

    @staticmethod
    def open(path: Path) -> Any:
        import lmdb

        size = path.stat().st_size
        try:
            handle = lmdb.open(str(path), subdir=False, map_size=size, readonly=True, lock=False, readahead=False)
        except lmdb.Error as error:
            raise DamagedFile(path, error) from None
        if (handle.info()["last_pgno"] + 1) * handle.stat()["psize"] > size:  # reading past the end is a SIGBUS
            handle.close()
            raise DamagedFile(path, "it is cut off")
        if size < _READ_AHEAD_BYTES * handle.stat()["entries"]:
            return handle
        handle.close()  # without read-ahead, each page of a large item is a read of its own
        return lmdb.open(str(path), subdir=False, map_size=size, readonly=True, lock=False, readahead=True)

    @staticmethod
    def get(handle: Any, key: str, row: int) -> bytes:
        import lmdb

        try:
            with handle.begin() as transaction:
                return bytes(transaction.get(_entry(key, row)))
        except lmdb.Error as error:
            raise ValueError(error) from None


class _DeferringFile(io.FileIO):
    """Keeps a failed write from HDF5, which crashes when it then closes the file."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)


class Hdf5Shard:
    suffix = ".h5"
    _DATASET = "grids"

    def __init__(self, path: Path) -> None:
        import h5py

        self._path, self._raw = path, _DeferringFile(path, "w+")
        self._file = h5py.File(self._raw, "w")
        self._grids: Any = None

    def put(self, key: str, value: np.ndarray) -> int:
        if self._grids is None:
            shape = value.shape
            self._grids = self._file.create_dataset(
                self._DATASET, (0, *shape), value.dtype, maxshape=(None, *shape), chunks=(1, *shape)
            )
        self._grids.resize(len(self._grids) + 1, axis=0)
        self._grids[-1] = value
        if self._raw.error:
            self.close()
        return value.nbytes

    def close(self) -> None:
        with self._raw:
            self._file.close()
        if self._raw.error:
            raise _unwritable(self._path, self._raw.error)

    @staticmethod
    def open(path: Path) -> Any:
        import h5py

        return h5py.File(path, "r", locking=False, rdcc_nbytes=0)

    @staticmethod
    def get(handle: Any, key: str, row: int) -> np.ndarray:
        return np.asarray(handle[Hdf5Shard._DATASET][row])


SHARD_KINDS: dict[str, type[Shard[Any]]] = {LmdbShard.suffix: LmdbShard, Hdf5Shard.suffix: Hdf5Shard}

# A process keeps one handle for each file: LMDB refuses a second, and neither library survives a fork.
_handles: OrderedDict[Path, Any] = OrderedDict()
_guard = threading.RLock()
_read_bytes = 0
_checked: set[tuple[Path, str]] = set()


def check_shard(path: Path, checksum: str, up_to: float = float("inf")) -> None:
    """Raise DamagedFile if it is missing, or has at most `up_to` bytes and another checksum."""
    if not path.exists():
        raise DamagedFile(path, "it is missing")
    if path.stat().st_size <= up_to and digest_file(path) != checksum:
        raise DamagedFile(path, "its checksum has changed")


def read_item(key: str, path: Path, row: int, checksum: str) -> Any:
    global _read_bytes
    kind = SHARD_KINDS[path.suffix]
    with _guard, parsing(path):
        if _read_bytes >= _MAPPED_BYTES:  # pages read through LMDB's map count as this process's memory until it closes
            close_shards()
            _read_bytes = 0
        if path not in _handles:
            if len(_handles) >= MAX_OPEN_SHARDS:
                _handles.popitem(last=False)[1].close()
            if not path.exists() or (path, stamp(path)) not in _checked:
                check_shard(path, checksum, CHECKED_BYTES)
                _checked.add((path, stamp(path)))
            _handles[path] = kind.open(path)
        _handles.move_to_end(path)
        value = kind.get(_handles[path], key, row)
        _read_bytes += max(len(value), _LEAST_MAPPED) if isinstance(value, bytes) else 0
        return value


def close_shards() -> None:
    with _guard:
        while _handles:
            _handles.popitem()[1].close()


def _before_fork() -> None:
    _guard.acquire()
    close_shards()


def _in_child() -> None:
    global _guard
    _guard = threading.RLock()


os.register_at_fork(before=_before_fork, after_in_parent=lambda: _guard.release(), after_in_child=_in_child)
