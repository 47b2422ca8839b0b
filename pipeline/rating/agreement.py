"""How far raters agree."""

from collections.abc import Iterable, Sequence

import numpy as np


def agreement(units: Iterable[Sequence[int]], levels: int = 4) -> tuple[float | None, float | None]:
    """Krippendorff's alpha for ordinal answers from 1 to `levels`, and the share of pairs that are equal.

    Each unit is the answers on one caption. A figure is None if no unit has two answers; alpha also if all are equal.
    """
    coincidences = np.zeros((levels, levels))
    for answers in units:
        if len(answers) > 1:
            counts = np.bincount(answers, minlength=levels + 1)[1:]
            coincidences += (np.outer(counts, counts) - np.diag(counts)) / (len(answers) - 1)
    totals = coincidences.sum(0)
    if not totals.any():
        return None, None
    ranks = totals.cumsum() - totals / 2
    distances = np.subtract.outer(ranks, ranks) ** 2
    by_chance = (np.outer(totals, totals) * distances).sum() / (totals.sum() - 1)
    alpha = float(1 - (coincidences * distances).sum() / by_chance) if by_chance else None
    return alpha, float(coincidences.trace() / totals.sum())
