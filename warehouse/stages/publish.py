"""Publishing: copying finished outputs to tables/ and reports/. A reader never sees half of a file."""

import dataclasses
import datetime
import filecmp
import json
import logging
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from warehouse import layout
from warehouse.atomic import copy_file
from warehouse.catalog import Catalog, KeptBuild, Publication
from warehouse.layout import DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.builds import changes_since, write_builds
from warehouse.tables.history import is_repeated, retire, with_traces
from warehouse.tables.records import ARTICLES
from warehouse.tables.schemas import BUILD_TABLES, BUILDS, CAPTIONS, SCORES, STAGES, Execution
from warehouse.tables.table import Table, part_keys, part_name
from warehouse.trained.names import is_trained_on

log = logging.getLogger(__name__)


def build_parts(build: Output[Build], ingested: Output) -> list[tuple[Table[Any], Path]]:
    """Return the parts that are under tables/ while this build is current, each with its table."""
    parts = [(table, part) for table in BUILD_TABLES for part in table.parts(build.folder)]
    return [*parts, *((ARTICLES, part) for part in ARTICLES.parts(ingested.folder))]


def publish_build(
    data: DataDir,
    build: Output[Build],
    ingested: Output,
    entry: KeptBuild,
    previous: KeptBuild | None,
    superseded: Collection[KeptBuild],
) -> None:
    """Make a build current, compare it with its source's `previous` build, and keep it in place of the `superseded`."""
    with Catalog.changing(data) as catalog:
        of_source = [earlier for earlier in catalog.builds if previous and earlier.folder == previous.folder]
        compared = of_source or catalog.builds
        changes = changes_since(data, compared[-1], build) if compared else {}
        for table, part in build_parts(build, ingested):
            table.copy(part, table.path(data.tables, part.stem))
        catalog.current = build.folder.name
        catalog.builds.append(Publication(build.folder.name, build.details.build, time.time_ns()))
        catalog.kept = [earlier for earlier in catalog.kept if earlier not in (entry, *superseded)] + [entry]
        write_builds(data, catalog, changes)

        # After a rollback of the captions, the runs that learned from the good ones become the newest again.
        if not (entry.for_run or entry.subset):
            trained_on_it = {run.folder.name for run in data.outputs(layout.RUNS) if is_trained_on(run, build)}
            for name, folder in list(catalog.runs.items()):
                if folder in trained_on_it:
                    catalog.use(name, folder)


def list_build(data: DataDir) -> None:
    """Give a build that does not become current its row of `builds`."""
    with Catalog.changing(data) as catalog:
        write_builds(data, catalog, {})


def was_current(data: DataDir, build: Output[Build], ingested: Output, entry: KeptBuild, since: int) -> bool:
    """Return whether a build is current and whole, or was until another replaced it after the time `since`."""
    catalog = Catalog.read(data)
    if catalog.current != build.folder.name:
        return catalog.replaced_at(build.folder.name) > since
    # The same records may have come under another path. Unless that is listed, a later loss there would go unnoticed.
    is_listed = entry in catalog.kept or dataclasses.replace(entry, for_run=False) in catalog.kept
    if not is_listed and catalog.builds[-1].at <= since:
        return False
    if (build.details.build, True) not in BUILDS.values(data.tables, "build", "current"):
        return False
    return all(table.is_copy(part, table.path(data.tables, part.stem)) for table, part in build_parts(build, ingested))


def _is_final(data: DataDir, catalog: Catalog, copy: Path) -> bool:
    """Return whether a published part must stay as it is, as a named run's do once they have been scored."""
    return catalog.has_named_rows(copy) and copy.exists() and SCORES.path(data.tables, copy.stem).exists()


def publish_parts(data: DataDir, output: Output, tables: Iterable[Table[Any]], since: int = 0) -> None:
    """Copy an output's parts to tables/. `since` is when this build was asked for."""
    catalog = Catalog.read(data)
    has_replaced_a_build = len(catalog.builds) > 1 and catalog.builds[-1].at > since
    for table in tables:
        for part in table.parts(output.folder):
            copy = table.path(data.tables, part.stem)
            if not _is_final(data, catalog, copy):
                table.copy(part, copy)
            elif table is SCORES and not table.is_copy(part, copy):
                log.warning("%s has a name, so its rows stay as they are. The new ones are in %s", copy.stem, part)
            if has_replaced_a_build and table in (CAPTIONS, SCORES):
                _retire_if_repeated(data, catalog, table, copy)


def _retire_if_repeated(data: DataDir, catalog: Catalog, table: Table[Any], new_part: Path) -> None:
    """Retire the replaced build's part for the same run, split and guidance, if the new part has all its rows."""
    replaced, current = (publication.build for publication in catalog.builds[-2:])
    run, build, *other_keys = new_part.stem.split("--")  # It is named `RUN--BUILD--SPLIT--GUIDANCE`.
    former_part = new_part.with_stem("--".join([run, replaced, *other_keys]))
    if build != current or replaced == current or catalog.has_named_rows(former_part):
        return
    with suppress(FileNotFoundError):  # There is no such part, or another worker has just retired it.
        if is_repeated(table, former_part, new_part):
            retire(data, with_traces(data, [former_part]))


def has_parts(
    data: DataDir, output: Output, own: Sequence[Table[Any]], replaceable: Sequence[Table[Any]], since: int
) -> bool:
    """Return whether each of an output's parts has its copy under tables/, or needs none.

    In a `replaceable` table, any part of the same name will do. No copy is needed if the part's build was replaced
    after the time `since`, or if the published part must stay as it is.
    """

    def is_published(table: Table[Any], part: Path) -> bool:
        copy = table.path(data.tables, part.stem)
        if (table in replaceable and copy.exists()) or table.is_copy(part, copy):
            return True
        catalog = Catalog.read(data)
        was_replaced_meanwhile = catalog.replaced_at(part_keys(part).get("build", "")) > since
        return was_replaced_meanwhile or _is_final(data, catalog, copy)

    return all(is_published(table, part) for table in (*own, *replaceable) for part in table.parts(output.folder))


def document_path(folder: Path) -> Path:
    """Return where a stage writes the one file that it has for people to read."""
    return folder / "document"


def publish_document(output: Output, target: Path) -> None:
    copy_file(document_path(output.folder), target)


def has_document(output: Output, target: Path) -> bool:
    return target.exists() and filecmp.cmp(document_path(output.folder), target)


def log_stage(data: DataDir, output: Output, started: datetime.datetime, seconds: float, unit: str) -> None:
    """Add a stage's execution to the table `stages`."""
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
