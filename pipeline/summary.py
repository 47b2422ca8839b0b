"""What a build prints when it ends."""

from collections import Counter
from collections.abc import Iterable

from warehouse.layout import DataDir
from warehouse.records import NOTICES, SPLITS
from warehouse.schemas import STATISTICS, Score
from warehouse.stages import Output

_HEADINGS = {
    "bleu4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "cider": "CIDEr",
    "entity_precision": "Names P",
    "entity_recall": "Names R",
    "component_precision": "Parts P",
    "component_recall": "Parts R",
}


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"


def build_summary(data: DataDir, build: Output) -> str:
    details = build.details
    splits = ", ".join(f"{details['splits'].get(split, 0):,} {split}" for split in SPLITS)
    knowledge = [f"{row.value:.1f}{row.name}" for row in STATISTICS.read(build.folder) if row.topic == "knowledge"]
    lines = [
        f"The current build is {details['build']}",
        f"samples   {build.computed:,} ({splits}) from {details['articles']:,} articles",
        f"rejects   {_counted(Counter(details['reasons']))}",
        f"notices   {_counted(Counter(notice.kind for notice in NOTICES.read(build.folder)))}",
        *(f"entities  {line}" for line in knowledge[:1]),
        f"tables    {data.tables}",
    ]
    return "\n  ".join(lines)


def score_table(scores: Iterable[Score]) -> str:
    """One line for each run, split and guidance."""
    runs: dict[tuple[str, str, str, int], dict[str, Score]] = {}
    for score in scores:
        runs.setdefault((score.run, score.split, score.guidance, score.samples), {})[score.metric] = score
    if not runs:
        return "Nothing was scored: no captioned photo has a reference."
    rows = [["run", "split", "guidance", "n", *_HEADINGS.values(), "CIDEr, 95%"]]
    for key, metrics in runs.items():
        values = [f"{metrics[name].value:.1f}" if name in metrics else "-" for name in _HEADINGS]
        cider = metrics["cider"]
        rows.append([*map(str, key), *values, "-" if cider.low is None else f"{cider.low:.1f} to {cider.high:.1f}"])
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < 3 else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )
