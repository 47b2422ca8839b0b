"""Names, places, dates and numbers that a draft has and its article lacks."""

from collections.abc import Sequence

import numpy as np

from pipeline.scoring.metrics.base import Corpus, Tally
from warehouse.tables.schemas import Caption


def measure(corpus: Corpus) -> Tally | None:
    return of_drafts(corpus.drafts) if corpus.drafts else None


def of_drafts(drafts: Sequence[Caption]) -> Tally:
    return Tally(np.array([(draft.untraced > 0, draft.untraced, 1) for draft in drafts]), _scores)


def _scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    flagged, untraced, drafts = sums.T
    return {"untraced_rate": flagged / drafts, "untraced": untraced / drafts}
