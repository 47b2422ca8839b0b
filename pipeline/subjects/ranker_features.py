"""Computes what speaks for each of a story's people being in a photo. Shapes: N photos, M people, P passages.

A run stores its weights under the features' names, so a feature whose meaning changes needs a new name.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # It loads its parts when they are used, and a build with nothing to do needs none.

from pipeline.features.passages import SCENES
from pipeline.subjects.people import Story
from warehouse.items.features import ArticleFeatures, PassageFeatures, Quantised

Features = dict[str, np.ndarray]  # by name; each broadcasts to [N, M]
SHARPNESS = 100.0  # near the factor that SigLIP gives its cosines
_QUOTED = re.compile(r"\b(?:said|says|told|added|explain(?:ed|s)|asked|according to)\b")
_HE = re.compile(r"\b(?:[Hh]e|[Hh]is|him|Mr|\w+[^o]man)\b")  # also "spokesman"
_SHE = re.compile(r"\b(?:[Ss]he|[Hh]er|Mr?s|\w+woman)\b")
_NEARBY_CHARACTERS = 14  # beside a name, in which "said" or "Mr." counts
_PRONOUN_CHARACTERS = 300  # from a name on, in which a pronoun counts


class PhotoClues(NamedTuple):
    """What the ranker knows of one photo."""

    position: int | None  # the paragraphs before it; a lead photo has 0, and an unplaced one None
    vector: np.ndarray | None  # SigLIP's, of length 1


@dataclass(frozen=True)
class StoryClues:
    """What the ranker knows of a story."""

    story: Story
    text_features: ArticleFeatures | None = None
    passages: PassageFeatures | None = None

    @cached_property
    def name_vectors(self) -> np.ndarray:
        """Return the text encoder's vector for the first token of each person's introduction, [M, width]."""
        text = self.text_features
        if text is None:
            return np.zeros((len(self.story.people), 1))
        starts = [person.introduction[0] for person in self.story.people]
        tokens = 1 + text.offsets[1:-1, 1].searchsorted(starts, "right")  # Token 0 is `<s>`, and the last is `</s>`.
        return Quantised(text.codes[tokens], text.bounds).vectors

    @cached_property
    def starts(self) -> list[np.ndarray]:
        """Return, for each person, the first character of each mention."""
        return [np.array([start for start, _ in person.mentions]) for person in self.story.people]

    @cached_property
    def paragraphs(self) -> list[np.ndarray]:
        """Return, for each person, the paragraph of each mention. The headline is -1."""
        breaks = np.array([match.start() for match in re.finditer("\n", self.story.text)], int)
        first_line = -1 if self.story.has_headline else 0
        return [first_line + breaks.searchsorted(starts) for starts in self.starts]

    @cached_property
    def pronouns(self) -> np.ndarray:
        """Return [M] values from -1 (always he) to 1 (always she), by the words after a name and before the next."""
        text = self.story.text
        all_starts = np.sort(np.concatenate([*self.starts, [len(text)]]))
        leanings = []
        for starts in self.starts:
            ends = np.minimum(all_starts[all_starts.searchsorted(starts, "right")], starts + _PRONOUN_CHARACTERS)
            spans = zip(np.maximum(0, starts - _NEARBY_CHARACTERS), ends, strict=True)
            words = " ".join(text[start:end] for start, end in spans)
            he, she = len(_HE.findall(words)), len(_SHE.findall(words))
            leanings.append((she - he) / (she + he + 0.5))
        return np.array(leanings)

    @cached_property
    def prominence(self) -> Features:
        """Return how early, how often and in what way the story mentions each person."""
        people, text = self.story.people, self.story.text
        counts = np.array([len(person.mentions) for person in people])
        quotes = []
        for person in people:
            around = ((max(0, start - _NEARBY_CHARACTERS), end + _NEARBY_CHARACTERS) for start, end in person.mentions)
            quotes.append(len([span for span in around if _QUOTED.search(text, *span)]))
        return {
            "mentions": np.log(counts),
            "share": counts / max(1, counts.sum()),
            "order": np.log1p(np.arange(len(people))),
            "first": np.arange(len(people)) == 0,
            "depth": np.array([starts[0] / len(text) for starts in self.starts]),
            "headline": np.array([paragraphs[0] < 0 for paragraphs in self.paragraphs]),
            "quotes": np.log1p(quotes),
            "titled": np.array([bool(person.titles) for person in people]),
            "rivals": np.full(len(people), np.log(max(1, len(people)))),
        }


def scene_shares(photos: Sequence[PhotoClues], scene_vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each group of `SCENES`, each photo's probability of being of it, [N]. It is 0 for a missing photo."""
    shares = np.zeros((len(photos), len(scene_vectors)))
    for row, photo in zip(shares, photos, strict=True):
        if photo.vector is not None:
            row[:] = scipy.special.softmax(SHARPNESS * scene_vectors @ photo.vector)
    group_ends = np.cumsum([len(texts) for texts in SCENES.values()])
    groups = np.split(shares, group_ends[:-1], axis=1)
    return {name: group.sum(1) for name, group in zip(SCENES, groups, strict=True)}


def passage_similarities(passages: PassageFeatures, photos: Sequence[PhotoClues], mean_photo: np.ndarray) -> np.ndarray:
    """Return [N, P]. Subtracting the archive's mean photo discounts passages that would suit any photo."""
    vectors = np.stack([mean_photo if photo.vector is None else photo.vector for photo in photos]) - mean_photo
    similarities = SHARPNESS * vectors @ passages.vectors.T.astype(np.float32)
    return similarities - similarities.mean(1, keepdims=True)


def likeness(clues: StoryClues, passages: PassageFeatures, similarities: np.ndarray) -> Features:
    """Return how like each photo the passages are that mention each person."""

    def passages_at(characters: object) -> np.ndarray:
        return np.searchsorted(passages.spans[:, 0], np.asarray(characters), "right") - 1

    by_person = [similarities[:, np.unique(passages_at(starts))] for starts in clues.starts]
    mean = np.stack([values.mean(1) for values in by_person], 1)
    introduction = similarities[:, passages_at([person.introduction[0] for person in clues.story.people])]
    overall = (mean + introduction) / 2
    return {
        "best passage": np.stack([values.max(1) for values in by_person], 1),
        "mean passage": mean,
        "introduction": introduction,
        "likeness among people": overall - overall.max(1, keepdims=True),
        "likeness among photos": overall - scipy.special.logsumexp(overall, 0) + np.log(len(overall)) / 2,
    }


def nearness(clues: StoryClues, photos: Sequence[PhotoClues]) -> Features:
    """Return how near each photo stands to each person's mentions. It is 0 for a lead photo or an unplaced one."""
    positions = np.array([photo.position or 0 for photo in photos])[:, None]
    # For each person, [N, mentions] in paragraphs: 0.5 is the one just after the photo, and -0.5 the one just before.
    offsets = [paragraphs - positions + 0.5 for paragraphs in clues.paragraphs]
    features: Features = {}
    for side, sign in (("after", 1), ("before", -1)):
        gaps = np.stack([np.where(sign * offset > 0, abs(offset), np.inf).min(1) for offset in offsets], 1)
        to_first = np.stack([sign * offset[:, 0] for offset in offsets], 1)
        features[f"just {side}"] = np.exp(0.5 - gaps)
        features[f"soon {side}"] = np.exp(-gaps / 4)
        features[f"introduced {side}"] = np.where(to_first > 0, np.exp(-abs(to_first) / 3), 0)
    gaps = np.stack([abs(offset).min(1) for offset in offsets], 1)
    features["gap"] = np.log1p(gaps)
    features["nearest"] = gaps == gaps.min(1, keepdims=True)
    features["mentions nearby"] = np.log1p(np.stack([np.exp(-abs(offset) / 4).sum(1) for offset in offsets], 1))
    return {name: np.where(positions > 0, values, 0) for name, values in features.items()}
