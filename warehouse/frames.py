"""The tables as dask dataframes."""

import dataclasses
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warehouse.catalog import BUILDS, Catalog
from warehouse.errors import JoganicError, suggest
from warehouse.formats import DamagedFile, parsing
from warehouse.layout import DataDir
from warehouse.tables.parts import part_keys
from warehouse.tables.retired import wherever
from warehouse.tables.schemas import BUILD_TABLES, CAPTIONS, RUN_TABLES, RUNS, TABLES
from warehouse.tables.table import Table
from warehouse.trained.names import find_run

if TYPE_CHECKING:
    import dask.dataframe as dd

Wanted = str | Iterable[str] | None


def open_table(
    name: str,
    data_dir: str | Path = "data",
    *,
    run: Wanted = None,
    build: Wanted = None,
    split: Wanted = None,
    guidance: Wanted = None,
) -> "dd.DataFrame":
    """A table, or its rows with these values. In a run's tables, files that hold other values are never opened."""
    import dask.dataframe as dd

    if name not in TABLES:
        raise JoganicError(f"There is no table {name!r}. {suggest(name, TABLES)}")
    table, data = TABLES[name], DataDir.at(data_dir)
    if not data.tables.exists():
        raise JoganicError(f"{data.root} holds no tables. Give the right data directory.")
    given = {"run": run, "build": build, "split": split, "guidance": guidance}
    wanted = {
        key: [value] if isinstance(value, str) else list(value) for key, value in given.items() if value is not None
    }
    if unknown := wanted.keys() - table.schema.names:
        raise JoganicError(f"The table {name} has no column {unknown.pop()!r} to filter on.")
    # From the build's own folder, so that the frame goes on reading this build when another becomes current.
    current = Catalog.read(data).current if table in BUILD_TABLES else None
    if not (parts := table.parts(data.stages / BUILDS / current if current else data.tables)) and current:
        raise DamagedFile(data.stages / BUILDS / current, f"its table `{name}` is missing")
    if table in RUN_TABLES:
        for key, values in list(wanted.items()):
            values = [_as_in_tables(data, key, value) for value in values]
            if parts and key in part_keys(parts[0]):
                parts = [path for path in parts if part_keys(path)[key] in values]
                del wanted[key]
    if not parts or not all(wanted.values()):
        return dd.from_pandas(table.schema.empty_table().to_pandas(), npartitions=1)
    # Not `read_parquet`, which takes brackets in a path for a pattern, and cannot follow a part that is retired.
    meta = table.schema.empty_table().to_pandas()
    return dd.from_map(_read, parts, data=data, table=table, wanted=wanted, meta=meta, enforce_metadata=False)


def _read(
    part: Path, data: DataDir, table: Table[Any], wanted: dict[str, list[str]], columns: list[str] | None = None
) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    if not (path := wherever(data, part)).exists():
        raise JoganicError(f"{part} has been removed since the table was opened. Call open_table again.")
    columns = table.schema.names if columns is None else list(columns)
    if table.is_current(path):
        with parsing(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
            rows = file.read(list({*columns, *wanted}))
    else:
        rows = pa.Table.from_pylist(list(map(dataclasses.asdict, table.read_part(path))), table.schema)
    for key, values in wanted.items():
        rows = rows.filter(pc.field(key).isin(values))
    return rows.select(columns).to_pandas()


def _as_in_tables(data: DataDir, key: str, value: str) -> str:
    """A misspelt run or guidance would otherwise give an empty table, and no hint of why."""
    if key not in ("run", "guidance"):
        return value
    known = {part_keys(path)[key] for path in (RUNS if key == "run" else CAPTIONS).parts(data.tables)}
    if value in known:
        return value
    if key == "run":
        with suppress(JoganicError):
            return find_run(data, value).name
    raise JoganicError(f"The tables have no {key} {value!r}. {suggest(value, known)}")
