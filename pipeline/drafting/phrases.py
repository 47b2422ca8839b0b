"""How common each phrase is in the training captions. Drafting weights phrases by their rarity.

How far a caption agrees with the others that the decoder might have written (minimum Bayes risk).

Agreement is CIDEr-D's formula, with phrases weighted by their rarity in the training captions.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from pipeline.metric_protocol import prepare
from warehouse.trained.runs import Phrase

ORDERS = range(1, 5)

_MAX_CAPTIONS = 20_000  # enough to tell common phrases from rare ones


def ngrams(words: list[str], order: int) -> Counter[str]:
    return Counter(" ".join(words[start : start + order]) for start in range(len(words) - order + 1))


def count_phrases(captions: Iterable[str], earlier: Iterable[Phrase] = ()) -> Iterator[Phrase]:
    """The phrases that several captions share, with an `earlier` run's. The empty one gives the number of captions."""
    counts = Counter({phrase.words: phrase.captions for phrase in earlier})
    for caption in islice(captions, _MAX_CAPTIONS):
        words = prepare(caption).split()
        counts.update(["", *(phrase for order in ORDERS for phrase in ngrams(words, order))])
    return (Phrase(words=words, captions=count) for words, count in counts.items() if count > 1)


_LENGTH_SIGMA = 6


class Consensus:
    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._counts = {phrase.words: phrase.captions for phrase in phrases}
        self._captions = self._counts.get("", 1) + 1  # the empty phrase counts all the training captions

    def agreement(self, candidates: Sequence[str], samples: Sequence[str]) -> np.ndarray:
        """[candidates, samples], from 0 to 1."""
        words = [prepare(caption).split() for caption in (*candidates, *samples)]
        total, first = np.zeros((len(candidates), len(samples))), len(candidates)
        for order in ORDERS:
            counted = [ngrams(caption, order) for caption in words]
            columns = {phrase: column for column, phrase in enumerate(dict.fromkeys(p for c in counted for p in c))}
            weights = np.zeros((len(words), len(columns)))
            for row, counts in zip(weights, counted, strict=True):
                for phrase, count in counts.items():
                    row[columns[phrase]] = count * math.log(self._captions / self._counts.get(phrase, 1))
            norms = np.linalg.norm(weights, axis=1).clip(1e-9)
            shared = (np.minimum(weights[:first, None], weights[first:]) * weights[first:]).sum(-1)
            total += shared / norms[:first, None] / norms[first:]
        lengths = np.array([len(caption) for caption in words])
        return total / len(ORDERS) * np.exp(-((lengths[:first, None] - lengths[first:]) ** 2) / (2 * _LENGTH_SIGMA**2))
