"""For other people's code: the tables as dask dataframes, and the features as arrays."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from more_itertools import chunked

from warehouse.catalog import Catalog
from warehouse.errors import JoganicError, suggest
from warehouse.formats import DamagedFile, parsing
from warehouse.items.features import ArticleFeatures, EntityFeatures, Quantised
from warehouse.items.store import ItemStore, MissingItem
from warehouse.layout import ARTICLE_FEATURES, ENTITY_FEATURES, IMAGE_FEATURES, INGEST, DataDir
from warehouse.stages.current_build import current_output, input_of
from warehouse.tables.builds import build_rows, extra_columns
from warehouse.tables.history import present_path
from warehouse.tables.records import ARTICLES
from warehouse.tables.schemas import BUILD_TABLES, BUILDS, CAPTIONS, RUN_TABLES, RUNS, SAMPLES, SCORES, TABLES, TRACES
from warehouse.tables.table import Table, part_keys
from warehouse.trained.names import NEWEST_RUN, find_run, name_in_tables

if TYPE_CHECKING:
    import dask.dataframe as dd

log = logging.getLogger(__name__)

Wanted = str | Iterable[str] | None
CURRENT = "current"
_POOLED_AT_ONCE = 4096


def open_table(
    name: str,
    data_dir: str | Path = "data",
    *,
    run: Wanted = None,
    build: Wanted = None,
    split: Wanted = None,
    guidance: Wanted = None,
) -> "dd.DataFrame":
    """Return a table, or only its rows that have these values. `run` and `build` can be "current".

    If the current build has no such drafts or scores yet, "current" is the last build that has, and a warning says so.
    """
    import dask.dataframe as dd
    import pyarrow as pa

    if name not in TABLES:
        raise JoganicError(f"There is no table {name!r}. {suggest(name, TABLES)}")
    table = TABLES[name]
    data = DataDir.at(data_dir)
    if not data.tables.exists():
        raise JoganicError(f"{data.root} holds no tables. Give the right data directory.")
    wanted = _wanted_values(table, {"run": run, "build": build, "split": split, "guidance": guidance})
    filters = _filters_with_fallback(data, table, wanted)

    if table is BUILDS:
        rows = [row for row in build_rows(data, Catalog.read(data)) if row.build in filters.get("build", [row.build])]
        return dd.from_pandas(table.to_arrow(rows).to_pandas(), npartitions=1)
    parts = _parts(data, table, filters)
    if not parts or [] in filters.values():  # No row matches an empty list of values.
        return dd.from_pandas(table.schema.empty_table().to_pandas(), npartitions=1)
    # The extras are the source's own columns. A part holds them as JSON in `extra`, and the frame gives each a column.
    extras = extra_columns(current_output(data)) if table is SAMPLES else {}
    schema = pa.schema([*table.schema, *((column, pa.string()) for column in extras)], table.schema.metadata)
    arguments = {"data": data, "table": table, "filters": filters, "extras": extras}
    # `read_parquet` would take brackets in a path for a pattern, and could not follow a part that is retired.
    return dd.from_map(_read_part, parts, **arguments, meta=schema.empty_table().to_pandas(), enforce_metadata=False)


def _wanted_values(table: Table[Any], given: dict[str, Wanted]) -> dict[str, list[str]]:
    """Return a list of values for each column that is filtered on. Refuse a column that the table lacks."""
    wanted = {}
    for column, values in given.items():
        if values is not None:
            if column not in table.schema.names:
                raise JoganicError(f"The table {table.name} has no column {column!r} to filter on.")
            wanted[column] = [values] if isinstance(values, str) else list(values)
    return wanted


def _filters_with_fallback(data: DataDir, table: Table[Any], wanted: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return `_filters`. If build="current" finds no captions, traces or scores, take the last build that has some."""
    asks_for_current = any(CURRENT in values for values in wanted.values())
    current = current_output(data).details.build if asks_for_current else None
    filters = _filters(data, table, wanted, current)
    if table not in (CAPTIONS, TRACES, SCORES) or _parts(data, table, filters):
        return filters
    if current and CURRENT in wanted.get("build", ()):
        for build in _builds_before(data, current):
            earlier = _filters(data, table, wanted, build)
            if _parts(data, table, earlier):
                log.warning("The current build has no such %s yet, so these are those of %s", table.name, build)
                return earlier
    log.warning("There are no %s that match %s. Run ScoreCaptions to make them.", table.name, filters)
    return filters


def _builds_before(data: DataDir, build: str) -> list[str]:
    """Return the builds that led to this one, the last first, back to one whose samples were all new."""
    rows = {row.build: row for row in BUILDS.read(data.tables)}
    earlier = []
    row = rows.pop(build, None)  # After a rollback the builds form a circle, so each is taken out as it is passed.
    while row and row.previous and row.added != row.samples:  # `added` counts the samples that are new.
        earlier.append(row.previous)
        row = rows.pop(row.previous, None)
    return earlier


def _filters(
    data: DataDir, table: Table[Any], wanted: dict[str, list[str]], current: str | None
) -> dict[str, list[str]]:
    """Return the wanted values as the table spells them, taking `current` for the current build."""
    filters = dict(wanted)
    for column, values in wanted.items():
        if column == "build" and current:
            filters[column] = [current if value == CURRENT else value for value in values]
        elif column in ("run", "guidance") and table in RUN_TABLES:
            filters[column] = [_known_value(data, column, value, current) for value in values]
    return filters


def _known_value(data: DataDir, column: str, value: str, build: str | None) -> str:
    """Return a run or guidance as the tables have it. A misspelt one would give an empty table, and no hint of why."""
    table = RUNS if column == "run" else CAPTIONS
    known = {part_keys(part)[column] for part in table.parts(data.tables)}
    if value in known:
        return value
    if column == "run":
        if value == CURRENT and CURRENT not in Catalog.read(data).names:
            return name_in_tables(data, NEWEST_RUN, build)
        with suppress(JoganicError):
            return find_run(data, value, allow_retracted=True).name
    raise JoganicError(f"The tables have no {column} {value!r}. {suggest(value, known)}")


def _parts(data: DataDir, table: Table[Any], filters: dict[str, list[str]]) -> list[Path]:
    """Return the files that may hold wanted rows."""
    if table in (*BUILD_TABLES, ARTICLES) and Catalog.read(data).current:
        # They come from the build's own folder, so that the frame stays with this build when another becomes current.
        output = current_output(data)
        if table is ARTICLES:
            output = input_of(data, output, INGEST)
        if not table.parts(output.folder):
            raise DamagedFile(output.folder, f"its table `{table.name}` is missing")
        return table.parts(output.folder)
    parts = table.parts(data.tables)
    if table in RUN_TABLES:
        for column, values in filters.items():
            parts = [part for part in parts if part_keys(part).get(column) in (None, *values)]
    return parts


def _read_part(
    part: Path,
    data: DataDir,
    table: Table[Any],
    filters: dict[str, list[str]],
    extras: dict[str, str],
    columns: list[str] | None = None,
) -> Any:
    """Return one partition of a frame. dask passes the `columns` that a query needs."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    path = present_path(data, part)
    if not path.exists():
        raise JoganicError(f"{part} has been removed since the table was opened. Call open_table again.")
    columns = [*table.schema.names, *extras] if columns is None else list(columns)
    if table.has_latest_format(path):
        stored_columns = {"extra" if column in extras else column for column in columns} | filters.keys()
        with parsing(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
            rows = file.read(list(stored_columns))
    else:
        rows = table.to_arrow(table.read_part(path))
    for column, values in filters.items():
        rows = rows.filter(pc.field(column).isin(values))
    wanted_extras = [column for column in columns if column in extras]
    if wanted_extras:
        cells = [json.loads(text or "{}") for text in rows["extra"].to_pylist()]
        for column in wanted_extras:
            rows = rows.append_column(column, pa.array([cell.get(extras[column]) for cell in cells], pa.string()))
    return rows.select(columns).to_pandas()


class _FeatureKind(NamedTuple):
    feature: str  # Its name in `--features`.
    item_kind: str
    key_column: str
    unpack: Callable[[Any], Any]


KINDS = {
    "images": _FeatureKind("image", IMAGE_FEATURES, "photo_key", Quantised.unpack),
    "articles": _FeatureKind("text", ARTICLE_FEATURES, "text_key", ArticleFeatures.unpack),
    "entities": _FeatureKind("entities", ENTITY_FEATURES, "article_key", EntityFeatures.unpack),
}


@dataclass(frozen=True)
class _FeatureReader:
    """Reads one build's features by key. It holds no open file, so it can go to another process."""

    build_folder: Path
    store: ItemStore[Any]
    unpack: Callable[[Any], Any]
    first_row_is_pooled: bool  # SigLIP's first row is its own vector of the whole photo.

    def vectors(self, key: str) -> np.ndarray:
        try:
            item = self.store[key]
        except (DamagedFile, MissingItem):
            self.store.refresh()  # gc may have moved it to another shard.
            if key not in self.store and not self.build_folder.exists():
                raise JoganicError("gc has freed the build of these features. Call open_features again.") from None
            item = self.store[key]
        return np.array(self.unpack(item).vectors, np.float32)

    def pooled(self, ids_and_keys: Sequence[tuple[str, str]]) -> Any:
        import pandas as pd

        rows = []
        for _, key in ids_and_keys:
            vectors = self.vectors(key)
            rows.append(vectors[0].copy() if self.first_row_is_pooled else vectors.sum(0) / max(1, len(vectors)))
        return pd.DataFrame(np.stack(rows), pd.Index([sample_id for sample_id, _ in ids_and_keys], name="sample_id"))


class Features(Mapping[str, np.ndarray]):
    """Maps each `sample_id` to its vectors. It stays with the build that was current when it was opened."""

    def __init__(self, data: DataDir, name: str) -> None:
        if name not in KINDS:
            raise JoganicError(f"There are no features {name!r}. {suggest(name, KINDS)}")
        kind = KINDS[name]
        build = current_output(data)
        if kind.item_kind not in build.stores:
            raise JoganicError(f"The current build has no {name}. Build it again with --features {kind.feature}.")
        is_siglip = False
        if name == "images":
            is_siglip = input_of(data, build, "EncodeImages").recipe.settings["image_encoder"] == "siglip"
        store = data.store(kind.item_kind, build.stores[kind.item_kind])
        self._reader = _FeatureReader(build.folder, store, kind.unpack, first_row_is_pooled=is_siglip)
        keys = SAMPLES.values(build.folder, "sample_id", kind.key_column)
        self._keys = {sample_id: key for sample_id, key in keys if key}  # A record without a photo has no photo's key.

    def __getitem__(self, sample_id: str) -> np.ndarray:
        return self._reader.vectors(self._keys[sample_id])

    def __contains__(self, sample_id: object) -> bool:
        return sample_id in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def pooled(self) -> "dd.DataFrame":
        """Return one row for each sample, indexed by its id: the mean of its vectors, or SigLIP's own of the photo."""
        import dask.dataframe as dd
        import pandas as pd

        chunks = list(chunked(self._keys.items(), _POOLED_AT_ONCE))
        if not chunks:
            return dd.from_pandas(pd.DataFrame(), npartitions=1)
        no_rows = self._reader.pooled(chunks[0][:1])[:0]  # One sample is read, to show dask the columns.
        return dd.from_map(self._reader.pooled, chunks, meta=no_rows, enforce_metadata=False)


def open_features(kind: str, data_dir: str | Path = "data") -> Features:
    """Return the current build's `images`, `articles` or `entities`, each sample's as a float32 array [rows, width]."""
    return Features(DataDir.at(data_dir), kind)
