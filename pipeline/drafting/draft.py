"""What the drafter is asked, and what it gives back."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pipeline.drafting.trace import UNTRACED, Traced
from pipeline.subjects.people import Story
from pipeline.writers.brief import Part
from pipeline.writers.cache import SampleFeatures
from warehouse.items.labels import Template
from warehouse.items.photos import People


@dataclass(frozen=True, kw_only=True)
class Witnesses:
    """What people have said of a photo: its editor in the first three fields, and its file in the others."""

    who: str | None = None
    when: str | None = None
    where: str | None = None
    tags: People | None = None
    taken: str | None = None  # a day, as 2024-03-05
    place: str | None = None
    event: str | None = None
    note: str | None = None  # the photographer's description
    keywords: tuple[str, ...] = ()
    file_name: str = ""


class PhotoRequest(NamedTuple):
    features: SampleFeatures
    witnesses: Witnesses = Witnesses()
    template: Template | None = None
    jpeg: bytes | None = None  # if it is still to be described


class StoryRequest(NamedTuple):
    story: Story
    photos: list[PhotoRequest]


@dataclass(frozen=True, kw_only=True)
class Draft:
    caption: str
    components: tuple[str, ...]  # those that it has
    traces: list[Traced]
    supplied: tuple[str, ...] = ()  # the components whose words a witness gave
    parts: tuple[Part, ...] = ()  # their texts, joined, are the caption
    unmet: dict[str, str] = field(default_factory=dict)  # why each component that was asked for is missing
    unsupported: list[str] | None = None  # titles, ages, relations and affiliations; None if they were not sought
    checks: list[str] = field(default_factory=list)  # what its editor should look at, besides `untraced` and `unmet`
    confidence: float | None = None
    alpha: list[float] | None = None  # the weights of the five components that guided it
    unchosen: str | None = None  # what plain search gave, if this was chosen among candidates
    people: list[tuple[str | None, float]] = field(default_factory=list)  # the likeliest in the photo; None is nobody

    @property
    def names(self) -> list[str]:
        return [traced.text for traced in self.traces if traced.label == "PERSON"]

    @property
    def untraced(self) -> list[str]:
        return [traced.text for traced in self.traces if traced.source == UNTRACED]

    @property
    def warnings(self) -> list[str]:
        """Return all that its editor should look at, as every page, sheet and terminal words it."""
        untraced = [f"Not in the article: {words}" for words in self.untraced]
        unmet = [f"No {component}: {why}" for component, why in self.unmet.items()]
        return [*untraced, *unmet, *self.checks]

    def followed_by(self, *parts: Part) -> "Draft":
        caption = self.caption + "".join(part.text for part in parts)
        return dataclasses.replace(self, caption=caption, parts=(*self.parts, *parts))

    def as_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        fields["traces"] = [traced._asdict() for traced in self.traces]
        fields["parts"] = [part._asdict() for part in self.parts]
        return fields | {"untraced": self.untraced}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Draft":
        fields = {name: value for name, value in fields.items() if name != "untraced"}
        fields["traces"] = [Traced(**traced) for traced in fields["traces"]]
        fields["parts"] = tuple(Part(**part) for part in fields["parts"])
        fields["people"] = [tuple(pair) for pair in fields["people"]]
        fields["components"] = tuple(fields["components"])
        fields["supplied"] = tuple(fields["supplied"])
        return cls(**fields)

    def as_text(self) -> str:
        """Return the draft and what its editor should know of it, for a terminal."""
        summary = f"has {'+'.join(self.components) or 'no component'}"
        if self.confidence is not None:
            summary += f"; confidence {self.confidence:.2f}"
        return "\n  ".join([self.caption, summary, *(f"CHECK: {warning}" for warning in self.warnings)])


class Choice(NamedTuple):
    """One of the story's people, as an answer to "Who is this?"."""

    name: str
    probability: float
    sentence: str  # the one that introduces them
    draft: Draft


class PhotoDrafts(NamedTuple):
    drafts: list[Draft]  # for an editor, the best first; the first holds only what a witness supports
    choices: list[Choice]  # the likeliest first
    best_guess: Draft  # for the table `captions`; it may name someone who is only likely
    alt_text: str = ""

    def pack(self) -> bytes:
        choices = [[name, chance, sentence, draft.as_json()] for name, chance, sentence, draft in self.choices]
        drafts = [draft.as_json() for draft in self.drafts]
        return json.dumps([drafts, choices, self.best_guess.as_json(), self.alt_text]).encode()

    @classmethod
    def unpack(cls, item: bytes) -> "PhotoDrafts":
        drafts, choices, best_guess, alt_text = json.loads(item)
        choices = [Choice(name, chance, sentence, Draft.from_json(draft)) for name, chance, sentence, draft in choices]
        return cls([Draft.from_json(draft) for draft in drafts], choices, Draft.from_json(best_guess), alt_text)
