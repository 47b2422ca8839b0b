"""Ranking what a photo may show: each of its article's people, nobody, or someone whom the article does not name.

It is a softmax over weighted clues, learned from whom the archive's captions name. Shapes are as in `clues.py`.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # which loads its parts when they are used: a build with nothing to do needs none

from pipeline.subjects.clues import Clues, Shot, Story, likeness, nearness, scene_shares, similarities
from pipeline.subjects.people import Span
from warehouse.trained.runs import RANKER, RunFolder

NOBODY, STRANGER = -2, -1  # the last two of a photo's M + 2 options
_ROUNDS = 3
_PENALTY = 2.0  # on the squared weights
_UNPEOPLED = 0.95  # a photo shows no one if places, things and graphics have this share of its scene
_NAME_AXES = 24


class Ranking(NamedTuple):
    """Of one photo."""

    story: Story
    chances: np.ndarray  # [M + 2]
    passages: list[Span]  # the most like the photo first
    shows_no_one: bool

    def likeliest(self, count: int) -> list[tuple[str | None, float]]:
        """Names with their chances. None is nobody."""
        names = [*(person.name for person in self.story.people), None]
        return [(names[at], float(self.chances[at])) for at in np.argsort(-self.chances[:STRANGER])[:count]]


class Answered(NamedTuple):
    """An article's photos, each with the options that its caption bears out."""

    story: Story
    shots: list[Shot]
    answers: list[list[int]]


def _name_axes(stories: Sequence[Story]) -> np.ndarray:
    """[width, 2 + axes]: the mean of the names' vectors, the direction from he to she, and their principal axes.

    That direction is learned from the people whom the articles call he or she, for those whom they do not.
    """
    names = np.concatenate([story.names for story in stories]).astype(float)
    axes = np.zeros((names.shape[1], 2 + _NAME_AXES))
    if len(names) > _NAME_AXES:
        axes[:, 0] = names.mean(0)
        names -= axes[:, 0]
        pronouns = np.concatenate([story.pronouns for story in stories])
        told, pronouns = names[abs(pronouns) > 0.3], pronouns[abs(pronouns) > 0.3]
        ridge = np.square(names).sum(1).mean() + 1e-6
        if len(told):
            axes[:, 1] = np.linalg.solve(
                told.T @ told + ridge * np.eye(len(axes)), told.T @ (pronouns - pronouns.mean())
            )
        _, sizes, directions = np.linalg.svd(names, full_matrices=False)
        kept = directions[:_NAME_AXES].T
        axes[:, 2 : 2 + kept.shape[1]] = kept * 0.3 * len(names) ** 0.5 / (sizes[:_NAME_AXES].mean() + 1e-6)
    return axes


def _of_people(
    story: Story, shots: Sequence[Shot], axes: np.ndarray, scene: Clues, similar: np.ndarray | None
) -> Clues:
    pronoun, *components = ((story.names - axes[:, 0]) @ axes[:, 1:]).T
    lead, unplaced = (np.array([[shot.position == each] for shot in shots]) for each in (0, None))
    clues = story.prominence | nearness(story, shots) | {f"name {at}": x for at, x in enumerate(components)}
    for placing, flags in (("lead", lead), ("unplaced", unplaced)):
        clues |= {f"{name}, {placing}": values * flags for name, values in story.prominence.items()}
    if similar is not None:
        women = scene["woman"] + scene["women"] - scene["man"] - scene["men"]
        clues |= likeness(story, similar)
        clues |= {"pronouns": women[:, None] * story.pronouns, "name's pronoun": women[:, None] * np.tanh(3 * pronoun)}
    return clues


def _of_photos(shots: Sequence[Shot], scene: Clues) -> Clues:
    """Each is [N]."""
    seen = np.array([shot.vector is not None for shot in shots])
    return {
        "always": np.ones(len(shots)),
        "lead": np.array([shot.position == 0 for shot in shots]),
        "inner": np.array([bool(shot.position) for shot in shots]),
        "photos": np.full(len(shots), np.log(len(shots))),
        **scene,
        **{f"log {name}": seen * (np.log(shares + 1e-3) + 3) / 3 for name, shares in scene.items()},
    }


def _claimed(chances: np.ndarray) -> np.ndarray:
    """[N, M + 2, 1]: how far the article's other photos have taken each person."""
    others = np.minimum(chances.sum(0) - chances, 1.5)
    others[:, NOBODY:] = 0
    return others[..., None]


@dataclass(frozen=True)
class Ranker:
    clues: list[str]
    weights: np.ndarray  # [rounds, clues + 1]; the last is that of `_claimed` in the round before
    axes: np.ndarray  # from `_name_axes`
    scenes: np.ndarray | None = None  # the vectors of `SCENE_TEXTS`, if it has learned from photos
    usual: np.ndarray | None = None  # the mean of those photos

    def _look(self, story: Story, shots: Sequence[Shot]) -> tuple[Clues, np.ndarray | None]:
        """Each photo's scene, and its similarity to each passage."""
        if self.scenes is None or self.usual is None or story.passages is None:
            return {}, None
        return scene_shares(shots, self.scenes), similarities(story, shots, self.usual)

    def _gather(self, story: Story, shots: Sequence[Shot]) -> Clues:
        """Each is [N, M + 2]."""
        (scene, similar), clues = self._look(story, shots), {}
        parts: list[tuple[str, slice | int, Clues]] = [
            ("", slice(NOBODY), _of_people(story, shots, self.axes, scene, similar) if story.people else {})
        ]
        parts += [
            (f"{who}: ", at, _of_photos(shots, scene)) for who, at in (("nobody", NOBODY), ("stranger", STRANGER))
        ]
        for prefix, options, found in parts:
            for name, values in found.items():
                clues[prefix + name] = np.zeros((len(shots), len(story.people) + 2), np.float32)
                clues[prefix + name][:, options] = values
        return clues

    def _stacked(self, clues: Clues) -> np.ndarray:
        absent = np.zeros_like(clues["nobody: always"])
        return np.stack([clues.get(name, absent) for name in self.clues], -1)

    def rank(self, story: Story, shots: Sequence[Shot]) -> list[Ranking]:
        """An article's photos together: in each round, a person whom another photo has taken counts for less."""
        clues = self._stacked(self._gather(story, shots))
        chances = np.zeros(clues.shape[:2])
        for weights in self.weights:
            chances = scipy.special.softmax(np.concatenate([clues, _claimed(chances)], -1) @ weights, 1)
        (scene, similar), rankings = self._look(story, shots), []
        for photo, shot in enumerate(shots):
            passages, unpeopled = [], False
            if similar is not None and story.passages is not None and shot.vector is not None:
                passages = [(start, end) for start, end in story.passages.spans[np.argsort(-similar[photo])].tolist()]
                unpeopled = bool(sum(scene[name][photo] for name in ("place", "thing", "graphic")) > _UNPEOPLED)
            rankings.append(Ranking(story, chances[photo], passages, unpeopled))
        return rankings

    @classmethod
    def fit(cls, articles: Sequence[Answered], scenes: np.ndarray | None) -> "Ranker":
        """Each article counts once as it is and once with no positions."""
        vectors = [shot.vector for each in articles for shot in each.shots if shot.vector is not None]
        axes = _name_axes([each.story for each in articles])
        blank = cls([], np.zeros(0), axes, *((scenes, np.mean(vectors, 0)) if vectors else ()))
        both = [*articles, *(each._replace(shots=unplaced(each.shots)) for each in articles)]
        gathered = [blank._gather(each.story, each.shots) for each in both]
        blank = dataclasses.replace(blank, clues=sorted({name for clues in gathered for name in clues}))
        stacks = [blank._stacked(clues) for clues in gathered]
        chances, rounds = [np.zeros(stack.shape[:2]) for stack in stacks], []
        for _ in range(_ROUNDS):
            inputs = [np.concatenate([stack, _claimed(each)], -1) for stack, each in zip(stacks, chances, strict=True)]
            photos = [photo for stack in inputs for photo in stack]
            rounds.append(_fit_softmax(photos, [answer for each in both for answer in each.answers]))
            chances = [scipy.special.softmax(stack @ rounds[-1], 1) for stack in inputs]
        return dataclasses.replace(blank, weights=np.array(rounds))

    def save(self, run: RunFolder) -> None:
        values = dataclasses.asdict(self).items()
        RANKER.write(run.ranker, {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in values})

    @classmethod
    def load(cls, run: RunFolder) -> "Ranker":
        values = RANKER.read(run.ranker)
        arrays = {name: np.array(x) for name, x in values.items() if name != "clues" and x is not None}
        return cls(values["clues"], **arrays)


def unplaced(shots: Iterable[Shot]) -> list[Shot]:
    return [shot._replace(position=None) for shot in shots]


def _fit_softmax(photos: Sequence[np.ndarray], answers: Sequence[list[int]]) -> np.ndarray:
    """Weights for each photo's [options, clues]. Its answers share the probability, and the first counts double."""
    sizes = np.array([len(photo) for photo in photos])
    clues, starts = np.concatenate(photos), np.cumsum(sizes) - sizes
    wanted = np.zeros(len(clues))
    for start, size, answer in zip(starts, sizes, answers, strict=True):
        np.add.at(wanted, start + np.array([answer[0], *answer]) % size, 1 / (len(answer) + 1))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = clues @ weights
        log_chances = scores - np.logaddexp.reduceat(scores, starts).repeat(sizes)
        gradient = (np.exp(log_chances) - wanted) @ clues + 2 * _PENALTY * weights
        return _PENALTY * weights @ weights - wanted @ log_chances, gradient

    return scipy.optimize.minimize(loss, np.zeros(clues.shape[1]), jac=True, method="L-BFGS-B").x
