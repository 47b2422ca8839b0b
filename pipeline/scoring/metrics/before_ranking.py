"""Scores of the plain search's captions (the column `unchosen`), before candidates were checked and ranked."""

import dataclasses

import numpy as np

from pipeline.scoring.metrics import cider, components
from pipeline.scoring.metrics.base import Corpus, Tally

_REPORTED = ("cider", "component_precision", "component_recall")


def measure(corpus: Corpus) -> Tally | None:
    if all(draft.unchosen is None for draft in corpus.drafts):
        return None
    texts = [draft.caption if draft.unchosen is None else draft.unchosen for draft in corpus.drafts]
    plain = dataclasses.replace(corpus, captions=texts)
    first, second = cider.measure(plain), components.measure(plain)

    def scores(sums: np.ndarray) -> dict[str, np.ndarray]:
        of_first, of_second = np.hsplit(sums, [first.counts.shape[1]])
        values = first.scores(of_first) | second.scores(of_second)
        return {f"{name}_unchosen": values[name] for name in _REPORTED}

    return Tally(np.hstack([first.counts, second.counts]), scores)
