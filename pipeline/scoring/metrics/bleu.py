"""BLEU-1 to BLEU-4 of the whole corpus, which is not the mean of its captions' BLEU."""

from collections.abc import Iterable

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer, cook_refs, cook_test

from pipeline.scoring.metrics.base import Corpus, Tally

_ORDERS = 4


def measure(corpus: Corpus) -> Tally:
    return of_pairs(corpus.prepared())


def of_pairs(prepared: Iterable[tuple[str, str]]) -> Tally:
    cooked = (cook_test(caption, cook_refs([reference]), eff="closest") for caption, reference in prepared)
    counts = np.array([[one["testlen"], one["reflen"], *one["guess"], *one["correct"]] for one in cooked])
    return Tally(counts, _scores, {"bleu4": (100 * _scores(counts)["bleu4"]).tolist()})


def _scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    # The scorer computes a BLEU for each entry, so we give it one entry for each row of summed counts.
    scorer = BleuScorer(n=_ORDERS)
    scorer.ctest = [
        {"testlen": length, "reflen": [reference_length], "guess": grams[:_ORDERS], "correct": grams[_ORDERS:]}
        for length, reference_length, *grams in sums.tolist()
    ]
    _, by_order = scorer.compute_score(option="closest")
    return {f"bleu{order}": np.array(values) for order, values in enumerate(by_order, start=1)}
