"""Formats scores as text, for the terminal and the report."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from pipeline.text_tables import aligned
from warehouse.tables.schemas import ExperimentScore, Score

Rows = list[list[str]]  # a heading row, and then the rows under it

PAPER_HEADINGS = {
    "bleu4": "BLEU-4",
    "rouge_l": "ROUGE-L",
    "meteor": "METEOR",
    "cider": "CIDEr",
    "entity_precision": "Entity P",
    "entity_recall": "Entity R",
    "component_precision": "Comp. P",
    "component_recall": "Comp. R",
}
HEADINGS = PAPER_HEADINGS | {"right_person": "Right person", "unsupported_rate": "Unsupported"}


def by_metric(scores: Iterable[Any], *fields: str) -> list[dict[str, Any]]:
    """Group the scores that agree in `fields`, and return each group's scores under the names of their metrics."""
    groups: dict[object, dict[str, Any]] = {}
    for score in scores:
        groups.setdefault(attrgetter(*fields)(score), {})[score.metric] = score
    return list(groups.values())


def interval_text(low: float | None, high: float | None, number_format: str = ".1f") -> str:
    return "-" if low is None else f"{low:{number_format}} to {high:{number_format}}"


def value_with_interval(score: Score | ExperimentScore | None) -> str:
    if score is None:
        return "-"
    if score.low is None:
        return f"{score.value:.1f}"
    return f"{score.value:.1f} ({score.low:.1f}–{score.high:.1f})"


def is_helped(score: Score) -> bool:
    """Return whether the run was given facts, or was trained on articles that it is scored on."""
    return bool(score.with_facts or score.seen_in_training)


def caveats(scores: Sequence[Score]) -> list[str]:
    """Return the reasons why these scores may be higher than the model deserves."""
    seen = max((score.seen_in_training for score in scores), default=0)
    given_facts = max((score.with_facts for score in scores), default=0)
    reasons = []
    if seen:
        reasons.append(f"the run was trained on the articles of {seen:,} of the captions scored")
    if given_facts:
        reasons.append(f"a who, when or where was given to {given_facts:,} of the drafts scored")
    return reasons


def score_table(scores: Sequence[Score]) -> str:
    """Return a table with one line for each run, split and guidance."""
    if not scores:
        return "Nothing was scored: no captioned photo has a reference."
    rows = [["run", "split", "guidance", "n", *HEADINGS.values(), "CIDEr, 95%"]]
    for metrics in by_metric(scores, "run", "build", "split", "guidance"):
        cider = metrics["cider"]
        values = [f"{metrics[name].value:.1f}" if name in metrics else "-" for name in HEADINGS]
        interval = interval_text(cider.low, cider.high)
        rows.append([cider.run, cider.split, cider.guidance, str(cider.samples), *values, interval])
    return aligned(rows, left=3)


def experiment_rows(scores: Iterable[ExperimentScore]) -> Rows:
    """Return a row for each system and each size of its training data."""
    shown = ("cider", "rouge_l", "entity_precision", "entity_recall", "right_person")
    rows = [["System", "Trained on", "Scored on", *(HEADINGS[name] for name in shown)]]
    for metrics in by_metric(scores, "system", "trained_on"):
        cider = metrics["cider"]
        values = [value_with_interval(metrics.get(name)) for name in shown]
        system = f"{cider.system} ({cider.with_facts:,} given facts)" if cider.with_facts else cider.system
        rows.append([system, f"{cider.trained_on:,}", f"{cider.samples:,}", *values])
    return rows
