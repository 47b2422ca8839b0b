"""Making finished outputs visible under tables/ and reports/. A reader never sees half of one."""

import dataclasses
import datetime
import filecmp
import json
import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from warehouse.atomic import link, locked, replacing
from warehouse.formats import MARKER
from warehouse.layout import DataDir
from warehouse.stages.manifest import OWN_MANIFEST, Output, read_manifest
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import BUILD_TABLES, STAGES, TABLES, Execution
from warehouse.tables.table import Table, is_copy

_PUBLISHED, _TABLES_UPGRADED = ".published", ".tables-upgraded"


def publish_build(data: DataDir, build: Output) -> None:
    """Every build table is a link through `current`, so moving that one link changes them all at once."""
    for table in BUILD_TABLES:
        table.upgrade(build.folder)
    # Locked, so that every build that is replaced gets its `.displaced` marker.
    with locked(data.stages / ".current.lock", "publishing its build"):
        if data.current.exists() and data.current.resolve() != build.folder:
            MARKER.write(_displacement(data.current.resolve()), {"at": time.time_ns()})
        link(data.current, build.folder)
        MARKER.write(data.stages / _PUBLISHED, {"at": time.time_ns()})
    for table in BUILD_TABLES:
        link(data.tables / table.name, data.current / table.name)


def published_at(data: DataDir) -> int:
    """When the current build became current. Without a marker, when it was finished, which is no later."""
    if not data.current.exists():
        return 0
    marker = data.stages / _PUBLISHED
    return MARKER.read(marker)["at"] if marker.exists() else read_manifest(data.current / OWN_MANIFEST).finished


def upgrade_tables(data: DataDir) -> None:
    """Give every published part today's columns. Plain dask takes a table's columns from its first part alone."""
    marker = data.stages / _TABLES_UPGRADED
    wanted = {name: [table.format.version, len(table.columns)] for name, table in TABLES.items()}
    if not marker.exists() or MARKER.read(marker) != wanted:
        with locked(data.stages / ".tables.lock", "upgrading the tables"):
            for table in TABLES.values():
                table.upgrade(data.tables)
            MARKER.write(marker, wanted)


def _displacement(build: Path) -> Path:
    return build.with_suffix(".displaced")


def was_current(data: DataDir, build: Output, since: int) -> bool:
    """Whether it is current, or was until another build replaced it meanwhile. Its later stages then go on."""
    marker = _displacement(build.folder)
    is_current = all((data.tables / table.name).resolve() == build.folder / table.name for table in BUILD_TABLES)
    return is_current or (marker.exists() and MARKER.read(marker)["at"] > since)


def publish_parts(data: DataDir, output: Output, tables: Iterable[Table[Any]]) -> None:
    for table in tables:
        for part in table.parts(output.folder):
            table.copy(part, table.path(data.tables, part.stem))


def has_parts(data: DataDir, output: Output, own: Sequence[Table[Any]], replaceable: Sequence[Table[Any]] = ()) -> bool:
    """Whether each of an output's parts is published. In a `replaceable` table, any part of the same name will do."""
    return all(
        (copy := table.path(data.tables, part.stem)).exists() and (table in replaceable or is_copy(part, copy))
        for table in (*own, *replaceable)
        for part in table.parts(output.folder)
    )


def document_path(folder: Path) -> Path:
    """Where a stage writes the one file that it has for people to read."""
    return folder / "document"


def publish_document(output: Output, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copy2(document_path(output.folder), temporary)


def has_document(output: Output, target: Path) -> bool:
    return target.exists() and filecmp.cmp(document_path(output.folder), target)


def log_stage(data: DataDir, output: Output, started: datetime.datetime, seconds: float, unit: str) -> None:
    row = Execution(
        stage=output.recipe.stage,
        fingerprint=output.recipe.fingerprint,
        started=started,
        seconds=seconds,
        computed=output.computed,
        reused=output.reused,
        rejected=output.rejected,
        unit=unit,
        details=json.dumps(dataclasses.asdict(output.details) | output.figures),
    )
    STAGES.write(data.tables, [row], part_name(f"{started:%Y%m%dT%H%M%S%f}", row.stage))
