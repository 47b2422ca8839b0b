"""The tables as dask dataframes."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from warehouse.errors import JoganicError, suggest
from warehouse.layout import DataDir
from warehouse.publishing import part_keys
from warehouse.schemas import CAPTIONS, CURVES, RUNS, SCORES, TABLES, TRACES

if TYPE_CHECKING:
    import dask.dataframe as dd

Wanted = str | Iterable[str] | None
# What the name of each part says of all its rows.
_NAMED_BY = dict.fromkeys(
    (CAPTIONS.name, TRACES.name, SCORES.name), ("run", "build", "split", "guidance")
) | dict.fromkeys((RUNS.name, CURVES.name), ("run",))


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
    for place, key in enumerate(_NAMED_BY.get(name, ())):
        if (values := wanted.pop(key, None)) is not None:
            parts = [path for path in parts if part_keys(path)[place] in values]
    if not parts or not all(wanted.values()):
        return dd.from_pandas(table.schema.empty_table().to_pandas(), npartitions=1)
    table.check(parts[0])
    return dd.read_parquet(
        list(map(str, parts)), filters=[(key, "in", values) for key, values in wanted.items()] or None
    )
