"""What is asked of the drafter, and what it gives back."""

import dataclasses
import json
from dataclasses import dataclass, field
from functools import cached_property

from pipeline.decoder.photo_position import PhotoPosition
from pipeline.generate_captions.facts import Facts
from pipeline.generate_captions.trace import UNTRACED, Traced, contains, trace
from warehouse.items.labels import COMPONENTS, ArticleLabels, CaptionLabels, Template


@dataclass(frozen=True, kw_only=True)
class Draft:
    caption: str
    components: tuple[str, ...]  # those that it has
    traces: list[Traced]
    unmet: dict[str, str] = field(default_factory=dict)  # component asked for -> why it is missing
    confidence: float | None = None
    alpha: list[float] | None = None
    unchosen: str | None = None  # what plain search gave, if this was chosen among candidates

    @property
    def untraced(self) -> list[str]:
        return [traced.text for traced in self.traces if traced.source == UNTRACED]

    def pack(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @classmethod
    def unpack(cls, item: bytes) -> "Draft":
        values = json.loads(item)
        traces = [Traced(*traced) for traced in values["traces"]]
        return cls(**{**values, "traces": traces, "components": tuple(values["components"])})


@dataclass(frozen=True)
class DraftRequest:
    """One photo's article, and what the editor wants of its caption."""

    text: str
    labels: ArticleLabels
    position: PhotoPosition
    template: Template | None = None  # None leaves it to the component head
    facts: Facts = field(default_factory=Facts)

    @cached_property
    def asked(self) -> set[str]:
        flags = self.template or (False,) * len(COMPONENTS)
        return {name for name, wanted in zip(COMPONENTS, flags, strict=True) if wanted} | set(self.facts.supplied())

    @cached_property
    def photo_offset(self) -> int:
        """The character of the text that follows the photo."""
        lines = self.text.split("\n")[: (self.position.paragraphs_before or 0) + self.position.has_headline]
        return sum(len(line) + 1 for line in lines)

    def check(self, caption: str, labels: CaptionLabels) -> Draft:
        """Trace a caption's names, and compare its components with those that were asked for."""
        present = {name for name, found in zip(COMPONENTS, labels.template, strict=True) if found}
        for name, fact in self.facts.supplied().items():  # the editor's word counts, whatever spaCy makes of it
            present = present | {name} if contains(caption, fact) else present - {name}
        offered = {"context", *(mention.component for mention in self.labels.mentions), *self.facts.supplied()}
        return Draft(
            caption=caption,
            components=tuple(name for name in COMPONENTS if name in present),
            traces=trace(caption, labels, self.text, self.labels, self.facts, self.photo_offset),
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
    return "\n  ".join(lines)
