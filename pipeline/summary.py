"""What builds and commands print."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from warehouse.layout import DataDir
from warehouse.records import NOTICES, SPLITS
from warehouse.schemas import STATISTICS, Score
from warehouse.stages import Output

if TYPE_CHECKING:
    from pipeline.comparing import Difference
    from pipeline.drafting.draft import Draft

HEADINGS = {
    "bleu4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "cider": "CIDEr",
    "entity_precision": "Entity P",
    "entity_recall": "Entity R",
    "component_precision": "Comp. P",
    "component_recall": "Comp. R",
}


def counted(counts: Counter[str]) -> str:
    return "; ".join(f"{name} ({count:,})" for name, count in counts.most_common()) or "none"


def coverage(build: Output) -> str:
    rows = (row for row in STATISTICS.read(build.folder) if row.name.endswith("knowledge base"))
    return ", ".join(f"{row.value:.1f}% of{row.name[1:]}" for row in rows) or "none"


def build_summary(data: DataDir, build: Output) -> str:
    details = build.details
    splits = ", ".join(f"{details['splits'].get(split, 0):,} {split}" for split in SPLITS)
    lines = [
        f"The current build is {details['build']}",
        f"samples   {build.computed:,} ({splits}) from {details['articles']:,} articles",
        f"rejects   {counted(Counter(details['reasons']))}",
        f"notices   {counted(Counter(notice.kind for notice in NOTICES.read(build.folder)))}",
        f"entities  {coverage(build)}",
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
    rows = [["run", "split", "guidance", "n", *HEADINGS.values(), "CIDEr, 95%"]]
    for key, metrics in runs.items():
        values = [f"{metrics[name].value:.1f}" if name in metrics else "-" for name in HEADINGS]
        cider = metrics["cider"]
        rows.append([*map(str, key), *values, "-" if cider.low is None else f"{cider.low:.1f} to {cider.high:.1f}"])
    return aligned(rows, left=3)


def difference_table(first: str, second: str, differences: Sequence["Difference"]) -> str:
    rows = [["metric", first, second, "difference", "95% interval", "p"]]
    for each in differences:
        test = ["-", "-"] if each.p is None else [f"{each.low:+z.1f} to {each.high:+z.1f}", f"{each.p:.3f}"]
        rows.append([each.metric, f"{each.first:.1f}", f"{each.second:.1f}", f"{each.difference:+z.1f}", *test])
    return f"{aligned(rows, left=1)}\n{differences[0].samples:,} captions of {differences[0].articles:,} articles"


def draft_text(draft: "Draft") -> str:
    """A draft, and what its editor should know of it."""
    lines = [draft.caption, f"has {'+'.join(draft.components) or 'no component'}; confidence {draft.confidence:.2f}"]
    lines += [f"NO {name.upper()}: {why}" for name, why in draft.unmet.items()]
    lines += [f"CHECK: {words!r} is not in the article" for words in draft.untraced]
    return "\n  ".join(lines)


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def aligned(rows: Sequence[Sequence[str]], left: int) -> str:
    """Rows as columns of text, of which the first `left` are flush left."""
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    padded = ([c.ljust(widths[i]) if i < left else c.rjust(widths[i]) for i, c in enumerate(row)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)
