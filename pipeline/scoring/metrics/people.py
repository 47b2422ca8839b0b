"""Whether a caption names the right person, and names one only when the published caption does."""

import numpy as np

from pipeline.scoring.metrics.base import Corpus, Tally, share
from pipeline.subjects.people import has_surname
from warehouse.items.labels import CaptionLabels


def _first_person(labels: CaptionLabels) -> str | None:
    return next((mention.text for mention in labels.mentions if mention.label == "PERSON"), None)


def measure(corpus: Corpus) -> Tally:
    ours, theirs = (map(_first_person, corpus.label(texts)) for texts in (corpus.captions, corpus.references))
    counts = [
        (bool(name and has_surname(reference, name)), bool(name), bool(published), bool(name and not published), 1)
        for name, published, reference in zip(ours, theirs, corpus.references, strict=True)
    ]
    return Tally(np.array(counts), _scores)


def _scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    right, naming, published, needless, captions = sums.T
    return {
        "right_person": share(right, naming),
        "names_person": naming / captions,
        "reference_names_person": published / captions,
        "needless_person": share(needless, captions - published),
    }
