"""What the tables say of whole builds: the table `builds`, and the source's own columns."""

import dataclasses
import datetime
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from warehouse import layout
from warehouse.catalog import Catalog, Publication
from warehouse.formats import DamagedFile
from warehouse.layout import DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.history import executions
from warehouse.tables.records import RECORDS, REJECTS, SPLITS
from warehouse.tables.schemas import BUILDS, CAPTIONS, SAMPLES, BuildRow, Execution, Sample

_OUR_COLUMNS = {column.name for column in (*SAMPLES.columns, *CAPTIONS.columns)} | {"text"}


def _sample_hashes(folder: Path) -> dict[str, int]:
    """Hash all that the source and its photos say of each sample. The first column of `records` is the id."""
    of_photos = ("photo_key", "photo_taken", "photo_place", "photo_people")
    rows = SAMPLES.values(folder, *RECORDS.schema.names, *of_photos)
    return {row[0]: hash(row) for row in rows}


def changes_since(data: DataDir, previous: Publication, build: Output[Build]) -> dict[str, Any]:
    """Return the columns of `builds` that compare a build with the previous one."""
    if previous.build == build.details.build:
        return {}
    changes: dict[str, Any] = dict.fromkeys(("added", "changed", "lost", "newly_rejected"))
    previous_folder = data.stages / layout.BUILDS / previous.folder
    if SAMPLES.parts(previous_folder):
        with suppress(DamagedFile):  # The new build may be how the previous one is mended.
            before = _sample_hashes(previous_folder)
            after = _sample_hashes(build.folder)
            lost = before.keys() - after.keys()
            rejected = {sample_id for (sample_id,) in REJECTS.values(build.folder, "sample_id")}
            changed = [sample_id for sample_id in before.keys() & after.keys() if before[sample_id] != after[sample_id]]
            changes["added"] = len(after.keys() - before.keys())
            changes["changed"] = len(changed)
            changes["lost"] = len(lost)
            changes["newly_rejected"] = len(lost & rejected)
    return changes | {"previous": previous.build}


def _row_of(execution: Execution) -> BuildRow:
    details = json.loads(execution.details)
    return BuildRow(
        build=details["build"],
        created=execution.started,
        source=details.get("source"),
        samples=execution.computed,
        articles=details["articles"],
        **{split: details["splits"].get(split, 0) for split in SPLITS},
        rejected=execution.rejected,
        reasons=json.dumps(details["reasons"]),
    )


def build_rows(data: DataDir, catalog: Catalog) -> list[BuildRow]:
    """Return a row for each build, the oldest first and the current one last.

    A build that the table lacks gets its row from the table `stages`. So a new build is listed, and a lost table comes
    back with all but its comparisons.
    """
    rows = {row.build: row for row in BUILDS.read(data.tables)}
    for row in map(_row_of, executions(data, layout.BUILDS)):
        rows.setdefault(row.build, row)
    published = {entry.build: datetime.datetime.fromtimestamp(entry.at / 1e9, datetime.UTC) for entry in catalog.builds}
    current = catalog.builds[-1].build if catalog.current else None
    for name, row in rows.items():
        rows[name] = dataclasses.replace(row, current=name == current, published=published.get(name))
    return sorted(rows.values(), key=lambda row: (row.current, row.published or row.created))


def write_builds(data: DataDir, catalog: Catalog, changes: dict[str, Any]) -> None:
    """Write the table, with the current build's `changes`. Call this while the catalog is locked."""
    rows = build_rows(data, catalog)
    BUILDS.write(data.tables, (dataclasses.replace(row, **changes) if row.current else row for row in rows))


def extra_columns(build: Output[Build]) -> dict[str, str]:
    """Map the name in a frame of each of the source's own columns to its name in `samples.extra`.

    The two differ where a join with our tables would clash.
    """
    return {f"source_{name}" if name in _OUR_COLUMNS else name: name for name in build.figures.get("extra_columns", ())}


def extra_value(sample: Sample, name: str) -> str | None:
    return json.loads(sample.extra or "{}").get(name)
