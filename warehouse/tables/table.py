"""Parquet tables whose rows are dataclasses, so that each column is named, typed and described in one place."""

import dataclasses
import datetime
import types
import typing
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from warehouse.atomic import FORMAT_VERSION, check_format, replacing
from warehouse.hashing import SetDigest

if TYPE_CHECKING:
    import pyarrow as pa

Row = TypeVar("Row")
_GROUP_ROWS = 16_384
_GROUP_CHARACTERS = 8_000_000  # bounds memory when the rows are articles


class Column(NamedTuple):
    name: str
    kind: type
    nullable: bool
    description: str


class TableWriter(Generic[Row]):
    """Takes rows one by one, counting and digesting them."""

    def __init__(self, path: Path, schema: "pa.Schema") -> None:
        import pyarrow.parquet as pq

        self.count = 0
        self._schema = schema
        self._names = schema.names
        self._file = pq.ParquetWriter(path, schema, compression="zstd")
        self._digest = SetDigest()
        self._pending: list[list[Any]] = []
        self._characters = 0

    @property
    def digest(self) -> str:
        return self._digest.hex()

    def add(self, row: Row) -> None:
        values = [getattr(row, name) for name in self._names]
        self.count += 1
        self._digest.add(values)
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

    def __init__(self, name: str, row: type[Row]) -> None:
        self.name = name
        self.row = row

    @cached_property
    def columns(self) -> list[Column]:
        hints = typing.get_type_hints(self.row, include_extras=True)
        columns = []
        for field in dataclasses.fields(self.row):  # type: ignore[arg-type]
            kind, description = typing.get_args(hints[field.name])
            nullable = isinstance(kind, types.UnionType)
            columns.append(Column(field.name, typing.get_args(kind)[0] if nullable else kind, nullable, description))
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
        return pa.schema(fields, metadata={"joganic_format": str(FORMAT_VERSION)})

    def path(self, folder: Path, part: str = "part") -> Path:
        return folder / self.name / f"{part}.parquet"

    @contextmanager
    def writer(self, folder: Path, part: str = "part") -> Iterator[TableWriter[Row]]:
        with replacing(self.path(folder, part)) as temporary:
            writer: TableWriter[Row] = TableWriter(temporary, self.schema)
            try:
                yield writer
            finally:
                writer.close()

    def write(self, folder: Path, rows: Iterable[Row], part: str = "part") -> str:
        """Write all of `rows` and return their digest."""
        with self.writer(folder, part) as writer:
            for row in rows:
                writer.add(row)
        return writer.digest

    def parts(self, folder: Path) -> list[Path]:
        return sorted((folder / self.name).glob("*.parquet"))

    def count(self, folder: Path) -> int:
        import pyarrow.parquet as pq

        return sum(pq.read_metadata(path).num_rows for path in self.parts(folder))

    def read(self, folder: Path) -> Iterator[Row]:
        """Stream the rows of every part."""
        for path in self.parts(folder):
            yield from self.read_part(path)

    def check(self, path: Path) -> None:
        import pyarrow.parquet as pq

        check_format(path, (pq.read_schema(path).metadata or {}).get(b"joganic_format", b"none").decode())

    def read_part(self, path: Path) -> Iterator[Row]:
        import pyarrow.parquet as pq

        self.check(path)
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                for batch in file.read_row_group(group, use_threads=False).to_batches(1024):
                    yield from (self.row(**values) for values in batch.to_pylist())
