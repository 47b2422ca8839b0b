"""The table `builds`. All but its comparisons follows from `stages` and the catalog, so any release's data has it."""

import dataclasses
import datetime
import json
from pathlib import Path

from warehouse.catalog import BUILDS as BUILD_STAGE
from warehouse.catalog import Catalog
from warehouse.layout import DataDir
from warehouse.tables.history import executions
from warehouse.tables.records import REJECTS, SPLITS
from warehouse.tables.schemas import BUILDS, SAMPLES, BuildRow

Changes = dict[str, str | int | None]  # some columns of a `BuildRow`


def changes_between(before: Path, after: Path) -> Changes:
    """From two builds' folders."""

    def contents(folder: Path) -> dict[str, int]:
        rows = SAMPLES.values(folder, "sample_id", "article_key", "photo_key", "caption", "split")
        return {row[0]: hash(row) for row in rows}

    had, has = contents(before), contents(after)
    lost = had.keys() - has.keys()
    return {
        "added": len(has.keys() - had.keys()),
        "changed": sum(had.get(name, content) != content for name, content in has.items()),
        "lost": len(lost),
        "newly_rejected": len(lost.intersection(name for (name,) in REJECTS.values(after, "sample_id"))),
    }


def build_rows(data: DataDir, catalog: Catalog) -> list[BuildRow]:
    """The oldest first."""
    rows = {row.build: row for row in BUILDS.read(data.tables)}
    for made in executions(data, BUILD_STAGE):
        if (details := json.loads(made.details))["build"] not in rows:
            rows[details["build"]] = BuildRow(
                build=details["build"],
                created=made.started,
                source=details.get("source"),
                samples=made.computed,
                articles=details["articles"],
                **{split: details["splits"].get(split, 0) for split in SPLITS},
                rejected=made.rejected,
                reasons=json.dumps(details["reasons"]),
            )
    times = {each.build: datetime.datetime.fromtimestamp(each.at / 1e9, datetime.UTC) for each in catalog.builds}
    current = catalog.builds[-1].build if catalog.current and catalog.builds else None
    found = [dataclasses.replace(x, current=name == current, published=times.get(name)) for name, x in rows.items()]
    return sorted(found, key=lambda row: (row.current, row.published or row.created))


def write_builds(data: DataDir, catalog: Catalog, changes: Changes | None = None) -> None:
    """`changes` are those of the current build. Call it while the catalog is locked."""
    rows = build_rows(data, catalog)
    if changes and rows and rows[-1].current:
        rows[-1] = dataclasses.replace(rows[-1], **changes)  # type: ignore[arg-type]
    BUILDS.write(data.tables, rows)
