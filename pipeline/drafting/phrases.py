"""Measures how far a caption agrees with the others that a decoder might have written (minimum Bayes risk).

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
_LENGTH_SIGMA = 6


def ngrams(words: list[str], order: int) -> Counter[str]:
    return Counter(" ".join(words[start : start + order]) for start in range(len(words) - order + 1))


def count_phrases(captions: Iterable[str], earlier: Iterable[Phrase] = ()) -> Iterator[Phrase]:
    """Yield the phrases that several captions share, with an `earlier` run's. The empty one counts the captions."""
    counts = Counter({phrase.words: phrase.captions for phrase in earlier})
    for caption in islice(captions, _MAX_CAPTIONS):
        words = prepare(caption).split()
        counts[""] += 1
        for order in ORDERS:
            counts.update(ngrams(words, order).keys())
    return (Phrase(words=words, captions=count) for words, count in counts.items() if count > 1)


class Consensus:
    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._counts = {phrase.words: phrase.captions for phrase in phrases}
        self._captions = self._counts.get("", 1) + 1  # The empty phrase counts the training captions.

    def _weights(self, captions: Sequence[list[str]], order: int) -> np.ndarray:
        """Return [captions, phrases]: each phrase's count times its inverse document frequency."""
        counted = [ngrams(words, order) for words in captions]
        phrases = dict.fromkeys(phrase for counts in counted for phrase in counts)
        columns = {phrase: column for column, phrase in enumerate(phrases)}
        weights = np.zeros((len(captions), len(columns)))
        for row, counts in zip(weights, counted, strict=True):
            for phrase, count in counts.items():
                row[columns[phrase]] = count * math.log(self._captions / self._counts.get(phrase, 1))
        return weights

    def agreement(self, candidates: Sequence[str], others: Sequence[str]) -> np.ndarray:
        """Return [candidates, others]: each pair's CIDEr-D divided by 10, which is from 0 to 1."""
        captions = [prepare(caption).split() for caption in (*candidates, *others)]
        split = [len(candidates)]  # Below, `ours` are the candidates and `theirs` the others.
        total = np.zeros((len(candidates), len(others)))
        for order in ORDERS:
            weights = self._weights(captions, order)
            ours, theirs = np.split(weights, split)
            our_norms, their_norms = np.split(np.linalg.norm(weights, axis=1).clip(1e-9), split)
            total += (np.minimum(ours[:, None], theirs) * theirs).sum(-1) / our_norms[:, None] / their_norms
        our_lengths, their_lengths = np.split(np.array([len(words) for words in captions]), split)
        length_penalty = np.exp(-((our_lengths[:, None] - their_lengths) ** 2) / (2 * _LENGTH_SIGMA**2))
        return total / len(ORDERS) * length_penalty
