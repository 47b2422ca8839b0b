"""Making finished outputs visible under tables/, each in one step, so that a reader never sees half of one."""

import datetime
import filecmp
import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from warehouse.atomic import link, locked, read_document, replacing, write_document
from warehouse.layout import DataDir
from warehouse.stages.manifest import Output
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import BUILD_TABLES, STAGES, Execution
from warehouse.tables.table import Table


def publish_build(data: DataDir, build: Output) -> None:
    """Every build table is a link through `current`, so moving that one link changes them all at once."""
    with locked(data.stages / ".current.lock", "publishing its build"):  # or a third could be displaced with no note
        if data.current.exists() and data.current.resolve() != build.folder:
            write_document(_displacement(data.current.resolve()), {"at": time.time_ns()})
        link(data.current, build.folder)
    for table in BUILD_TABLES:
        link(data.tables / table.name, data.current / table.name)


def _displacement(build: Path) -> Path:
    return build.with_suffix(".displaced")


def was_current(data: DataDir, build: Output, since: int) -> bool:
    """A build that a rival displaces meanwhile goes on, since its later stages read its own folder."""
    note = _displacement(build.folder)
    return _is_current(data, build) or (note.exists() and read_document(note)["at"] > since)


def _is_current(data: DataDir, build: Output) -> bool:
    return all((data.tables / table.name).resolve() == build.folder / table.name for table in BUILD_TABLES)


def _parts(data: DataDir, output: Output, tables: tuple[Table[Any], ...]) -> Iterator[tuple[Path, Path]]:
    for table in tables:
        for part in table.parts(output.folder):
            yield part, data.tables / table.name / part.name


def publish_parts(data: DataDir, output: Output, *tables: Table[Any]) -> None:
    for part, published in _parts(data, output, tables):
        _copy(part, published)


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copy2(source, temporary)


def document_path(folder: Path) -> Path:
    """Where a stage writes the one file that it has for people to read."""
    return folder / "document"


def publish_document(output: Output, target: Path) -> None:
    _copy(document_path(output.folder), target)


def has_document(output: Output, target: Path) -> bool:
    return target.exists() and filecmp.cmp(document_path(output.folder), target)


def has_parts(data: DataDir, output: Output, *tables: Table[Any], exactly: bool = True) -> bool:
    """Whether an output's parts are published; if not `exactly`, a later stage may have filled in columns."""
    return all(
        published.exists() and (not exactly or filecmp.cmp(part, published))
        for part, published in _parts(data, output, tables)
    )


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
        details=json.dumps(output.details),
    )
    STAGES.write(data.tables, [row], part_name(f"{started:%Y%m%dT%H%M%S%f}", row.stage))
