"""Making finished outputs visible under tables/ and reports/. A reader never sees half of one."""

import dataclasses
import datetime
import filecmp
import json
import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from warehouse.atomic import copy_file, hidden_name, locked
from warehouse.catalog import BUILDS, RUNS, Catalog, Publication, source_key
from warehouse.formats import MARKER, DamagedFile
from warehouse.layout import DataDir
from warehouse.links import relink
from warehouse.stages.manifest import Build, Output
from warehouse.tables import schemas
from warehouse.tables.builds import Changes, changes_between, write_builds
from warehouse.tables.history import is_repeated, with_traces
from warehouse.tables.parts import part_keys, part_name, series_of
from warehouse.tables.records import ARTICLES
from warehouse.tables.retired import retire
from warehouse.tables.schemas import BUILD_TABLES, CAPTIONS, SAMPLES, SCORES, STAGES, TABLES, Execution
from warehouse.tables.table import Table, is_copy
from warehouse.trained.names import is_trained_on

log = logging.getLogger(__name__)
_TABLES_UPGRADED = ".tables-upgraded"


def _changes(data: DataDir, catalog: Catalog, build: Output[Build], source: str) -> Changes | None:
    own = [each for each in catalog.builds if each.source == source] or catalog.builds
    if not own or own[-1].build == build.details.build:
        return None
    counts: Changes = dict.fromkeys(("added", "changed", "lost", "newly_rejected"))
    if SAMPLES.parts(folder := data.stages / BUILDS / own[-1].folder):
        with suppress(DamagedFile):  # this build may be how that one is mended
            counts = changes_between(folder, build.folder)
    return {"previous": own[-1].build, **counts}


def publish_build(data: DataDir, build: Output[Build], ingested: Output, *, is_archive: bool, began: int) -> None:
    """Make it current. The runs that have learned from just its captions become the newest, as after a rollback."""
    with Catalog.changing(data) as catalog:
        changes = _changes(data, catalog, build, source := source_key(ingested))
        for table, output in ((ARTICLES, ingested), *((table, build) for table in BUILD_TABLES)):
            for part in table.parts(output.folder):
                table.copy(part, table.path(data.tables, part.stem))
        catalog.current = build.folder.name
        catalog.builds.append(
            Publication(build.folder.name, build.details.build, source, is_archive, began, time.time_ns())
        )
        write_builds(data, catalog, changes)
        own = {run.folder.name for run in data.outputs(RUNS) if is_archive and is_trained_on(run, build)}
        for name, folder in list(catalog.runs.items()):
            if folder in own:
                catalog.use(name, folder)
    relink(data, catalog)


def list_build(data: DataDir) -> None:
    """Give a build that does not become current its row of `builds`."""
    with Catalog.changing(data) as catalog:
        write_builds(data, catalog)


def was_current(data: DataDir, build: Output, ingested: Output, since: int, *, is_archive: bool) -> bool:
    """Whether it is current, or was until another build replaced it meanwhile. Its later stages then go on."""
    catalog = Catalog.read(data)
    if catalog.current != build.folder.name:
        return catalog.replaced_at(build.folder.name) > since
    last = catalog.builds[-1]  # it must be listed under this source, or a later loss would go unnoticed
    is_known = last.at > since or (last.source == source_key(ingested) and last.is_archive >= is_archive)
    is_listed = (last.build, True) in schemas.BUILDS.values(data.tables, "build", "current")
    return is_known and is_listed and has_parts(data, build, BUILD_TABLES) and has_parts(data, ingested, [ARTICLES])


def upgrade_layout(data: DataDir) -> None:
    """Write the catalog, and turn the first release's links under tables/ into folders."""
    if data.catalog.exists() and not any((data.tables / table.name).is_symlink() for table in BUILD_TABLES):
        return
    with Catalog.changing(data) as catalog:
        for table in BUILD_TABLES:
            if (path := data.tables / table.name).is_symlink() or path.is_file():
                (folder := hidden_name(path)).mkdir()
                for part in table.parts(data.stages / BUILDS / catalog.current) if catalog.current else ():
                    copy_file(part, folder / part.name)
                path.unlink()
                folder.rename(path)


def upgrade_tables(data: DataDir) -> None:
    """Give every published part today's columns. Plain dask takes a table's columns from its first part alone."""
    upgrade_layout(data)
    marker = data.stages / _TABLES_UPGRADED
    wanted = {name: [table.format.version, len(table.columns)] for name, table in TABLES.items()}
    with suppress(FileNotFoundError, DamagedFile):
        if MARKER.read(marker) == wanted:
            return
    with locked(data.stages / ".tables.lock", "upgrading the tables"):
        for table in TABLES.values():
            table.upgrade(data.tables)
        MARKER.write(marker, wanted)


def _is_final(data: DataDir, catalog: Catalog, copy: Path) -> bool:
    """A named run's rows stay as they are once they have been scored."""
    return catalog.is_pinned(copy) and copy.exists() and SCORES.path(data.tables, copy.stem).exists()


def publish_parts(data: DataDir, output: Output, tables: Iterable[Table[Any]], since: int = 0) -> None:
    """A part takes the place of one that it repeats, of the build that the invocation begun at `since` has replaced."""
    catalog = Catalog.read(data)
    for table in tables:
        for part in table.parts(output.folder):
            if not _is_final(data, catalog, copy := table.path(data.tables, part.stem)):
                table.copy(part, copy)
            elif table is SCORES and not is_copy(part, copy):
                log.warning("%s has a name, so its rows stay as they are. The new ones are in %s", copy.stem, part)
            if table in (CAPTIONS, SCORES) and len(catalog.builds) > 1 and catalog.builds[-1].at > since:
                before, now = (each.build for each in catalog.builds[-2:])
                run, *rest = series_of(part)
                former = copy.with_stem("--".join([run, before, *rest]))
                replaces = part_keys(part)["build"] == now != before and not catalog.is_pinned(former)
                with suppress(FileNotFoundError):  # there is none, or another worker has taken it
                    if replaces and is_repeated(table, former, copy):
                        retire(data, with_traces(data, [former]), time.time_ns())


def has_parts(
    data: DataDir, output: Output, own: Sequence[Table[Any]], replaceable: Sequence[Table[Any]] = (), since: int = -1
) -> bool:
    """Whether each of an output's parts is published. In a `replaceable` table, any part of the same name will do."""

    def is_published(table: Table[Any], part: Path) -> bool:
        copy = table.path(data.tables, part.stem)
        if copy.exists() and (table in replaceable or is_copy(part, copy)):
            return True
        catalog = Catalog.read(data)  # a build that ran beside this one may have taken the part's place
        return _is_final(data, catalog, copy) or catalog.replaced_at(part_keys(part).get("build", "")) > since >= 0

    return all(is_published(table, part) for table in (*own, *replaceable) for part in table.parts(output.folder))


def document_path(folder: Path) -> Path:
    """Where a stage writes the one file that it has for people to read."""
    return folder / "document"


def publish_document(output: Output, target: Path) -> None:
    copy_file(document_path(output.folder), target)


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
