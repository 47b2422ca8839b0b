"""Turns a metric's counts into scores with bootstrap intervals.

Whole articles are resampled, since the scores of one article's captions are correlated.
Shapes: N captions, K counts for each caption, R resamples.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_SEED = 0


@dataclass(frozen=True)
class Tally:
    """A metric's counts for each caption, and the function that turns summed counts into scores.

    With these, a score of the whole corpus can be computed for each resample without reading a text again.
    """

    counts: np.ndarray  # [N, K]
    scores: Callable[[np.ndarray], dict[str, np.ndarray]]  # from sums [R, K] to each named score as fractions [R]
    columns: dict[str, Sequence[Any]] = field(default_factory=dict)  # N values for each column of `captions`


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return `part / whole`, with 0 where `whole` is 0."""
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)


def ratio(name: str, parts: ArrayLike, wholes: ArrayLike) -> Tally:
    """Return the tally of the score sum(parts) / sum(wholes), where each has one number for each caption."""
    return Tally(np.column_stack([parts, wholes]), lambda sums: {name: share(sums[:, 0], sums[:, 1])})


def mean(name: str, values: Sequence[float], *, column: bool = False) -> Tally:
    """Return the tally of a mean over captions. With `column`, the values x 100 also go in the table `captions`."""
    tally = ratio(name, values, np.ones(len(values)))
    if column:
        tally.columns[name] = [100 * float(value) for value in values]
    return tally


def combined(*tallies: Tally) -> Tally:
    """Return one tally that has the scores and the columns of all these."""
    ends = np.cumsum([tally.counts.shape[1] for tally in tallies])

    def scores(sums: np.ndarray) -> dict[str, np.ndarray]:
        by_name = {}
        for tally, its_sums in zip(tallies, np.hsplit(sums, ends[:-1]), strict=True):
            by_name.update(tally.scores(its_sums))
        return by_name

    columns = {name: values for tally in tallies for name, values in tally.columns.items()}
    return Tally(np.hstack([tally.counts for tally in tallies]), scores, columns)


class Estimate(NamedTuple):
    """A score and its value in each resample, all multiplied by 100."""

    value: float
    resampled: np.ndarray  # [R], or empty if there is only one article, which says nothing about the spread

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        """Return the ends of the 95% interval."""
        if not len(self.resampled):
            return None, None
        low, high = np.percentile(self.resampled, [2.5, 97.5])
        return float(low), float(high)

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the paired difference from an estimate that was made on the same articles."""
        return Estimate(self.value - other.value, self.resampled - other.resampled)


def estimate(tallies: Sequence[Tally], article_ids: Sequence[str], resamples: int) -> dict[str, Estimate]:
    """Return every score of `tallies`. The draws depend only on the set of articles, so two calls are paired."""
    tally = combined(*tallies)
    row_of = {article_id: row for row, article_id in enumerate(sorted(set(article_ids)))}
    articles = len(row_of)
    by_article = np.zeros((articles, tally.counts.shape[1]))
    np.add.at(by_article, [row_of[article_id] for article_id in article_ids], tally.counts)

    sums = [by_article.sum(axis=0)]  # the corpus itself comes first, and then each resample
    generator = np.random.default_rng(_SEED)
    for _ in range(resamples if articles > 1 else 0):
        times_drawn = np.bincount(generator.integers(articles, size=articles), minlength=articles)
        sums.append(times_drawn @ by_article)
    scores = tally.scores(np.array(sums))
    return {name: Estimate(100 * float(values[0]), 100 * values[1:]) for name, values in scores.items()}
