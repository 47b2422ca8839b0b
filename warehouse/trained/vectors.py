"""Word and entity vectors: a flat matrix, and tries from names to its rows. All is memory-mapped, and none pickled.

A trie numbers its keys in an order of its own, so two arrays translate between those ids and the matrix's rows.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from marisa_trie import RecordTrie, Trie

from warehouse.atomic import flush
from warehouse.formats import Format
from warehouse.hashing import digest, digest_file

if TYPE_CHECKING:
    from gensim.models import KeyedVectors

ENTITY = "ENTITY/"  # An entity's key is this and its title, as in Wikipedia2Vec's text formats.
Block = tuple[list[str], np.ndarray]  # Some keys, with their vectors.

_MATRIX = "matrix.f32"
_KEYS = "keys.marisa"
_KEY_OF_ROW = "key_of_row.npy"
_ROW_OF_KEY = "row_of_key.npy"
_ENTITY_ROWS = "entity_rows.npy"
_REDIRECTS = "redirects.marisa"
_ANCHORS = "anchors.marisa"
_SUMMARY = "vectors.json"
_FORMAT = Format("set of entity vectors")
_ROW = "<I"  # The tries store a row's number as a little-endian 32-bit integer.
_RESIDENT_BYTES = 2**28  # A larger matrix is read from its file, and not through the map.


@dataclass(frozen=True)
class VectorsSummary:
    width: int
    words: int
    entities: int
    repeated: int  # These rows have an earlier row's key. The earlier one is used.
    redirects: int
    anchors: int
    digest: str


def has_vectors(folder: Path) -> bool:
    return (folder / _SUMMARY).exists()


def read_summary(folder: Path) -> VectorsSummary:
    return VectorsSummary(**_FORMAT.read(folder / _SUMMARY))


def write_vectors(
    folder: Path,
    blocks: Iterable[Block],
    redirects: Iterable[tuple[str, int]] = (),
    anchors: Iterable[tuple[str, int]] = (),
) -> VectorsSummary:
    """Replace the folder by a stream of vectors. It is complete once its summary is written.

    `redirects` are pairs of a Wikipedia redirect's title and a row, and `anchors` are pairs of a link's text and a row.
    """
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    width = 0
    # The keys go to disk, because they are read three times and may not fit in memory.
    with (folder / _MATRIX).open("wb") as matrix, tempfile.TemporaryFile("w+", dir=folder) as spool:
        for names, vectors in blocks:
            matrix.write(vectors.astype("<f4").tobytes())
            spool.write(json.dumps(names) + "\n")
            width = vectors.shape[1]

        def all_keys() -> Iterator[str]:
            spool.seek(0)
            return (key for line in spool for key in json.loads(line))

        keys = Trie(all_keys())
        key_of_row = np.fromiter((keys[key] for key in all_keys()), np.int32)  # the id of each row's key
        is_entity = np.fromiter((key.startswith(ENTITY) for key in all_keys()), bool)
    row_of_key = np.unique(key_of_row, return_index=True)[1].astype(np.int32)  # the first row with each id
    entity_rows = np.sort(row_of_key[is_entity[row_of_key]])  # those first rows that are entities
    keys.save(str(folder / _KEYS))
    for name, array in ((_KEY_OF_ROW, key_of_row), (_ROW_OF_KEY, row_of_key), (_ENTITY_ROWS, entity_rows)):
        np.save(folder / name, array)
    redirect_count = _write_aliases(folder / _REDIRECTS, redirects)
    anchor_count = _write_aliases(folder / _ANCHORS, anchors)
    files = sorted(folder.iterdir())
    for path in files:
        flush(path)
    summary = VectorsSummary(
        width=width,
        words=len(keys) - len(entity_rows),
        entities=len(entity_rows),
        repeated=len(key_of_row) - len(keys),
        redirects=redirect_count,
        anchors=anchor_count,
        digest=digest(*map(digest_file, files)),
    )
    _FORMAT.write(folder / _SUMMARY, asdict(summary))
    return summary


def _write_aliases(path: Path, aliases: Iterable[tuple[str, int]]) -> int:
    trie = RecordTrie(_ROW, ((name, (row,)) for name, row in aliases))
    trie.save(str(path))
    return len(trie)


class _RowOfKey(Mapping[str, int]):
    """Stands in for gensim's dictionary of keys, which would hold every one as a Python object."""

    def __init__(self, keys: Trie, rows: np.ndarray) -> None:
        self._keys = keys
        self._rows = rows

    def __getitem__(self, key: str) -> int:
        return int(self._rows[self._keys[key]])

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class _KeyOfRow(Sequence[str]):
    """Stands in for gensim's list of keys, for the same reason."""

    def __init__(self, keys: Trie, ids: np.ndarray) -> None:
        self._keys = keys
        self._ids = ids

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self._keys.restore_key(index) for index in self._ids[row].tolist()]
        return self._keys.restore_key(int(self._ids[row]))

    def __len__(self) -> int:
        return len(self._ids)


class Vectors:
    """A folder of vectors, opened for reading. Opening costs the same whatever its size."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.width = read_summary(folder).width
        self.entity_rows = self._array(_ENTITY_ROWS)  # They are sorted.
        self._keys = Trie().mmap(str(folder / _KEYS))
        self._redirects = RecordTrie(_ROW).mmap(str(folder / _REDIRECTS))
        self._anchors = RecordTrie(_ROW).mmap(str(folder / _ANCHORS))
        self._matrix = np.asarray(np.memmap(folder / _MATRIX, "<f4", "r")).reshape(-1, self.width)

    def _array(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self._folder / name, mmap_mode="r"))

    @cached_property
    def keyed(self) -> "KeyedVectors":
        """The vectors as gensim's class, read-only."""
        from gensim.models import KeyedVectors

        keyed = KeyedVectors(self.width)
        keyed.vectors = self._matrix
        keyed.key_to_index = _RowOfKey(self._keys, self._array(_ROW_OF_KEY))
        keyed.index_to_key = _KeyOfRow(self._keys, self._array(_KEY_OF_ROW))
        return keyed

    def word(self, word: str) -> int | None:
        """Return the row of this word, if it has one."""
        return self.keyed.key_to_index.get(word)

    def title(self, title: str) -> int | None:
        """Return the row of the entity with this title, or of the one that it redirects to."""
        row = self.keyed.key_to_index.get(ENTITY + title)
        return _alias(self._redirects, title) if row is None else row

    def anchor(self, text: str) -> int | None:
        """Return the row of the entity to which a link with this text most often leads."""
        return _alias(self._anchors, text)

    def take(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return a copy of some rows."""
        if self._matrix.nbytes <= _RESIDENT_BYTES:
            return self._matrix[np.asarray(rows, np.int64)]
        # A row read through the map keeps up to 2 MB around it resident, which soon adds up to the whole matrix.
        taken = np.empty((len(rows), self.width), "<f4")
        with (self._folder / _MATRIX).open("rb", buffering=0) as file:
            for vector, row in zip(taken, rows, strict=True):
                file.seek(int(row) * vector.nbytes)
                file.readinto(vector)
        return taken


def _alias(aliases: RecordTrie, name: str) -> int | None:
    matches = aliases.get(name)  # Each match is a tuple of one row.
    return matches[0][0] if matches else None
