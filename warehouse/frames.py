"""The tables as dask dataframes."""

import dataclasses
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warehouse.errors import JoganicError, suggest
from warehouse.layout import DataDir
from warehouse.tables.parts import part_keys
from warehouse.tables.schemas import CAPTIONS, RUN_TABLES, RUNS, TABLES
from warehouse.tables.table import Table
from warehouse.trained.runs import find_run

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
    # Resolved, so that the frame goes on reading this build when another becomes current.
    parts = [path.resolve() for path in table.parts(data.tables)]
    if table in RUN_TABLES:
        for key, values in list(wanted.items()):
            values = [_as_in_tables(data, key, value) for value in values]
            if parts and key in part_keys(parts[0]):
                parts = [path for path in parts if part_keys(path)[key] in values]
                del wanted[key]
    if not parts or not all(wanted.values()):
        return dd.from_pandas(table.schema.empty_table().to_pandas(), npartitions=1)
    if not all(map(table.is_current, parts)):  # no build has upgraded this directory yet
        return dd.from_map(_upgraded, parts, table=table, wanted=wanted, meta=table.schema.empty_table().to_pandas())
    filters = [(key, "in", values) for key, values in wanted.items()] or None
    return dd.read_parquet(list(map(str, parts)), filters=filters)


def _upgraded(part: Path, table: Table[Any], wanted: dict[str, list[str]]) -> Any:
    import pyarrow as pa

    rows = map(dataclasses.asdict, table.read_part(part))
    kept = [row for row in rows if all(row[key] in values for key, values in wanted.items())]
    return pa.Table.from_pylist(kept, table.schema).to_pandas()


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
