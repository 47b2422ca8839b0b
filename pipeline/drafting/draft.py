"""What is asked of the drafter, and what it gives back."""

import dataclasses
import datetime
import json
import re
from dataclasses import dataclass, field
from functools import cached_property

from pipeline.drafting.dates import days_in, spans_of
from pipeline.drafting.facts import Facts
from pipeline.drafting.house_style import HouseStyle
from pipeline.drafting.trace import DATED, SUPPLIED, UNTRACED, Traced, contains, trace
from pipeline.subjects.ranker import Ranking
from pipeline.writers.photo_position import PhotoPosition
from warehouse.items.labels import COMPONENTS, ArticleLabels, CaptionLabels, Template
from warehouse.items.photos import People


@dataclass(frozen=True, kw_only=True)
class Draft:
    caption: str
    components: tuple[str, ...]  # those that it has
    traces: list[Traced]
    unmet: dict[str, str] = field(default_factory=dict)  # component asked for -> why it is missing
    confidence: float | None = None
    alpha: list[float] | None = None
    unchosen: str | None = None  # what plain search gave, if this was chosen among candidates
    checks: list[str] = field(default_factory=list)  # what its editor should look at, besides `untraced` and `unmet`
    people: list[tuple[str | None, float]] = field(default_factory=list)  # the likeliest in the photo; None is nobody

    @property
    def names(self) -> list[str]:
        return [traced.text for traced in self.traces if traced.label == "PERSON"]

    @property
    def untraced(self) -> list[str]:
        return [traced.text for traced in self.traces if traced.source == UNTRACED]

    def pack(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @classmethod
    def unpack(cls, item: bytes) -> "Draft":
        values = json.loads(item)
        values["traces"] = [Traced(*traced) for traced in values["traces"]]
        values["people"] = [tuple(pair) for pair in values.get("people", ())]
        return cls(**{**values, "components": tuple(values["components"])})


@dataclass(frozen=True)
class DraftRequest:
    """One photo's article, and what the editor wants of its caption."""

    text: str
    labels: ArticleLabels
    position: PhotoPosition
    template: Template | None = None  # None leaves it to the component head
    facts: Facts = field(default_factory=Facts)
    tagged: People | None = None  # if so, `facts.who` lists them
    event: str | None = None
    # Only for a run that finds subjects:
    date: datetime.date | None = None  # the photo's, or else the article's
    ranking: Ranking | None = None
    style: HouseStyle = field(default_factory=HouseStyle)

    @cached_property
    def asked(self) -> set[str]:
        flags = self.template or (False,) * len(COMPONENTS)
        return {name for name, wanted in zip(COMPONENTS, flags, strict=True) if wanted} | set(self.facts.supplied())

    @cached_property
    def photo_offset(self) -> int:
        """The character of the text that follows the photo."""
        lines = self.text.split("\n")[: (self.position.paragraphs_before or 0) + self.position.has_headline]
        return sum(len(line) + 1 for line in lines)

    @cached_property
    def days(self) -> dict[tuple[int, int], datetime.date]:
        return days_in(self.text, self.date)

    def _is_style(self, traced: Traced) -> bool:
        """Whether it has only the house style's words and blanks."""
        words = re.sub(r"\[\w*\]?", "", traced.text)
        return bool(self.style.words) and self.style.opening(words) == words

    def _is_of_event(self, traced: Traced) -> bool:
        return traced.source == UNTRACED and contains(self.event or "", traced.text)

    def check(self, caption: str, labels: CaptionLabels) -> Draft:
        """Trace a caption's names, and compare its components with those that were asked for."""
        present = {name for name, found in zip(COMPONENTS, labels.template, strict=True) if found}
        for name, fact in self.facts.supplied().items():  # the editor's word counts, whatever spaCy makes of it
            present = present | {name} if contains(caption, fact) else present - {name}
        offered = {"context", *(mention.component for mention in self.labels.mentions), *self.facts.supplied()}
        traces = trace(caption, labels, self.text, self.labels, self.facts, self.photo_offset)
        traces = [each for each in traces if each.source != UNTRACED or not self._is_style(each)]
        traces = [each._replace(source=SUPPLIED) if self._is_of_event(each) else each for each in traces]
        for start, end in spans_of([*self.days.values(), *filter(None, [self.date])], caption) if self.ranking else ():
            whole = Traced(caption[start:end], "DATE", start, end, DATED)
            if not contains(self.text, whole.text) and not contains(self.facts.when or "", whole.text):
                apart = (each for each in traces if each.end <= start or end <= each.start)
                traces = sorted([whole, *apart], key=lambda each: each.start)
        return Draft(
            caption=caption,
            components=tuple(name for name in COMPONENTS if name in present),
            traces=traces,
            unmet={
                name: "no draft could work one in" if name in offered else "the article offers none"
                for name in COMPONENTS
                if name in self.asked - present
            },
        )


def draft_text(draft: Draft) -> str:
    """A draft, and what its editor should know of it."""
    lines = [draft.caption, f"has {'+'.join(draft.components) or 'no component'}; confidence {draft.confidence:.2f}"]
    lines += [f"NO {name.upper()}: {why}" for name, why in draft.unmet.items()]
    lines += [f"CHECK: {words!r} is not in the article" for words in draft.untraced]
    lines += [f"CHECK: {check}" for check in draft.checks]
    return "\n  ".join(lines)
