"""What speaks for each person of an article being in a photo. Shapes: N photos, M people, P passages."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # which loads its parts when they are used: a build with nothing to do needs none

from pipeline.features.passages import SCENES
from pipeline.subjects.people import Person, find_people, titles_at
from warehouse.items.features import ArticleFeatures, PassageFeatures, Quantised
from warehouse.items.labels import ArticleLabels

Clues = dict[str, np.ndarray]  # by name; each broadcasts to [N, M]
SHARPNESS = 100.0  # near the factor that SigLIP gives its cosines
_QUOTED = re.compile(r"\b(?:said|says|told|added|explain(?:ed|s)|asked|according to)\b")
_HE, _SHE = re.compile(r"\b(?:[Hh]e|[Hh]is|him|Mr|\w+[^o]man)\b"), re.compile(r"\b(?:[Ss]he|[Hh]er|Mr?s|\w+woman)\b")


class Shot(NamedTuple):
    """What is known of one photo."""

    position: int | None
    vector: np.ndarray | None  # SigLIP's, of length 1


@dataclass(frozen=True)
class Story:
    text: str
    labels: ArticleLabels
    has_headline: bool
    people: list[Person]
    names: np.ndarray  # [M, width]: the text encoder's vector for the first token of each one's introduction
    passages: PassageFeatures | None = None

    @classmethod
    def read(
        cls,
        text: str,
        labels: ArticleLabels,
        has_headline: bool,
        read: ArticleFeatures,
        passages: PassageFeatures | None,
    ) -> "Story":
        """Someone who is introduced beyond what the encoder has `read` is left out."""
        people = [each for each in find_people(text, labels) if each.introduction[1] <= read.offsets[-1, 1]]
        tokens = 1 + read.offsets[1:-1, 1].searchsorted([each.introduction[0] for each in people], "right")
        return cls(text, labels, has_headline, people, Quantised(read.codes[tokens], read.bounds).vectors, passages)

    @cached_property
    def starts(self) -> list[np.ndarray]:
        """The first character of each person's mentions."""
        return [np.array([start for start, _ in person.mentions]) for person in self.people]

    @cached_property
    def paragraphs(self) -> list[np.ndarray]:
        """Likewise their paragraphs. The headline is -1."""
        breaks = np.array([match.start() for match in re.finditer("\n", self.text)], int)
        return [breaks.searchsorted(starts) - self.has_headline for starts in self.starts]

    @cached_property
    def titles(self) -> list[list[str]]:
        return [
            [title for span in each.mentions for title in titles_at(self.text, span, self.people)]
            for each in self.people
        ]

    @cached_property
    def own_sentences(self) -> list[list[str]]:
        """For each person, the sentences that mention nobody else."""
        spans = self.labels.sentences
        found = [set(np.searchsorted([start for start, _ in spans], each, "right") - 1) for each in self.starts]
        people = Counter(sentence for sentences in found for sentence in sentences)
        return [[self.text[slice(*spans[each])] for each in sentences if people[each] == 1] for sentences in found]

    @cached_property
    def pronouns(self) -> np.ndarray:
        """[M], from -1 (always he) to 1 (always she), by the words that follow a name before anyone else's."""
        everyone, found = np.sort(np.concatenate([*self.starts, [len(self.text)]])), []
        for starts in self.starts:
            ends = np.minimum(everyone[everyone.searchsorted(starts, "right")], starts + 300)
            words = " ".join(self.text[max(0, start - 14) : end] for start, end in zip(starts, ends, strict=True))
            he, she = len(_HE.findall(words)), len(_SHE.findall(words))
            found.append((she - he) / (she + he + 0.5))
        return np.array(found)

    @cached_property
    def prominence(self) -> Clues:
        people, text = self.people, self.text
        counts = np.array([len(person.mentions) for person in people])
        quotes = [sum(bool(_QUOTED.search(text, max(0, a - 14), b + 14)) for a, b in each.mentions) for each in people]
        return {
            "mentions": np.log(counts),
            "share": counts / max(1, counts.sum()),
            "order": np.log1p(np.arange(len(people))),
            "first": np.arange(len(people)) == 0,
            "depth": np.array([starts[0] / len(text) for starts in self.starts]),
            "headline": np.array([lines[0] < 0 for lines in self.paragraphs]),
            "quotes": np.log1p(quotes),
            "titled": np.array([bool(titles) for titles in self.titles]),
            "one word": np.array([len(person.words) == 1 for person in people]),
            "rivals": np.full(len(people), np.log(max(1, len(people)))),
        }


def scene_shares(shots: Sequence[Shot], scenes: np.ndarray) -> dict[str, np.ndarray]:
    """For each group of `SCENES`, how likely each photo is to be of it [N]. All are 0 for a missing photo."""
    shares = np.zeros((len(shots), sum(map(len, SCENES.values()))))
    for row, shot in zip(shares, shots, strict=True):
        if shot.vector is not None:
            row[:] = scipy.special.softmax(SHARPNESS * scenes @ shot.vector)
    groups = np.split(shares, np.cumsum([len(texts) for texts in SCENES.values()])[:-1], 1)
    return {name: group.sum(1) for name, group in zip(SCENES, groups, strict=True)}


def similarities(story: Story, shots: Sequence[Shot], usual: np.ndarray) -> np.ndarray:
    """[N, P]. Taking away the archive's `usual` photo discounts passages that would suit any."""
    assert story.passages is not None
    vectors = np.stack([np.zeros_like(usual) if shot.vector is None else shot.vector - usual for shot in shots])
    found = SHARPNESS * vectors @ story.passages.vectors.T.astype(np.float32)
    return found - found.mean(1, keepdims=True)


def _relative(values: np.ndarray) -> np.ndarray:
    return values - values.max(1, keepdims=True)


def likeness(story: Story, similar: np.ndarray) -> Clues:
    """How like each photo the passages are that mention each person."""
    assert story.passages is not None
    first = story.passages.spans[:, 0]
    own = [similar[:, np.unique(first.searchsorted(starts, "right") - 1)] for starts in story.starts]
    introduced = similar[:, first.searchsorted([person.introduction[0] for person in story.people], "right") - 1]
    best, mean = (np.stack([how(each, 1) for each in own], 1) for how in (np.max, np.mean))
    both = (mean + introduced) / 2
    return {
        "best passage": best,
        "mean passage": mean,
        "introduction": introduced,
        "likeness among people": _relative(both),
        "likeness among photos": both - scipy.special.logsumexp(both, 0) + np.log(len(both)) / 2,
    }


def nearness(story: Story, shots: Sequence[Shot]) -> Clues:
    """How near each inner photo stands to each person's mentions. It is 0 for other photos."""
    inner = np.array([bool(shot.position) for shot in shots])[:, None]
    # In paragraphs: 0.5 is the one just after the photo, and -0.5 the one just before.
    offsets = [lines - np.array([shot.position or 0 for shot in shots])[:, None] + 0.5 for lines in story.paragraphs]
    clues: Clues = {}
    for side, sign in (("after", 1), ("before", -1)):
        gaps = np.stack([np.where(sign * each > 0, abs(each), np.inf).min(1) for each in offsets], 1)
        first = np.stack([sign * each[:, 0] for each in offsets], 1)
        clues |= {
            f"just {side}": np.exp(0.5 - gaps),
            f"soon {side}": np.exp(-gaps / 4),
            f"introduced {side}": np.exp(-abs(first) / 3) * (first > 0),
        }
    gaps = np.stack([abs(each).min(1) for each in offsets], 1)
    clues |= {
        "gap": np.log1p(gaps),
        "nearest": gaps == gaps.min(1, keepdims=True),
        "mentions nearby": np.log1p(np.stack([np.exp(-abs(each) / 4).sum(1) for each in offsets], 1)),
    }
    return {name: inner * values for name, values in clues.items()}
