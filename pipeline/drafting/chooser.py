"""Which candidate to choose and how sure to be, learned from drafts for captions that the decoder had not seen."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from warehouse.trained.runs import CHOOSER, RunFolder

Signs = dict[str, float]  # what is known of one candidate, by name; each is about 1 in size
# CIDEr-D is here as in its paper: 0.5 is 50 in the tables.
CLOSE = 0.5  # at which a draft counts as close to the published caption
_WRONG_NAME = 1.0  # what it costs to name someone whom the published caption does not
_COSTS = {"blanks": 0.3, "cut": 0.1}  # of what an editor minds and CIDEr does not
_MERIT = {"agreement": 1.0, "log-probability": 0.2, "wrong name": -_WRONG_NAME} | {
    name: -x for name, x in _COSTS.items()
}
_NAMING = 0.9  # drafts name someone this often for each time that the published captions do
_CONFIDENCE = {"always": -2.0, "agreement": 2.0}
_MERIT_PENALTY, _CONFIDENCE_PENALTY = 10.0, 0.3  # on the squared distance from those weights
MIN_PHOTOS = 10


class Judged(NamedTuple):
    """The candidates for one photo, beside its published caption."""

    signs: list[Signs]
    cider: np.ndarray
    wrong_name: np.ndarray
    published_name: bool


def _weighted(weights: Signs, signs: Sequence[Signs]) -> np.ndarray:
    return np.array([sum(weight * each[name] for name, weight in weights.items()) for each in signs])


def _naming_bonus(merit: Signs, photos: Sequence[Judged]) -> float:
    """What to add for naming a person, so that drafts do it nearly as often as the archive does.

    Left alone, the cost of a wrong name would silence an archive of long captions, where a name adds little CIDEr.
    """
    leads = []  # of each photo's best candidate with a person over its best without
    for photo in photos:
        scores, person = _weighted(merit, photo.signs), np.array([each["person"] > 0 for each in photo.signs])
        leads.append(scores.max(where=person, initial=-np.inf) - scores.max(where=~person, initial=-np.inf))
    share = _NAMING * np.mean([photo.published_name for photo in photos])
    return float(-np.quantile(np.clip(leads, -_WRONG_NAME, _WRONG_NAME), 1 - share))


@dataclass(frozen=True)
class Chooser:
    """Two weightings of the same signs. With nothing to learn from, both go by agreement with the other candidates."""

    merit: Signs = field(default_factory=_MERIT.copy)
    confidence: Signs = field(default_factory=_CONFIDENCE.copy)
    photos: int = 0  # how many it has learned from

    def merits(self, signs: Sequence[Signs]) -> np.ndarray:
        """Each candidate's expected CIDEr-D, less the expected costs."""
        return _weighted(self.merit, signs)

    def confidences(self, signs: Sequence[Signs]) -> np.ndarray:
        """Each candidate's chance of being `CLOSE`."""
        return expit(_weighted(self.confidence, signs))

    @classmethod
    def fit(cls, photos: Sequence[Judged]) -> "Chooser":
        """Ridge regression for the merit, then logistic regression for the confidence. Each photo counts once."""
        if len(photos) < MIN_PHOTOS:
            return cls()
        names = list(photos[0].signs[0])
        signs = np.array([[each[name] for name in names] for photo in photos for each in photo.signs])
        cider, wrong = (np.concatenate(each) for each in zip(*(photo[1:3] for photo in photos), strict=True))
        usual_merit, usual_confidence = (np.array([w.get(name, 0) for name in names]) for w in (_MERIT, _CONFIDENCE))

        shared = signs.T * np.concatenate([np.full(len(photo.cider), 1 / len(photo.cider)) for photo in photos])
        rest = cider - _WRONG_NAME * wrong - signs @ (usual_merit + [_COSTS.get(name, 0) for name in names])
        change = np.linalg.solve(shared @ signs + _MERIT_PENALTY * np.eye(len(names)), shared @ rest)
        merit = dict(zip(names, (usual_merit + change).tolist(), strict=True))
        merit["person"] += _naming_bonus(merit, photos)

        # Confidence matters for the candidates that get chosen, so those count most.
        shares = np.concatenate([softmax(5 * _weighted(merit, photo.signs)) for photo in photos])

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits, away, close = signs @ weights, weights - usual_confidence, cider >= CLOSE
            value = shares @ (np.logaddexp(0, logits) - close * logits) + _CONFIDENCE_PENALTY * away @ away
            return value, (shares * (expit(logits) - close)) @ signs + 2 * _CONFIDENCE_PENALTY * away

        confidence = minimize(loss, usual_confidence, jac=True).x.tolist()
        return cls(merit, dict(zip(names, confidence, strict=True)), len(photos))

    def save(self, run: RunFolder) -> None:
        CHOOSER.write(run.chooser, dataclasses.asdict(self))

    @classmethod
    def load(cls, run: RunFolder) -> "Chooser":
        return cls(**CHOOSER.read(run.chooser))
