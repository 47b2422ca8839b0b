"""Bootstrap intervals. Whole articles are resampled, since the scores of an article's captions are correlated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.scoring.metrics.base import Tally

_SEED = 0
_RESAMPLES_AT_ONCE = 50  # limits memory use


class Estimate(NamedTuple):
    """A score and its value in each resample, all multiplied by 100."""

    value: float
    resampled: np.ndarray  # empty if there is only one article, which says nothing about spread

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if not len(self.resampled):
            return None, None
        low, high = np.percentile(self.resampled, [2.5, 97.5])
        return float(low), float(high)


def estimate(tallies: Sequence[Tally], articles: Sequence[str], resamples: int) -> dict[str, Estimate]:
    """Every score of `tallies`. The draws depend only on the set of articles, so two calls are paired."""
    numbers = {article: number for number, article in enumerate(sorted(set(articles)))}
    counts = np.hstack([tally.counts for tally in tallies])
    by_article = np.zeros((len(numbers), counts.shape[1]))
    np.add.at(by_article, [numbers[article] for article in articles], counts)
    sums = np.vstack([by_article.sum(axis=0), *_resampled_sums(by_article, resamples if len(numbers) > 1 else 0)])
    ends = np.cumsum([tally.counts.shape[1] for tally in tallies])
    return {
        name: Estimate(100 * float(values[0]), 100 * values[1:])
        for tally, its_sums in zip(tallies, np.hsplit(sums, ends[:-1]), strict=True)
        for name, values in tally.scores(its_sums).items()
    }


def _resampled_sums(by_article: np.ndarray, resamples: int) -> list[np.ndarray]:
    random, size = np.random.default_rng(_SEED), len(by_article)
    sums = []
    for done in range(0, resamples, _RESAMPLES_AT_ONCE):
        draws = random.integers(size, size=(min(_RESAMPLES_AT_ONCE, resamples - done), size))
        sums.append(np.array([np.bincount(draw, minlength=size) for draw in draws], dtype=float) @ by_article)
    return sums
