"""What is printed of a build."""

from collections import Counter

from pipeline.support.text_tables import counted
from warehouse.layout import DataDir
from warehouse.stages.details import Build
from warehouse.stages.manifest import Output
from warehouse.tables.records import NOTICES, SPLITS
from warehouse.tables.schemas import STATISTICS


def coverage(build: Output) -> str:
    rows = (row for row in STATISTICS.read(build.folder) if row.name.endswith("knowledge base"))
    return ", ".join(f"{row.value:.1f}% of{row.name[1:]}" for row in rows) or "none"


def build_summary(data: DataDir, build: Output[Build]) -> str:
    details = build.details
    splits = ", ".join(f"{details.splits.get(split, 0):,} {split}" for split in SPLITS)
    lines = [
        f"The current build is {details.build}",
        f"samples   {build.computed:,} ({splits}) from {details.articles:,} articles",
        f"rejects   {counted(Counter(details.reasons))}",
        f"notices   {counted(Counter(notice.kind for notice in NOTICES.read(build.folder)))}",
        f"entities  {coverage(build)}",
        f"tables    {data.tables}",
    ]
    return "\n  ".join(lines)
