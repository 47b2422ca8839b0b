"""Parquet tables whose rows are dataclasses, so that each column is named, typed and described in one place.

A table is a folder, and each of its files is a part.
"""

import dataclasses
import datetime
import filecmp
import json
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote, unquote

from warehouse.atomic import copy_file, replacing
from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile, Format, Migration, parsing
from warehouse.hashing import SetDigest

if TYPE_CHECKING:
    import pyarrow as pa

Row = TypeVar("Row")
ADDED = "added"  # It annotates a nullable column that stored parts may lack.
DAY = "day"  # It annotates a text such as "2026-01-31", which a file holds as a timestamp, for analysts.
_GROUP_ROWS = 16_384
_GROUP_CHARACTERS = 8_000_000  # This bounds memory when the rows are articles.
_VERSION_KEY = b"joganic_format"


class Column(NamedTuple):
    name: str
    kind: type
    nullable: bool
    description: str
    added: bool
    is_day: bool


def _arrow_table(rows: list[list[Any]], schema: "pa.Schema", columns: list[Column]) -> "pa.Table":
    import pyarrow as pa

    arrays = []
    for number, (column, field) in enumerate(zip(columns, schema, strict=True)):
        values = [row[number] for row in rows]
        arrays.append(pa.array(values, pa.string() if column.is_day else field.type).cast(field.type))
    return pa.table(arrays, schema=schema)


class TableWriter(Generic[Row]):
    """Takes a part's rows one by one, and counts and digests them."""

    def __init__(self, path: Path, schema: "pa.Schema", columns: list[Column]) -> None:
        import pyarrow.parquet as pq

        self.count = 0
        self._schema = schema
        self._columns = columns
        self._file = pq.ParquetWriter(path, schema, compression="zstd", write_page_checksum=True)
        self._digest = SetDigest()
        self._pending: list[list[Any]] = []
        self._pending_characters = 0

    @property
    def digest(self) -> str:
        return self._digest.hex()

    def add(self, row: Row) -> None:
        values = [getattr(row, column.name) for column in self._columns]
        digested = []
        for column, value in zip(self._columns, values, strict=True):
            if not column.added:
                digested.append(value)
            elif value is not None:  # Nulls are left out, so that adding a column makes no later stage stale.
                digested.append({column.name: value})
        self._digest.add(digested)
        self.count += 1
        self._pending.append(values)
        self._pending_characters += sum(len(value) for value in values if isinstance(value, str))
        if len(self._pending) >= _GROUP_ROWS or self._pending_characters >= _GROUP_CHARACTERS:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            self._file.write_table(_arrow_table(self._pending, self._schema, self._columns))
        self._pending = []
        self._pending_characters = 0

    def close(self) -> None:
        self._flush()
        self._file.close()


class Table(Generic[Row]):
    """A table that is kept as `FOLDER/NAME/PART.parquet`. Its row's fields are `Annotated[type, "description"]`."""

    def __init__(self, name: str, row: type[Row], migrations: Mapping[int, Migration] | None = None) -> None:
        self.name = name
        self.row = row
        self.format = Format(f"part of `{name}`", migrations or {})

    @cached_property
    def columns(self) -> list[Column]:
        hints = typing.get_type_hints(self.row, include_extras=True)
        columns = []
        for field in dataclasses.fields(self.row):  # type: ignore[arg-type]
            kind, description, *flags = typing.get_args(hints[field.name])
            nullable = isinstance(kind, types.UnionType)
            if nullable:
                kind = typing.get_args(kind)[0]  # Every union here is written `T | None`.
            columns.append(Column(field.name, kind, nullable, description, ADDED in flags, DAY in flags))
        return columns

    @cached_property
    def schema(self) -> "pa.Schema":
        import pyarrow as pa

        arrow_types = {
            str: pa.string(),
            int: pa.int64(),
            float: pa.float64(),
            bool: pa.bool_(),
            datetime.datetime: pa.timestamp("us", "UTC"),
        }
        fields = []
        for column in self.columns:
            arrow_type = pa.timestamp("ms") if column.is_day else arrow_types[column.kind]
            fields.append(pa.field(column.name, arrow_type, column.nullable))
        return pa.schema(fields, metadata={_VERSION_KEY: str(self.format.version), b"pandas": self._pandas_types()})

    def _pandas_types(self) -> str:
        """Return the note that makes pandas and dask keep nulls in booleans and integers, and not change their type."""
        nullable_types: dict[type, str] = {bool: "boolean", int: "Int64"}
        notes = [
            {"name": column.name, "pandas_type": "object", "numpy_type": nullable_types[column.kind], "metadata": None}
            for column in self.columns
            if column.nullable and column.kind in nullable_types
        ]
        return json.dumps({"index_columns": [], "columns": notes})

    def to_arrow(self, rows: Iterable[Row]) -> "pa.Table":
        """Return the rows as a part would hold them."""
        values = [[getattr(row, column.name) for column in self.columns] for row in rows]
        return _arrow_table(values, self.schema, self.columns)

    def _read_group(self, file: Any, group: int, names: list[str] | None = None) -> "pa.Table":
        """Read one row group of a part, with its days as text again."""
        rows = file.read_row_group(group, names, use_threads=False)
        for column in self.columns:
            if column.is_day and column.name in rows.schema.names:
                days = rows[column.name].cast("date32").cast("string")
                rows = rows.set_column(rows.schema.get_field_index(column.name), column.name, days)
        return rows

    def path(self, folder: Path, part: str = "part") -> Path:
        return folder / self.name / f"{part}.parquet"

    def parts(self, folder: Path) -> list[Path]:
        return sorted((folder / self.name).glob("[!.]*.parquet"))

    def writer(self, folder: Path, part: str = "part") -> AbstractContextManager[TableWriter[Row]]:
        return self._writer(self.path(folder, part))

    @contextmanager
    def _writer(self, path: Path) -> Iterator[TableWriter[Row]]:
        with replacing(path) as temporary, closing(TableWriter[Row](temporary, self.schema, self.columns)) as writer:
            yield writer

    def write(self, folder: Path, rows: Iterable[Row], part: str = "part") -> str:
        """Write one part, and return the digest of its rows."""
        return self.write_part(self.path(folder, part), rows)

    def write_part(self, path: Path, rows: Iterable[Row]) -> str:
        """Write the rows to this file, and return their digest."""
        with self._writer(path) as writer:
            for row in rows:
                writer.add(row)
        return writer.digest

    def count(self, folder: Path) -> int:
        return sum(map(count_rows, self.parts(folder)))

    def read(self, folder: Path) -> Iterator[Row]:
        """Stream the rows of every part."""
        for path in self.parts(folder):
            yield from self.read_part(path)

    def read_part(self, path: Path) -> Iterator[Row]:
        """Stream a part's rows in the latest version. A column that the part lacks is null."""
        with _opened(path) as file:
            migrations = self._migrations(path, file.schema_arrow)
            for group in range(file.num_row_groups):
                for batch in self._read_group(file, group).to_batches(1024):
                    for values in batch.to_pylist():
                        for migrate in migrations:
                            values = migrate(values)
                        yield self.row(**values)

    def values(self, folder: Path, *columns: str) -> Iterator[tuple[Any, ...]]:
        """Stream these columns of every part, without the cost of the others."""
        for path in self.parts(folder):
            with _opened(path) as file:
                if self._migrations(path, file.schema_arrow) or not set(columns) <= set(file.schema_arrow.names):
                    for row in self.read_part(path):
                        yield tuple(getattr(row, name) for name in columns)
                    continue
                for group in range(file.num_row_groups):
                    rows = self._read_group(file, group, list(columns))
                    yield from zip(*(rows[name].to_pylist() for name in columns), strict=True)

    def _migrations(self, path: Path, stored: "pa.Schema") -> list[Migration]:
        version = (stored.metadata or {}).get(_VERSION_KEY, b"none").decode()
        migrations = self.format.migrations_from(version, path)
        unknown_columns = set(stored.names) - set(self.schema.names)
        if unknown_columns and not migrations:  # An old part may have columns that a migration removes.
            raise JoganicError(f"{path} has the column {min(unknown_columns)!r} of a later release. Upgrade joganic.")
        return migrations

    def has_latest_format(self, path: Path) -> bool:
        """Return whether a part has this release's version, columns and types."""
        with _opened(path) as file:
            stored = file.schema_arrow
        if self._migrations(path, stored):
            return False
        return stored.names == self.schema.names and stored.metadata.get(b"pandas") == self.schema.metadata[b"pandas"]

    def copy(self, part: Path, target: Path) -> None:
        """Copy a part. The copy has the latest version and columns."""
        if self.has_latest_format(part):
            copy_file(part, target)
        else:
            self.write_part(target, self.read_part(part))

    def is_copy(self, part: Path, target: Path) -> bool:
        """Return whether `target` exists and holds what `copy` would give it."""
        try:
            if not target.exists():
                return False
            if filecmp.cmp(part, target, shallow=False):
                return True
            if self.has_latest_format(part):
                return False
            pairs = zip_longest(self.read_part(part), self.read_part(target))
            return all(repr(row) == repr(copied) for row, copied in pairs)  # As text, NaN equals itself.
        except DamagedFile:
            return False


@contextmanager
def _opened(part: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with parsing(part), pq.ParquetFile(part, page_checksum_verification=True) as file:
        yield file


def count_rows(part: Path) -> int:
    with _opened(part) as file:
        return file.metadata.num_rows


def check_part(part: Path) -> None:
    """Raise DamagedFile unless every page can be read."""
    with _opened(part) as file:
        for group in range(file.num_row_groups):
            file.read_row_group(group, use_threads=False).validate(full=True)


def part_name(*keys: str) -> str:
    """Return the name of the part whose rows all have these keys, as in `RUN--BUILD--test--auto`."""
    return "--".join(quote(key, safe="+=,").replace("--", "-%2D") for key in keys)


def drafts_part(run: str, build: str, split: str, guidance: str, *, captioned: bool) -> str:
    """Return the name of the part for these drafts.

    Photos without a caption are drafted whatever `--splits` says, so their rows get a part of their own.
    """
    if captioned:
        return part_name(run, build, split, guidance)
    return part_name(run, build, split, guidance, "uncaptioned")


def part_keys(part: Path) -> dict[str, str]:
    """Return the keys in a name such as `RUN--BUILD--test--auto`. The names in `runs` and `curves` have fewer."""
    return dict(zip(("run", "build", "split", "guidance"), map(unquote, part.stem.split("--")), strict=False))


def run_of_part(part: Path) -> str:
    """Return the name of the run that a part's rows come from, less any suffix such as `+beam_size=4`."""
    return part_keys(part)["run"].partition("+")[0]
