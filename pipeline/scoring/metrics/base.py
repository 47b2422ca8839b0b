"""What a metric is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.metric_protocol import prepare
from warehouse.items.labels import CaptionLabels
from warehouse.tables.schemas import Caption

if TYPE_CHECKING:
    from pipeline.scoring.metrics.meteor import MeteorProcess


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """N captions that are scored together, each with its one reference."""

    captions: Sequence[str]
    references: Sequence[str]
    label: Callable[[Sequence[str]], list[CaptionLabels]]
    meteor: "MeteorProcess | None" = None
    drafts: Sequence[Caption] = ()  # the captions' rows, if this pipeline wrote them

    def prepared(self) -> list[tuple[str, str]]:
        return list(zip(map(prepare, self.captions), map(prepare, self.references), strict=True))


@dataclass(frozen=True)
class Tally:
    """A metric's counts for each of N captions, and the function that turns summed counts into scores.

    With these, the bootstrap can compute a corpus-level score for each of R resamples without reading a text again.
    """

    counts: np.ndarray  # [N, K]
    scores: Callable[[np.ndarray], dict[str, np.ndarray]]  # sums [R, K] -> each score as fractions [R]
    columns: dict[str, Sequence[Any]] = field(default_factory=dict)  # values for the captions table, N of each


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, with 0 where `whole` is 0."""
    return np.divide(part, whole, out=np.zeros(part.shape), where=whole > 0)


def mean(name: str, values: Sequence[float], *, column: bool = False) -> Tally:
    """A score that is the mean of a value per caption. With `column`, the values also go in the captions table."""
    columns: dict[str, Sequence[Any]] = {name: [100 * float(value) for value in values]} if column else {}
    return Tally(np.column_stack([values, np.ones(len(values))]), lambda sums: {name: sums[:, 0] / sums[:, 1]}, columns)
