"""Scores as a table of text."""

from collections.abc import Iterable, Sequence

from pipeline.text_tables import aligned
from warehouse.tables.schemas import ExperimentScore, Score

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


def with_interval(score: Score | ExperimentScore | None) -> str:
    if score is None:
        return "-"
    return f"{score.value:.1f}" + ("" if score.low is None else f" ({score.low:.1f}–{score.high:.1f})")


def caveats(scores: Sequence[Score]) -> list[str]:
    """Why these scores may be higher than the model deserves."""
    seen, helped = (max((getattr(x, name) for x in scores), default=0) for name in ("seen_in_training", "with_facts"))
    found = {
        f"{seen} of the captions scored belong to articles that the run was trained on": seen,
        f"{helped} of the drafts scored were given a who, when or where, and the baselines were not": helped,
    }
    return [text for text, count in found.items() if count]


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
