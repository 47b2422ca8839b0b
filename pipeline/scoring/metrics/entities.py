"""Named-entity precision and recall, over all mentions of the corpus."""

from collections.abc import Sequence

import numpy as np

from pipeline.scoring.metrics.base import Corpus, Tally, share
from warehouse.items.labels import CaptionLabels

COLUMNS = ("entities", "entities_correct", "reference_entities", "reference_entities_found")


def measure(corpus: Corpus) -> Tally:
    pairs = zip(corpus.label(corpus.captions), corpus.label(corpus.references), strict=True)
    return of_counts([(*_found(ours, theirs), *_found(theirs, ours)) for ours, theirs in pairs])


def of_counts(rows: Sequence[Sequence[int]]) -> Tally:
    """The tally for rows that hold each caption's values of `COLUMNS`."""
    counts = np.array(rows)
    return Tally(counts, _scores, dict(zip(COLUMNS, counts.T.tolist(), strict=True)))


def _found(labels: CaptionLabels, other: CaptionLabels) -> tuple[int, int]:
    """The number of mentions, and of those that `other` has with the same text and type. Repeats count."""
    known = {(mention.text, mention.label) for mention in other.mentions}
    return len(labels.mentions), sum((mention.text, mention.label) in known for mention in labels.mentions)


def _scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    generated, correct, expected, found = sums.T
    return {"entity_precision": share(correct, generated), "entity_recall": share(found, expected)}
