"""Parquet tables whose rows are dataclasses, so that each column is named, typed and described in one place."""

import dataclasses
import datetime
import filecmp
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from warehouse.atomic import copy_file, replacing
from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile, Format, Upgrade, parsing
from warehouse.hashing import SetDigest, digest_file

if TYPE_CHECKING:
    import pyarrow as pa

Row = TypeVar("Row")
_GROUP_ROWS = 16_384
_GROUP_CHARACTERS = 8_000_000  # bounds memory when the rows are articles
_VERSION, _ORIGIN = b"joganic_format", b"joganic_origin"  # keys of a part's metadata
ADDED = "added"  # annotates a nullable column that was added after a release


class Column(NamedTuple):
    name: str
    kind: type
    nullable: bool
    description: str
    added: bool


class TableWriter(Generic[Row]):
    """Takes rows one by one, counting and digesting them."""

    def __init__(self, path: Path, schema: "pa.Schema", columns: list[Column]) -> None:
        import pyarrow.parquet as pq

        self.count = 0
        self._schema = schema
        self._columns = columns
        self._file = pq.ParquetWriter(path, schema, compression="zstd", write_page_checksum=True)
        self._digest = SetDigest()
        self._pending: list[list[Any]] = []
        self._characters = 0

    @property
    def digest(self) -> str:
        return self._digest.hex()

    def add(self, row: Row) -> None:
        values = [getattr(row, column.name) for column in self._columns]
        self.count += 1
        # An added column counts only where it has a value, so that adding one makes no later stage stale.
        pairs = zip(self._columns, values, strict=True)
        self._digest.add([{c.name: v} if c.added else v for c, v in pairs if not (c.added and v is None)])
        self._pending.append(values)
        self._characters += sum(len(value) for value in values if isinstance(value, str))
        if len(self._pending) >= _GROUP_ROWS or self._characters >= _GROUP_CHARACTERS:
            self._flush()

    def _flush(self) -> None:
        import pyarrow as pa

        if self._pending:
            self._file.write_table(pa.table(list(map(list, zip(*self._pending, strict=True))), schema=self._schema))
        self._pending, self._characters = [], 0

    def close(self) -> None:
        self._flush()
        self._file.close()


class Table(Generic[Row]):
    """A table kept as `FOLDER/NAME/PART.parquet`. Its row's fields are `Annotated[type, "description"]`."""

    def __init__(self, name: str, row: type[Row], upgrades: Mapping[int, Upgrade] | None = None) -> None:
        self.name = name
        self.row = row
        self.format = Format(f"part of `{name}`", upgrades or {})

    @cached_property
    def columns(self) -> list[Column]:
        hints = typing.get_type_hints(self.row, include_extras=True)
        columns = []
        for field in dataclasses.fields(self.row):  # type: ignore[arg-type]
            kind, description, *marks = typing.get_args(hints[field.name])
            nullable = isinstance(kind, types.UnionType)
            kind = typing.get_args(kind)[0] if nullable else kind
            columns.append(Column(field.name, kind, nullable, description, ADDED in marks))
        return columns

    @cached_property
    def schema(self) -> "pa.Schema":
        import pyarrow as pa

        kinds = {
            str: pa.string(),
            int: pa.int64(),
            float: pa.float64(),
            bool: pa.bool_(),
            datetime.datetime: pa.timestamp("us", "UTC"),
        }
        fields = [pa.field(column.name, kinds[column.kind], column.nullable) for column in self.columns]
        return pa.schema(fields, metadata={_VERSION: str(self.format.version)})

    def path(self, folder: Path, part: str = "part") -> Path:
        return folder / self.name / f"{part}.parquet"

    def writer(self, folder: Path, part: str = "part") -> AbstractContextManager[TableWriter[Row]]:
        return self._writer(self.path(folder, part), self.schema)

    @contextmanager
    def _writer(self, path: Path, schema: "pa.Schema") -> Iterator[TableWriter[Row]]:
        with replacing(path) as temporary, closing(TableWriter[Row](temporary, schema, self.columns)) as writer:
            yield writer

    def write(self, folder: Path, rows: Iterable[Row], part: str = "part") -> str:
        """Write all of `rows` and return their digest."""
        with self.writer(folder, part) as writer:
            for row in rows:
                writer.add(row)
        return writer.digest

    def parts(self, folder: Path) -> list[Path]:
        return sorted((folder / self.name).glob("[!.]*.parquet"))

    def count(self, folder: Path) -> int:
        return sum(footer(path).num_rows for path in self.parts(folder))

    def values(self, folder: Path, *columns: str) -> Iterator[tuple[Any, ...]]:
        """Stream these columns, which every release has had, without the cost of the others."""
        for path in self.parts(folder):
            with _opened(path) as file:
                for group in range(file.num_row_groups):
                    found = file.read_row_group(group, list(columns), use_threads=False)
                    yield from zip(*(found[name].to_pylist() for name in columns), strict=True)

    def read(self, folder: Path) -> Iterator[Row]:
        """Stream the rows of every part."""
        for path in self.parts(folder):
            yield from self.read_part(path)

    def _upgrades(self, path: Path, found: "pa.Schema") -> list[Upgrade]:
        upgrades = self.format.upgrades_from((found.metadata or {}).get(_VERSION, b"none").decode(), path)
        if not upgrades and (unknown := set(found.names) - set(self.schema.names)):
            raise JoganicError(f"{path} has the column {min(unknown)!r} of a later release. Upgrade joganic.")
        return upgrades

    def is_current(self, path: Path) -> bool:
        """Whether a part has today's version and columns."""
        found = _schema(path)
        return not self._upgrades(path, found) and found.names == self.schema.names

    def read_part(self, path: Path) -> Iterator[Row]:
        """Rows as they are today, whichever release wrote them. A column that the part lacks is null."""
        with _opened(path) as file:
            upgrades = self._upgrades(path, file.schema_arrow)
            for group in range(file.num_row_groups):
                for batch in file.read_row_group(group, use_threads=False).to_batches(1024):
                    for values in batch.to_pylist():
                        yield self.row(**reduce(lambda row, upgrade: upgrade(row), upgrades, values))

    def copy(self, part: Path, target: Path) -> None:
        """Copy a part, upgrading it if it is old."""
        if self.is_current(part):
            copy_file(part, target)
            return
        with self._writer(target, self.schema.with_metadata(self.schema.metadata | {_ORIGIN: _origin(part)})) as writer:
            for row in self.read_part(part):
                writer.add(row)

    def upgrade(self, folder: Path) -> None:
        """Rewrite the parts that are old, each in one step."""
        for part in self.parts(folder):
            if not self.is_current(part):
                self.copy(part, part)


@contextmanager
def _opened(part: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with parsing(part), pq.ParquetFile(part, page_checksum_verification=True) as file:
        yield file


def footer(part: Path) -> Any:
    with _opened(part) as file:
        return file.metadata


def _schema(part: Path) -> "pa.Schema":
    with _opened(part) as file:
        return file.schema_arrow


def check_part(part: Path) -> None:
    """Raise DamagedFile unless every page can be read."""
    with _opened(part) as file:
        for group in range(file.num_row_groups):
            file.read_row_group(group, use_threads=False).validate(full=True)


def _origin(part: Path) -> str:
    """A digest of the part as it was first written, which upgrading it does not change."""
    return (_schema(part).metadata or {}).get(_ORIGIN, b"").decode() or digest_file(part)


def is_copy(part: Path, other: Path) -> bool:
    """Whether two files are the same part, although either may have been upgraded."""
    try:
        return filecmp.cmp(part, other, shallow=False) or _origin(part) == _origin(other)
    except DamagedFile:
        return False
