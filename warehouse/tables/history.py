"""The tables' history: when things were made, and which old parts gc takes out.

A part that leaves the tables is first retired. It then stays readable for a while, for frames that were opened before.
"""

import dataclasses
import json
import time
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from warehouse import layout
from warehouse.catalog import Catalog
from warehouse.hashing import DIGEST_GLOB, digest
from warehouse.layout import DataDir
from warehouse.tables.schemas import CAPTIONS, CURVES, IMPORTED, RUNS, SCORES, STAGES, TRACES, Execution
from warehouse.tables.table import Table, count_rows, part_keys, part_name, run_of_part

DRAFT_BUILDS = 7  # gc keeps the drafts of this many builds,
SCORE_BUILDS = 365  # and the scores of this many.
GRACE_HOURS = 24.0  # What has been replaced stays readable for this long,
GRACE_BUILDS = 3  # or until this many more builds, so that a busy day cannot fill the disk.
_NANOSECONDS_AN_HOUR = 3600e9


def executions(data: DataDir, stage: str) -> list[Execution]:
    """Return a stage's rows of the table `stages`, the oldest first."""
    rows: list[Execution] = []
    for part in STAGES.parts(data.tables):
        is_merged = "--" not in part.stem  # A part is named `YYYYMMDDTHH...--STAGE`, or once merged `YYYYMM_TIME`.
        if is_merged or part.stem.endswith(f"--{stage}"):
            rows += (row for row in STAGES.read_part(part) if row.stage == stage)
    return sorted(rows, key=lambda row: row.started)


def merge_executions(data: DataDir) -> None:
    """Give the table `stages` one part for each month, in place of one for each execution."""
    for month, group in groupby(STAGES.parts(data.tables), lambda part: part.name[: len("YYYYMM")]):
        parts = list(group)
        if len(parts) > 1:
            rows = {row for part in parts for row in STAGES.read_part(part)}  # An interrupted merge leaves copies.
            STAGES.write(data.tables, sorted(rows, key=lambda row: row.started), part_name(f"{month}_{time.time_ns()}"))
            retire(data, parts)


def last_made(data: DataDir, stage: str, run_or_build: str) -> dict[str, float]:
    """Map the name of each "run" or "build" that a stage made to when it last began it, in seconds since the epoch."""
    return {json.loads(row.details)[run_or_build]: row.started.timestamp() for row in executions(data, stage)}


def imported_runs(data: DataDir) -> set[str]:
    """Return the names of the runs whose captions were made elsewhere, and taken in by `joganic import`."""
    return {run for run, preset in RUNS.values(data.tables, "run", "preset") if preset == IMPORTED}


def is_repeated(table: Table[Any], part: Path, later_part: Path) -> bool:
    """Return whether another build's part has all the rows of this one."""

    def rows(path: Path) -> set[object]:
        return {dataclasses.replace(row, build="") for row in table.read_part(path)}

    return count_rows(part) <= count_rows(later_part) and rows(part) <= rows(later_part)


def with_traces(data: DataDir, parts: Iterable[Path]) -> Iterator[Path]:
    """Yield each part. Traces are found by their part of `captions`, so they come before it in case of interruption."""
    for part in parts:
        traces = TRACES.path(data.tables, part.stem)
        if part.parent.name == CAPTIONS.name and traces.exists():
            yield traces
        yield part


def _series(part: Path) -> tuple[str, ...]:
    """Return the keys of a part named `RUN--BUILD--SPLIT--GUIDANCE`, less the build. Those that agree are a series."""
    run, _, *other_keys = part.stem.split("--")
    return run, *other_keys


def outdated_parts(
    data: DataDir, catalog: Catalog, kept_builds: Collection[str], kept_runs: Collection[str], draft_builds: int
) -> list[Path]:
    """Return the parts of drafts and scores that gc retires, with their traces and the curves of runs that are gone.

    A part stays if its build is kept, if its run had it when given a name, or if it ends the series of a kept run.
    Any other goes if it is too old, or if the next in its series repeats it. A named run's scores are never too old.
    """
    times = last_made(data, layout.BUILDS, "build") | {entry.build: entry.at / 1e9 for entry in catalog.builds}
    kept_runs = {*kept_runs, *imported_runs(data)}  # No task could make an imported run's captions again.
    named_runs = {named.run for named in catalog.names.values()}

    def build_order(part: Path) -> tuple[float, str]:
        build = part_keys(part)["build"]
        return times.get(build, 0), build

    outdated = []
    for table, build_count in ((CAPTIONS, draft_builds), (SCORES, max(draft_builds, SCORE_BUILDS))):
        parts = sorted(table.parts(data.tables), key=lambda part: (_series(part), build_order(part)))
        recent_builds = sorted(set(map(build_order, parts)), reverse=True)[:build_count]
        next_in_series = {part: later for part, later in pairwise(parts) if _series(part) == _series(later)}
        for part in parts:
            run = run_of_part(part)
            later_part = next_in_series.get(part)
            if part_keys(part)["build"] in kept_builds or catalog.has_named_rows(part):
                continue
            if later_part is None and run in kept_runs:
                continue
            is_too_old = build_order(part) not in recent_builds and not (table is SCORES and run in named_runs)
            if is_too_old or (later_part and is_repeated(table, part, later_part)):
                outdated.append(part)

    drafts = set(CAPTIONS.parts(data.tables))
    runs_left = {run_of_part(part) for part in drafts.difference(outdated)} | kept_runs
    runs_gone = {run_of_part(part) for part in drafts} - runs_left
    curves = [part for part in CURVES.parts(data.tables) if run_of_part(part) in runs_gone]
    return [*curves, *with_traces(data, outdated)]


def retire(data: DataDir, parts: Iterable[Path]) -> None:
    """Move each part to `retired/DIGEST-TIME.parquet`, with a digest of its path and the time in nanoseconds."""
    for part in parts:
        data.retired.mkdir(exist_ok=True)
        part.rename(data.retired / f"{digest(part.relative_to(data.root))}-{time.time_ns()}.parquet")


def present_path(data: DataDir, part: Path) -> Path:
    """Return where a part is now, which differs if it has been retired."""
    if part.exists():
        return part
    return max(data.retired.glob(f"{digest(part.relative_to(data.root))}-*.parquet"), default=part)


def is_in_grace(catalog: Catalog, replaced_at: int, hours: float) -> bool:
    """Return whether an open frame may still read what was replaced at this time, in nanoseconds since the epoch."""
    later_builds = [publication for publication in catalog.builds if publication.at > replaced_at]
    return time.time_ns() - replaced_at < hours * _NANOSECONDS_AN_HOUR and len(later_builds) < GRACE_BUILDS


def expired_parts(data: DataDir, catalog: Catalog, hours: float) -> list[Path]:
    """Return the retired parts whose grace is over."""
    times = {path: path.stem.partition("-")[2] for path in data.retired.glob(f"{DIGEST_GLOB}-*.parquet")}
    return [path for path, at in times.items() if not (at.isdecimal() and is_in_grace(catalog, int(at), hours))]
