"""The tables as dask dataframes, and the features as arrays."""

import dataclasses
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warehouse.catalog import Catalog
from warehouse.errors import JoganicError, suggest
from warehouse.formats import DamagedFile, parsing
from warehouse.items.reader import Features
from warehouse.layout import DataDir
from warehouse.stages.current_build import current_output, input_of
from warehouse.tables.builds import build_rows
from warehouse.tables.extras import extra_columns
from warehouse.tables.lookup import name_in_tables
from warehouse.tables.parts import part_keys
from warehouse.tables.records import ARTICLES
from warehouse.tables.retired import wherever
from warehouse.tables.schemas import BUILD_TABLES, BUILDS, CAPTIONS, RUN_TABLES, RUNS, SAMPLES, TABLES
from warehouse.tables.table import Table
from warehouse.trained.names import find_run

if TYPE_CHECKING:
    import dask.dataframe as dd

Wanted = str | Iterable[str] | None
CURRENT = "current"


def open_features(kind: str, data_dir: str | Path = "data") -> Features:
    """The current build's `images`, `articles` or `entities`: for each `sample_id`, a float32 array [rows, width]."""
    return Features(DataDir.at(data_dir), kind)


def open_table(
    name: str,
    data_dir: str | Path = "data",
    *,
    run: Wanted = None,
    build: Wanted = None,
    split: Wanted = None,
    guidance: Wanted = None,
) -> "dd.DataFrame":
    """A table, or its rows with these values, where `run` and `build` can be "current".

    In a run's tables, files that hold other values are never opened.
    """
    import dask.dataframe as dd
    import pyarrow as pa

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
    if CURRENT in wanted.get("build", ()):
        wanted["build"] = [current_output(data).details.build if x == CURRENT else x for x in wanted["build"]]
    catalog, extra = Catalog.read(data), {}
    if table is BUILDS:
        rows = (row for row in build_rows(data, catalog) if row.build in wanted.get("build", [row.build]))
        return dd.from_pandas(pa.Table.from_pylist([*map(dataclasses.asdict, rows)], table.schema).to_pandas(), 1)
    if catalog.current and table in (*BUILD_TABLES, ARTICLES):
        # From the build's own folder, so that the frame goes on reading this build when another becomes current.
        current = current_output(data)
        folder = (input_of(data, current, "Ingest") if table is ARTICLES else current).folder
        if not (parts := table.parts(folder)):
            raise DamagedFile(folder, f"its table `{name}` is missing")
        extra = extra_columns(current) if table is SAMPLES else {}
    else:
        parts = table.parts(data.tables)
    if table in RUN_TABLES:
        for key, values in list(wanted.items()):
            values = [_as_in_tables(data, key, value) for value in values]
            if parts and key in part_keys(parts[0]):
                parts = [path for path in parts if part_keys(path)[key] in values]
                del wanted[key]
    if not parts or not all(wanted.values()):
        return dd.from_pandas(table.schema.empty_table().to_pandas(), npartitions=1)
    # Not `read_parquet`, which takes brackets in a path for a pattern, and cannot follow a part that is retired.
    meta = pa.schema([*table.schema, *((name, pa.string()) for name in extra)]).empty_table().to_pandas()
    how = {"data": data, "table": table, "wanted": wanted, "extra": extra}
    return dd.from_map(_read, parts, **how, meta=meta, enforce_metadata=False)


def _read(
    part: Path,
    data: DataDir,
    table: Table[Any],
    wanted: dict[str, list[str]],
    extra: dict[str, str],
    columns: list[str] | None = None,
) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    if not (path := wherever(data, part)).exists():
        raise JoganicError(f"{part} has been removed since the table was opened. Call open_table again.")
    columns = [*table.schema.names, *extra] if columns is None else list(columns)
    if table.is_current(path):
        with parsing(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
            rows = file.read(list({*("extra" if name in extra else name for name in columns), *wanted}))
    else:
        rows = pa.Table.from_pylist(list(map(dataclasses.asdict, table.read_part(path))), table.schema)
    for key, values in wanted.items():
        rows = rows.filter(pc.field(key).isin(values))
    if spread := [name for name in columns if name in extra]:
        cells = [json.loads(text or "{}") for text in rows["extra"].to_pylist()]
        for name in spread:
            rows = rows.append_column(name, pa.array([each.get(extra[name]) for each in cells], pa.string()))
    return rows.select(columns).to_pandas()


def _as_in_tables(data: DataDir, key: str, value: str) -> str:
    """A misspelt run or guidance would otherwise give an empty table, and no hint of why."""
    if key not in ("run", "guidance"):
        return value
    known = {part_keys(path)[key] for path in (RUNS if key == "run" else CAPTIONS).parts(data.tables)}
    if value in known:
        return value
    if key == "run":
        if value == CURRENT and CURRENT not in Catalog.read(data).names:
            return name_in_tables(data, "", current_output(data).details.build)
        with suppress(JoganicError):
            return find_run(data, value).name
    raise JoganicError(f"The tables have no {key} {value!r}. {suggest(value, known)}")
