"""Ranks what a photo may show: each of its story's people, nobody, or a stranger whom the story does not name.

The ranker is a softmax over weighted features, learned from whom an archive's captions name. Shapes are as in
`ranker_features.py`. A photo has M + 2 options: the index of each of the story's people, `NOBODY` and `STRANGER`.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # It loads its parts when they are used, and a build with nothing to do needs none.

from pipeline.subjects.names import Span
from pipeline.subjects.ranker_features import (
    Features,
    PhotoClues,
    StoryClues,
    likeness,
    nearness,
    passage_similarities,
    scene_shares,
)
from warehouse.trained.runs import RANKER, RunFolder

NOBODY, STRANGER = -2, -1  # as indices, the last two options
_PENALTY = 2.0  # on the squared weights
_UNPEOPLED = 0.95  # a photo shows no one if places, things and graphics have this share of its scene
_NAME_AXES = 24  # principal axes of the names' vectors, each of which gives a feature
# These serve where there is no archive to learn from.
_UNTRAINED_WEIGHTS = {
    "mentions": 0.5,
    "order": -0.3,
    "titled": 0.3,
    "rivals": -0.5,
    "mean passage": 0.3,
    "likeness among people": 0.2,
    "likeness among photos": 0.3,
    "pronouns": 1.5,
    "nobody: always": 0.5,
    "nobody: man": -1.5,
    "nobody: woman": -1.5,
    "nobody: crowd": 1.0,
    "nobody: place": 1.5,
    "nobody: thing": 1.5,
    "nobody: graphic": 1.5,
    "stranger: always": -0.5,
}


class Ranking(NamedTuple):
    """What the ranker makes of one photo."""

    probabilities: np.ndarray  # [M + 2]
    passages: list[Span]  # the most like the photo first
    shows_no_one: bool

    @property
    def people(self) -> list[int]:
        """Return the indices of the story's people, the likeliest first."""
        return list(np.argsort(-self.probabilities[:NOBODY], kind="stable").tolist())

    @property
    def options(self) -> list[int]:
        """Return the people and `NOBODY`, the likeliest first."""
        return sorted([*self.people, NOBODY], key=lambda option: -self.probabilities[option])


class LabelledStory(NamedTuple):
    """A story's photos, each with the options that its published caption names, in the caption's order."""

    clues: StoryClues
    photos: list[PhotoClues]
    answers: list[list[int]]


@dataclass(frozen=True)
class Ranker:
    """Gives each of a photo's options a probability. Its fields' names are the keys of `ranker.json`."""

    clues: list[str]  # the names of its features
    weights: np.ndarray  # [features]
    axes: np.ndarray | None = None  # from `_name_axes`; None if it is untrained
    scenes: np.ndarray | None = None  # the vectors of `SCENE_TEXTS`, if it looks at photos
    usual: np.ndarray | None = None  # the mean vector of the photos that it learned from

    @classmethod
    def untrained(cls, scene_vectors: np.ndarray | None) -> "Ranker":
        mean_photo = None if scene_vectors is None else np.zeros(scene_vectors.shape[1])
        weights = np.array(list(_UNTRAINED_WEIGHTS.values()))
        return cls(list(_UNTRAINED_WEIGHTS), weights, scenes=scene_vectors, usual=mean_photo)

    @property
    def is_calibrated(self) -> bool:
        """Say whether its probabilities were fitted to captions, and so may be taken at their word."""
        return self.axes is not None

    def _compare(self, story: StoryClues, photos: Sequence[PhotoClues]) -> tuple[Features, np.ndarray | None]:
        """Return each photo's scene, and its similarity to each passage."""
        if self.scenes is None or self.usual is None or story.passages is None:
            return {}, None
        return scene_shares(photos, self.scenes), passage_similarities(story.passages, photos, self.usual)

    def _of_people(self, story: StoryClues, photos: Sequence[PhotoClues]) -> Features:
        """Return the features of the story's people. Prominence is repeated for lead and for unplaced photos."""
        features = story.prominence | nearness(story, photos)
        for placing, position in (("lead", 0), ("unplaced", None)):
            is_so_placed = np.array([[photo.position == position] for photo in photos])
            for name, values in story.prominence.items():
                features[f"{name}, {placing}"] = np.where(is_so_placed, values, 0)

        name_leanings = np.zeros(len(story.starts))
        if self.axes is not None:
            mean_name, directions = self.axes[:, 0], self.axes[:, 1:]
            name_leanings, *along_axes = ((story.name_vectors - mean_name) @ directions).T
            features |= {f"name {index}": values for index, values in enumerate(along_axes)}

        scene, similarities = self._compare(story, photos)
        if similarities is not None and story.passages is not None:
            women = (scene["woman"] + scene["women"] - scene["man"] - scene["men"])[:, None]  # from -1 to 1
            features |= likeness(story, story.passages, similarities)
            features["pronouns"] = women * story.pronouns
            features["name's pronoun"] = women * np.tanh(3 * name_leanings)
        return features

    def _of_photos(self, story: StoryClues, photos: Sequence[PhotoClues]) -> Features:
        """Return the features of nobody and of a stranger. Each is [N]."""
        scene, _ = self._compare(story, photos)
        has_vector = np.array([photo.vector is not None for photo in photos])
        features = {
            "always": np.ones(len(photos)),
            "lead": np.array([photo.position == 0 for photo in photos]),
            "inner": np.array([bool(photo.position) for photo in photos]),
            "photos": np.full(len(photos), np.log(len(photos))),
            **scene,
        }
        for name, shares in scene.items():
            features[f"log {name}"] = np.where(has_vector, (np.log(shares + 1e-3) + 3) / 3, 0)  # about 1 in size
        return features

    def _features(self, story: StoryClues, photos: Sequence[PhotoClues]) -> Features:
        """Return every feature as [N, M + 2], with 0 for the options that it is not about."""
        of_photos = self._of_photos(story, photos)
        groups: list[tuple[str, slice | int, Features]] = [
            ("", slice(NOBODY), self._of_people(story, photos) if story.starts else {}),
            ("nobody: ", NOBODY, of_photos),
            ("stranger: ", STRANGER, of_photos),
        ]
        features = {}
        for prefix, options, group in groups:
            for name, values in group.items():
                features[prefix + name] = np.zeros((len(photos), len(story.starts) + 2), np.float32)
                features[prefix + name][:, options] = values
        return features

    def rank(self, story: StoryClues, photos: Sequence[PhotoClues]) -> list[Ranking]:
        scores = _stacked(self._features(story, photos), self.clues) @ self.weights
        probabilities = scipy.special.softmax(scores, axis=1)
        scene, similarities = self._compare(story, photos)
        rankings = []
        for index, photo in enumerate(photos):
            passages, shows_no_one = [], False
            if similarities is not None and story.passages is not None and photo.vector is not None:
                spans = story.passages.spans[np.argsort(-similarities[index])]
                passages = [(start, end) for start, end in spans.tolist()]
                shows_no_one = sum(scene[name][index] for name in ("place", "thing", "graphic")) > _UNPEOPLED
            rankings.append(Ranking(probabilities[index], passages, bool(shows_no_one)))
        return rankings

    @classmethod
    def fit(cls, stories: Sequence[LabelledStory], scene_vectors: np.ndarray | None) -> "Ranker":
        """Learn the weights. Each story counts once as it is and once without positions, as at a desk."""
        ranker = cls(clues=[], weights=np.zeros(0), axes=_name_axes([story.clues for story in stories]))
        vectors = [photo.vector for story in stories for photo in story.photos if photo.vector is not None]
        if vectors:
            ranker = dataclasses.replace(ranker, scenes=scene_vectors, usual=np.mean(vectors, 0))
        features, answers = [], []
        for story in stories:
            for photos in (story.photos, [photo._replace(position=None) for photo in story.photos]):
                features.append(ranker._features(story.clues, photos))
                answers += story.answers
        names = sorted({name for of_story in features for name in of_story})
        photos_options = [photo for of_story in features for photo in _stacked(of_story, names)]
        return dataclasses.replace(ranker, clues=names, weights=_fit_softmax(photos_options, answers))

    def save(self, run: RunFolder) -> None:
        fields = dataclasses.asdict(self)
        RANKER.write(run.ranker, {name: np.asarray(value).tolist() for name, value in fields.items()})

    @classmethod
    def load(cls, run: RunFolder) -> "Ranker":
        fields = RANKER.read(run.ranker)
        names = fields.pop("clues")
        return cls(names, **{name: np.array(value) for name, value in fields.items() if value is not None})


def _stacked(features: Features, names: Sequence[str]) -> np.ndarray:
    """Return [N, M + 2, features]."""
    absent = np.zeros_like(features["nobody: always"])
    return np.stack([features.get(name, absent) for name in names], -1)


def _name_axes(stories: Sequence[StoryClues]) -> np.ndarray:
    """Return [width, 2 + axes]: the mean of the names' vectors, the direction from he to she, and their principal axes.

    That direction is learned from the people whom the stories call he or she, for those whom they do not.
    """
    names = np.concatenate([story.name_vectors for story in stories]).astype(float)
    width = names.shape[1]
    axes = np.zeros((width, 2 + _NAME_AXES))
    if len(names) <= _NAME_AXES:
        return axes
    axes[:, 0] = names.mean(0)
    names -= axes[:, 0]

    leanings = np.concatenate([story.pronouns for story in stories])
    is_clear = abs(leanings) > 0.3
    if is_clear.any():
        clear_names, clear_leanings = names[is_clear], leanings[is_clear]
        # A ridge regression predicts each leaning from its name's vector.
        ridge = np.eye(width) * (np.square(names).sum(1).mean() + 1e-6)
        targets = clear_names.T @ (clear_leanings - clear_leanings.mean())
        axes[:, 1] = np.linalg.solve(clear_names.T @ clear_names + ridge, targets)

    _, singular_values, directions = np.linalg.svd(names, full_matrices=False)
    principal = directions[:_NAME_AXES].T
    scale = 0.3 * len(names) ** 0.5 / (singular_values[:_NAME_AXES].mean() + 1e-6)  # gives them a spread of about 0.3
    axes[:, 2 : 2 + principal.shape[1]] = principal * scale
    return axes


def _fit_softmax(photos: Sequence[np.ndarray], answers: Sequence[list[int]]) -> np.ndarray:
    """Fit weights to each photo's [options, features]. Its answers share the probability; the first counts double."""
    sizes = np.array([len(photo) for photo in photos])
    starts = np.cumsum(sizes) - sizes
    features = np.concatenate(photos)
    targets = np.zeros(len(features))
    for start, size, answer in zip(starts, sizes, answers, strict=True):
        options = np.array([answer[0], *answer]) % size  # This turns NOBODY and STRANGER into the last two rows.
        np.add.at(targets, start + options, 1 / len(options))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = features @ weights
        log_probabilities = scores - np.logaddexp.reduceat(scores, starts).repeat(sizes)
        loss = _PENALTY * weights @ weights - targets @ log_probabilities
        return loss, (np.exp(log_probabilities) - targets) @ features + 2 * _PENALTY * weights

    return scipy.optimize.minimize(loss_and_gradient, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x
