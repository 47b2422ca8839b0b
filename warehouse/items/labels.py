"""What spaCy found in a caption or an article, as kept in the item stores."""

import json
from dataclasses import dataclass
from typing import NamedTuple

COMPONENTS = ("who", "when", "where", "misc", "context")
Template = tuple[bool, ...]  # It has one flag for each of COMPONENTS.

# This is Table 1 of the paper. Every other entity type is misc.
_COMPONENT_OF = {
    **dict.fromkeys(("PERSON", "NORP", "ORG"), "who"),
    **dict.fromkeys(("DATE", "TIME"), "when"),
    **dict.fromkeys(("FAC", "GPE", "LOC"), "where"),
}


class Mention(NamedTuple):
    """A named entity at characters `start` to `end` (exclusive) of its text."""

    start: int
    end: int
    label: str  # This is spaCy's entity type, such as PERSON.
    text: str

    @property
    def component(self) -> str:
        return _COMPONENT_OF.get(self.label, "misc")


@dataclass(frozen=True, slots=True)
class CaptionLabels:
    mentions: list[Mention]
    tags: list[str]  # Each word's part of speech. Punctuation is left out.
    entity_words: int  # How many of those words are in a mention.

    @property
    def template(self) -> Template:
        present = {mention.component for mention in self.mentions}
        if "VERB" in self.tags:
            present.add("context")
        return tuple(name in present for name in COMPONENTS)

    def pack(self) -> bytes:
        return json.dumps([self.mentions, self.tags, self.entity_words]).encode()

    @classmethod
    def unpack(cls, item: bytes) -> "CaptionLabels":
        mentions, tags, entity_words = json.loads(item)
        return cls([Mention(*mention) for mention in mentions], tags, entity_words)


@dataclass(frozen=True, slots=True)
class ArticleLabels:
    mentions: list[Mention]  # They are in reading order.
    sentences: list[tuple[int, int]]  # Each one's start and end character. None crosses a line.
    words: int

    def pack(self) -> bytes:
        return json.dumps([self.mentions, self.sentences, self.words]).encode()

    @classmethod
    def unpack(cls, item: bytes) -> "ArticleLabels":
        mentions, sentences, words = json.loads(item)
        return cls([Mention(*mention) for mention in mentions], [(start, end) for start, end in sentences], words)
