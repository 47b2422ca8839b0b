"""Precision and recall of each component's presence in a caption, and the plain means of the five."""

import numpy as np

from pipeline.scoring.metrics.base import Corpus, Tally, share
from warehouse.items.labels import COMPONENTS


def measure(corpus: Corpus) -> Tally:
    generated = np.array([labels.template for labels in corpus.label(corpus.captions)])
    expected = np.array([labels.template for labels in corpus.label(corpus.references)])
    return Tally(np.hstack([generated & expected, generated, expected]), _scores)


def _scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    both, generated, expected = np.hsplit(sums, 3)
    kinds = {"precision": share(both, generated), "recall": share(both, expected)}
    means = {f"component_{kind}": values.mean(axis=1) for kind, values in kinds.items()}
    return means | {
        f"{name}_{kind}": values[:, column] for column, name in enumerate(COMPONENTS) for kind, values in kinds.items()
    }
