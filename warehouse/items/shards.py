"""The two kinds of shard file: LMDB for bytes of any length, and HDF5 for arrays of one shape."""

import io
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile, parsing

LMDB, HDF5 = ".lmdb", ".h5"
MAX_OPEN_SHARDS = 64
_DATASET = "grids"
_COMMIT_BYTES = 8 * 2**20
_ENTRY_BYTES = 256  # Python spends about this much on an entry that waits to be committed.
_READ_AHEAD_BYTES = 2**17  # A shard whose average item is this large is read ahead.
_MAPPED_BYTES = 32 * 2**20  # Pages that LMDB has mapped count as our memory, so shards are closed after this many.
_MAPPED_BYTES_AN_ITEM = 2**13  # Reading even the smallest item maps this much.


def _unwritable(path: Path, error: Exception) -> JoganicError:
    return JoganicError(
        f"A shard cannot be written in {path.parent.parent} ({error}). If that disk is full, free it or set TMPDIR. "
        "The next build goes on from the last finished shard."
    )


def _entry_key(key: str, row: int) -> bytes:
    """Return the row in 8 hex digits and then the key. Sorted by key, each commit would rewrite pages everywhere."""
    return f"{row:08x}{key}".encode()


class LmdbWriter:
    suffix = LMDB

    def __init__(self, path: Path) -> None:
        self._path = path
        self._pending: list[tuple[Any, Any]] = []
        self._pending_bytes = 0

    def append(self, key: str, row: int, value: bytes) -> None:
        self._pending.append((_entry_key(key, row), value))
        self._pending_bytes += len(value) + _ENTRY_BYTES
        if self._pending_bytes >= _COMMIT_BYTES:
            self.close()  # This only commits, and more can be appended afterwards.

    def close(self) -> None:
        """Commit the pending items. The file is open only meanwhile, so a fork never inherits a writer."""
        import lmdb

        # The map is no larger than it needs to be, since a cluster's scheduler may limit the address space.
        written = self._path.stat().st_size if self._path.exists() else 0
        size = written + 4 * self._pending_bytes + _COMMIT_BYTES
        try:
            with (
                lmdb.open(str(self._path), subdir=False, map_size=size, lock=False, sync=False, mode=0o666) as file,
                file.begin(write=True) as transaction,
            ):
                transaction.cursor().putmulti(self._pending, append=True)
        except lmdb.Error as error:
            raise _unwritable(self._path, error) from error
        self._pending = []
        self._pending_bytes = 0


class _ErrorKeepingFile(io.FileIO):
    """A file that keeps a failed write's error to itself, since HDF5 would crash when it then closed the file."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        whole = memoryview(content).cast("B")
        written = 0
        try:
            while written < len(whole) and not self.error:
                written += super().write(whole[written:])
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)


class Hdf5Writer:
    suffix = HDF5

    def __init__(self, path: Path) -> None:
        import h5py

        self._path = path
        self._raw = _ErrorKeepingFile(path, "w+")
        self._file = h5py.File(self._raw, "w")

    def append(self, key: str, row: int, value: np.ndarray) -> None:
        if row == 0:
            shape = value.shape
            self._grids = self._file.create_dataset(
                _DATASET, (0, *shape), value.dtype, maxshape=(None, *shape), chunks=(1, *shape)
            )
        self._grids.resize(row + 1, axis=0)
        self._grids[row] = value
        if self._raw.error:
            self.close()

    def close(self) -> None:
        with self._raw:
            self._file.close()
        if self._raw.error:
            raise _unwritable(self._path, self._raw.error)


class LmdbReader:
    def __init__(self, path: Path) -> None:
        import lmdb

        self._path = path
        size = path.stat().st_size
        options: dict[str, Any] = {"subdir": False, "map_size": size, "readonly": True, "lock": False}
        try:
            self._file = lmdb.open(str(path), readahead=False, **options)
        except lmdb.Error as error:
            raise DamagedFile(path, error) from None
        statistics = self._file.stat()
        if (self._file.info()["last_pgno"] + 1) * statistics["psize"] > size:
            self.close()
            raise DamagedFile(path, "it is cut off")  # Reading past the end would kill the process.
        if size >= _READ_AHEAD_BYTES * statistics["entries"]:
            self.close()  # Without read-ahead, each page of a large item would be a read of its own.
            self._file = lmdb.open(str(path), readahead=True, **options)

    def get(self, key: str, row: int) -> bytes:
        import lmdb

        try:
            with self._file.begin() as transaction:
                value = transaction.get(_entry_key(key, row))
        except lmdb.Error as error:
            raise DamagedFile(self._path, error) from None
        if value is None:
            raise DamagedFile(self._path, f"it lacks its item {key}")
        return bytes(value)

    def scan(self) -> Iterator[tuple[str, bytes]]:
        """Yield each key and value in row order. This needs no listing, and reaches items whose key is damaged."""
        import lmdb

        try:
            with self._file.begin() as transaction:
                for entry_key, value in transaction.cursor():
                    yield bytes(entry_key[8:]).decode("ascii", "replace"), bytes(value)
        except lmdb.Error as error:
            raise DamagedFile(self._path, error) from None

    def close(self) -> None:
        self._file.close()


class Hdf5Reader:
    def __init__(self, path: Path) -> None:
        import h5py

        self._file = h5py.File(path, "r", locking=False, rdcc_nbytes=0)
        self._grids = self._file[_DATASET]

    def get(self, key: str, row: int) -> np.ndarray:
        return np.asarray(self._grids[row])

    def close(self) -> None:
        self._file.close()


# A process has one reader for each file, because LMDB refuses a second. The least recently used comes first.
_readers: OrderedDict[Path, LmdbReader | Hdf5Reader] = OrderedDict()
_readers_lock = threading.RLock()
_mapped_bytes = 0


def read_value(path: Path, key: str, row: int) -> Any:
    """Return an item as the shard has it, unchecked."""
    global _mapped_bytes
    with _readers_lock, parsing(path):
        if _mapped_bytes >= _MAPPED_BYTES:
            close_shards()
        if path not in _readers:
            if not path.exists():
                raise DamagedFile(path, "it is missing")
            if len(_readers) >= MAX_OPEN_SHARDS:
                _readers.popitem(last=False)[1].close()
            _readers[path] = LmdbReader(path) if path.suffix == LMDB else Hdf5Reader(path)
        _readers.move_to_end(path)
        value = _readers[path].get(key, row)
        if isinstance(value, bytes):
            _mapped_bytes += max(len(value), _MAPPED_BYTES_AN_ITEM)
        return value


def close_shards() -> None:
    global _mapped_bytes
    with _readers_lock:
        while _readers:
            _readers.popitem()[1].close()
        _mapped_bytes = 0


def _before_fork() -> None:
    """Close every shard, since neither library survives a fork, and keep other threads from opening one meanwhile."""
    _readers_lock.acquire()
    close_shards()


def _in_child() -> None:
    global _readers_lock
    _readers_lock = threading.RLock()


os.register_at_fork(before=_before_fork, after_in_parent=lambda: _readers_lock.release(), after_in_child=_in_child)
