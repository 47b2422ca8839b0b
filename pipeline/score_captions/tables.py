"""Scores as a table of text."""

from collections.abc import Iterable

from pipeline.support.text_tables import aligned
from warehouse.tables.schemas import Score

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
SHOWN = HEADINGS | {"right_person": "Right person"}  # `HEADINGS` are the paper's own


def score_table(scores: Iterable[Score]) -> str:
    """One line for each run, split and guidance."""
    runs: dict[tuple[str, str, str, int], dict[str, Score]] = {}
    for score in scores:
        runs.setdefault((score.run, score.split, score.guidance, score.samples), {})[score.metric] = score
    if not runs:
        return "Nothing was scored: no captioned photo has a reference."
    rows = [["run", "split", "guidance", "n", *SHOWN.values(), "CIDEr, 95%"]]
    for key, metrics in runs.items():
        values = [f"{metrics[name].value:.1f}" if name in metrics else "-" for name in SHOWN]
        cider = metrics["cider"]
        rows.append([*map(str, key), *values, "-" if cider.low is None else f"{cider.low:.1f} to {cider.high:.1f}"])
    return aligned(rows, left=3)
