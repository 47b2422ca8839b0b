"""How good a candidate is likely to be, learned from drafts for captions that the decoder had not seen."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from warehouse.trained.runs import CHOOSER, RunFolder

Signs = dict[str, float]  # what is known of one candidate, by name; each is about 1 in size
CLOSE = 0.5  # CIDEr-D at which a draft counts as close to the published caption: 50 in the tables
WRONG_NAME = 0.3  # what it costs, in the same unit, to name someone whom the published caption does not
_PENALTY = 3.0
_MIN_PHOTOS = 10
_PRIOR = {"agreement": 1.0, "wrong name": -WRONG_NAME}


class Judged(NamedTuple):
    """The candidates for one photo, beside its published caption."""

    signs: list[Signs]
    cider: np.ndarray
    wrong_name: np.ndarray


@dataclass(frozen=True)
class Chooser:
    """A linear score. With nothing to learn from, it is the candidate's agreement with the others."""

    weights: Signs = field(default_factory=_PRIOR.copy)
    calibration: Sequence[float] = (2.0, -2.0)  # slope and intercept from the score to the confidence's logit
    photos: int = 0  # how many it has learned from

    def scores(self, signs: Sequence[Signs]) -> np.ndarray:
        return np.array([sum(weight * each[name] for name, weight in self.weights.items()) for each in signs])

    def confidences(self, signs: Sequence[Signs]) -> np.ndarray:
        """Each candidate's chance of being `CLOSE`."""
        return expit(self.calibration[0] * self.scores(signs) + self.calibration[1])

    @classmethod
    def fit(cls, photos: Sequence[Judged]) -> "Chooser":
        if len(photos) < _MIN_PHOTOS:
            return cls()
        names = list(photos[0].signs[0])
        prior = np.array([_PRIOR.get(name, 0) for name in names])
        gram, moment = _PENALTY * np.eye(len(names)), np.zeros(len(names))
        for photo in photos:  # ridge regression towards the prior, with each photo counting once
            signs = np.array([[each[name] for name in names] for each in photo.signs])
            rest = photo.cider - WRONG_NAME * photo.wrong_name - signs @ prior
            gram += signs.T @ signs / len(signs)
            moment += signs.T @ rest / len(signs)
        chooser = cls(dict(zip(names, (prior + np.linalg.solve(gram, moment)).tolist(), strict=True)))
        return dataclasses.replace(chooser, calibration=chooser._calibrated(photos), photos=len(photos))

    def _calibrated(self, photos: Sequence[Judged]) -> list[float]:
        """Logistic regression on the candidates that it would choose."""
        scored = [self.scores(photo.signs) for photo in photos]
        best = np.array([scores.max() for scores in scored])
        close = np.array([photo.cider[s.argmax()] >= CLOSE for photo, s in zip(photos, scored, strict=True)])

        def loss(line: np.ndarray) -> float:
            logits = line[0] * best + line[1]
            return float(
                (np.logaddexp(0, logits) - close * logits).sum() + 0.01 * np.square(line - self.calibration).sum()
            )

        return list(minimize(loss, self.calibration, bounds=[(0.1, None), (None, None)]).x)

    def save(self, run: RunFolder) -> None:
        CHOOSER.write(run.chooser, dataclasses.asdict(self))

    @classmethod
    def load(cls, run: RunFolder) -> "Chooser":
        return cls(**CHOOSER.read(run.chooser))
