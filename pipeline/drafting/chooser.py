"""Ranks a photo's candidates by merit, and says how sure each is.

A candidate's merit is its expected CIDEr-D, less the expected cost of a wrong name. CIDEr-D is here as in its paper:
a caption scores 10 against itself, and 0.5 is 50 in the tables.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy  # It loads its parts when they are used, and a build with nothing to do needs none.

from pipeline.drafting.checks import Checked
from pipeline.drafting.phrases import Consensus
from pipeline.drafting.trace import UNTRACED
from pipeline.subjects.ranker import NOBODY, STRANGER, Ranking
from pipeline.writers.brief import Brief, Written
from warehouse.trained.runs import CHOOSER, RunFolder

Features = dict[str, float]  # what is known of one candidate, by name; each is about 1 in size
CLOSE = 0.5  # the CIDEr-D at which a draft counts as close to the published caption
MIN_PHOTOS = 10  # to learn from
_WRONG_NAME = 1.0  # what it costs to name someone whom the published caption does not
_NAMING_RATIO = 0.9  # drafts name someone this often for each time that the published captions do
# The weights before any learning. The feature "always" is 1 for every candidate, so its weight is the intercept.
_PRIOR_MERIT = {"agreement": 1.0, "log-probability": 0.2, "wrong name": -_WRONG_NAME}
_PRIOR_CONFIDENCE = {"always": -2.0, "agreement": 2.0}
_MERIT_PENALTY, _CONFIDENCE_PENALTY = 10.0, 0.3  # on the squared distance from those weights
_SHARPNESS = 5  # of the softmax that turns merits into chances of being chosen


class Attempt(NamedTuple):
    """One caption as the writer gave it, unchecked. Several attempts may have the same text."""

    brief: Brief
    written: Written
    is_plain: bool  # whether it is the writer's first answer, such as the greedy one


class Candidate(NamedTuple):
    """An attempt with the result of its check. A photo has one for each distinct text that a model wrote."""

    attempt: Attempt
    checked: Checked

    @property
    def subject(self) -> int:
        """Return the index of the first of the story's people whom it names, or else `STRANGER` or `NOBODY`."""
        if self.checked.named:
            return self.checked.named[0]
        return STRANGER if self.checked.draft.names else NOBODY


def candidate_features(
    candidates: Sequence[Candidate], attempts: Sequence[Attempt], ranking: Ranking, consensus: Consensus
) -> list[Features]:
    """Return each candidate's features. The divisors and offsets only bring them to about 1 in size.

    The other attempts stand in for the published caption: a candidate's expected CIDEr-D is its mean against those of
    each subject, weighted by that subject's probability.
    A run stores its weights under the features' names, so a feature whose meaning changes needs a new name.
    """
    texts = [candidate.attempt.written.text for candidate in candidates]
    agreements = consensus.agreement(texts, [attempt.written.text for attempt in attempts])
    subjects = np.array([attempt.brief.subject.option for attempt in attempts])
    probabilities = np.array([attempt.brief.subject.probability for attempt in attempts])
    features = []
    for candidate, agreement in zip(candidates, agreements, strict=True):
        is_other = np.array([attempt is not candidate.attempt for attempt in attempts])
        counts = Counter(subjects[is_other].tolist())
        # The other attempts for each subject have equal shares, which add up to 1.
        shares = np.where(is_other, [1 / max(1, counts[subject]) for subject in subjects.tolist()], 0)
        expected_cider = 10 * agreement @ (shares * probabilities)
        own_subject_shares = np.where(subjects == candidate.attempt.brief.subject.option, shares, 0)

        draft, named = candidate.checked.draft, candidate.checked.named
        probability = float(ranking.probabilities[candidate.subject])
        values = {
            "always": 1.0,
            "agreement": math.sqrt(expected_cider) / 2,
            "own agreement": math.sqrt(agreement @ own_subject_shares),
            "more people": math.log(max(1, len(named))),
            "log-probability": (candidate.attempt.written.mean_log_prob or 0) + 1,
            "greedy": float(candidate.attempt.is_plain),
            "length": math.log((1 + len(draft.caption.split())) / 12),
            "names": math.log1p(len([traced for traced in draft.traces if traced.source != UNTRACED])),
        }
        if candidate.subject == NOBODY:
            values["chance of nobody"] = probability
        else:
            wrong_name = 1 - float(ranking.probabilities[named].sum())
            values |= {"person": 1.0, "chance of person": probability, "wrong name": wrong_name}
        features.append(values)
    return features


class Judged(NamedTuple):
    """The candidates for one photo, beside its published caption."""

    features: list[Features]
    cider: np.ndarray
    has_wrong_name: np.ndarray
    is_named_in_print: bool  # whether the published caption names anyone


def _weighted(weights: Features, candidates: Sequence[Features]) -> np.ndarray:
    return np.array([sum(weights.get(name, 0) * value for name, value in values.items()) for values in candidates])


def _naming_bonus(weights: Features, photos: Sequence[Judged]) -> float:
    """Return the merit to add for naming a person, so that drafts do it nearly as often as the archive does.

    Without this bonus, the cost of a wrong name makes drafts name nobody when captions are long.
    """
    leads = []  # for each photo, by how much its best candidate with a person beats its best without
    for photo in photos:
        merits = _weighted(weights, photo.features)
        has_person = np.array(["person" in values for values in photo.features])
        leads.append(merits.max(where=has_person, initial=-np.inf) - merits.max(where=~has_person, initial=-np.inf))
    # A draft names a person if its lead plus the bonus is above 0, which should hold for this fraction of the photos.
    naming_rate = _NAMING_RATIO * np.mean([photo.is_named_in_print for photo in photos])
    return float(-np.quantile(np.clip(leads, -_WRONG_NAME, _WRONG_NAME), 1 - naming_rate))


@dataclass(frozen=True)
class Chooser:
    """Two weightings of the same features. Its fields' names are the keys of `chooser.json`."""

    merit: Features = field(default_factory=_PRIOR_MERIT.copy)
    confidence: Features = field(default_factory=_PRIOR_CONFIDENCE.copy)
    photos: int = 0  # how many it has learned from

    def merits(self, candidates: Sequence[Features]) -> np.ndarray:
        return _weighted(self.merit, candidates)

    def confidences(self, candidates: Sequence[Features]) -> np.ndarray:
        """Return each candidate's probability of being `CLOSE`."""
        return scipy.special.expit(_weighted(self.confidence, candidates))

    @classmethod
    def fit(cls, photos: Sequence[Judged]) -> "Chooser":
        """Fit the merit by ridge regression, and then the confidence by logistic regression."""
        if len(photos) < MIN_PHOTOS:
            return cls()
        candidates = [values for photo in photos for values in photo.features]
        names = sorted({"person", *_PRIOR_MERIT, *(name for values in candidates for name in values)})
        features = np.array([[values.get(name, 0) for name in names] for values in candidates])
        cider = np.concatenate([photo.cider for photo in photos])
        costs = np.where(np.concatenate([photo.has_wrong_name for photo in photos]), _WRONG_NAME, 0)

        # Each photo counts once, however many candidates it has.
        weighted = features.T * np.concatenate([np.full(len(photo.cider), 1 / len(photo.cider)) for photo in photos])
        prior_merit = np.array([_PRIOR_MERIT.get(name, 0) for name in names])
        residuals = cider - costs - features @ prior_merit
        change = np.linalg.solve(weighted @ features + _MERIT_PENALTY * np.eye(len(names)), weighted @ residuals)
        merit = dict(zip(names, (prior_merit + change).tolist(), strict=True))
        merit["person"] += _naming_bonus(merit, photos)

        # Confidence matters for the candidates that get chosen, so those count most.
        chances = np.hstack([scipy.special.softmax(_SHARPNESS * _weighted(merit, photo.features)) for photo in photos])
        is_close = (cider >= CLOSE).astype(float)
        prior_confidence = np.array([_PRIOR_CONFIDENCE.get(name, 0) for name in names])

        def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits, distance = features @ weights, weights - prior_confidence
            loss = chances @ (np.logaddexp(0, logits) - is_close * logits) + _CONFIDENCE_PENALTY * distance @ distance
            errors = chances * (scipy.special.expit(logits) - is_close)
            return loss, errors @ features + 2 * _CONFIDENCE_PENALTY * distance

        confidence = scipy.optimize.minimize(loss_and_gradient, prior_confidence, jac=True).x.tolist()
        return cls(merit, dict(zip(names, confidence, strict=True)), len(photos))

    def save(self, run: RunFolder) -> None:
        CHOOSER.write(run.chooser, dataclasses.asdict(self))

    @classmethod
    def load(cls, run: RunFolder) -> "Chooser":
        """Return the run's chooser, or the prior one for a run that does not find subjects."""
        return cls(**CHOOSER.read(run.chooser)) if run.chooser.exists() else cls()
