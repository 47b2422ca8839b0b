"""Which parts of the run tables are history enough to go."""

import dataclasses
import json
import time
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from warehouse.catalog import Catalog
from warehouse.layout import DataDir
from warehouse.tables.parts import part_keys, part_name, series_of
from warehouse.tables.retired import retire
from warehouse.tables.schemas import CAPTIONS, CURVES, IMPORTED, RUNS, SCORES, STAGES, TRACES, Execution
from warehouse.tables.table import Table, footer

DRAFT_BUILDS, SCORE_BUILDS = 7, 365


def executions(data: DataDir, stage: str) -> list[Execution]:
    """The oldest first."""
    parts = (part for part in STAGES.parts(data.tables) if part.stem.endswith(f"--{stage}") or "--" not in part.stem)
    rows = (row for part in parts for row in STAGES.read_part(part) if row.stage == stage)
    return sorted(rows, key=lambda row: row.started)


def last_made(data: DataDir, stage: str, key: str) -> dict[str, float]:
    """When `stage` last made each run or build, in seconds since the epoch. Files' times would not survive a copy."""
    return {json.loads(row.details)[key]: row.started.timestamp() for row in executions(data, stage)}


def imported_runs(data: DataDir) -> set[str]:
    return {run for run, preset in RUNS.values(data.tables, "run", "preset") if preset == IMPORTED}


def is_repeated(table: Table[Any], part: Path, by: Path) -> bool:
    """Whether another build's part has all of its rows."""

    def rows(path: Path) -> set[object]:
        return {dataclasses.replace(row, build="") for row in table.read_part(path)}

    return footer(part).num_rows <= footer(by).num_rows and rows(part) <= rows(by)


def with_traces(data: DataDir, parts: Iterable[Path]) -> Iterator[Path]:
    for part in parts:
        if part.parent.name == CAPTIONS.name and (traces := TRACES.path(data.tables, part.stem)).exists():
            yield traces
        yield part


def outdated(
    data: DataDir, catalog: Catalog, builds: Collection[str], runs: Collection[str], newest: int
) -> list[Path]:
    """The parts that go. `builds` and `runs` are those that gc keeps, and drafts stay for the `newest` builds."""
    times = last_made(data, "BuildFeatures", "build") | {each.build: each.at / 1e9 for each in catalog.builds}
    named, going = {name.run for name in catalog.names.values()}, []
    runs = {*runs, *imported_runs(data)}  # nothing here could make those again

    def age(part: Path) -> tuple[float, str]:
        return times.get(build := part_keys(part)["build"], 0), build

    for table, count in ((CAPTIONS, newest), (SCORES, max(newest, SCORE_BUILDS))):
        parts = sorted(table.parts(data.tables), key=lambda part: (series_of(part), age(part)))
        recent = sorted(set(map(age, parts)), reverse=True)[:count]
        for _, series in groupby(parts, series_of):
            for part, later in pairwise([*series, None]):
                assert part is not None
                run, build = part_keys(part)["run"].partition("+")[0], part_keys(part)["build"]
                if build in builds or catalog.is_pinned(part) or (later is None and run in runs):
                    continue
                is_old = age(part) not in recent and not (table is SCORES and run in named)
                if is_old or (later and is_repeated(table, part, later)):
                    going.append(part)

    def runs_of(parts: Iterable[Path]) -> set[str]:
        return {part_keys(part)["run"].partition("+")[0] for part in parts}

    forgotten = runs_of(CAPTIONS.parts(data.tables)) - runs_of(set(CAPTIONS.parts(data.tables)) - set(going)) - {*runs}
    return [*(part for part in CURVES.parts(data.tables) if runs_of([part]) <= forgotten), *with_traces(data, going)]


def merge_executions(data: DataDir) -> None:
    """One part of `stages` for each month, in place of one for each execution."""
    for month, group in groupby(STAGES.parts(data.tables), lambda part: part.name[:6]):
        if len(parts := list(group)) > 1:
            rows = {row for part in parts for row in STAGES.read_part(part)}  # an interrupted merge leaves copies
            STAGES.write(data.tables, sorted(rows, key=lambda row: row.started), part_name(f"{month}_{time.time_ns()}"))
            retire(data, parts, time.time_ns())
