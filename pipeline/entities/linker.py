"""From an article's mentions to the entities of the knowledge base."""

import re
from collections.abc import Iterator, Sequence

from warehouse.items.labels import Mention
from warehouse.trained.vectors import Vectors

# spaCy's other types are dates, times and amounts.
NAME_LABELS = frozenset(
    {"PERSON", "NORP", "ORG", "FAC", "GPE", "LOC", "PRODUCT", "EVENT", "WORK_OF_ART", "LAW", "LANGUAGE"}
)
_HONORIFIC = re.compile(r"^(?:(?:Mr|Mrs|Ms|Mx|Miss|Dr|Prof|Rev|Sen|Rep|Gov|Gen|Lt|Col|Capt|Sgt)\.? )+")
_POSSESSIVE = re.compile(r" ?'s?$")
_NAME_SUFFIX = re.compile(r",? (?:Jr|Sr|II|III|IV)\.?$")
_INITIAL = re.compile(r" [A-Z]\.(?= )")
_LONGEST_ACRONYM = 5


def link_mentions(mentions: Sequence[Mention], vectors: Vectors) -> list[int | None]:
    """Each mention's row of `vectors`, or None if it is unknown."""
    names = [_bare(mention.text) for mention in mentions]
    surnames: dict[str, list[int]] = {}  # each maps to the indices of the mentions that have the full name
    first_names: dict[str, list[int]] = {}
    for index, (mention, name) in enumerate(zip(mentions, names, strict=True)):
        words = _NAME_SUFFIX.sub("", name).split()
        if mention.label == "PERSON" and len(words) > 1 and words[0].istitle() and words[-1][0].isupper():
            first_names.setdefault(words[0], []).append(index)
            for surname in {words[-1], " ".join(words[1:])}:
                surnames.setdefault(surname, []).append(index)
    rows = []
    for index, (mention, name) in enumerate(zip(mentions, names, strict=True)):
        # spaCy often takes a lone surname for an organisation. A place keeps its own meaning: "Washington".
        if mention.label in ("PERSON", "ORG") and (full := surnames.get(name) or first_names.get(name)):
            mention = mentions[max((other for other in full if other < index), default=full[0])]
        rows.append(_look_up(mention, vectors))
    return rows


def _tidy(text: str) -> str:
    return " ".join(text.replace("’", "'").split()).strip('"“”‘,;:—- ')


def _bare(text: str) -> str:
    return _HONORIFIC.sub("", _POSSESSIVE.sub("", _tidy(text)))


def _spellings(mention: Mention) -> Iterator[str]:
    """The ways in which Wikipedia might write a name, the most faithful first."""
    bare = _bare(mention.text)
    yield from (_tidy(mention.text), bare)
    if bare.startswith(("the ", "The ")):
        yield from ("T" + bare[1:], bare[4:])
    if bare.isupper() and (mention.label == "GPE" or len(bare) > _LONGEST_ACRONYM):  # a dateline
        yield bare.title()
    if mention.label == "PERSON":
        yield _INITIAL.sub("", bare)
    if mention.label == "NORP":
        yield bare.removesuffix("s")


def _look_up(mention: Mention, vectors: Vectors) -> int | None:
    if mention.label not in NAME_LABELS:  # titles only: anchor text such as "two" links to some unrelated page
        return vectors.title(_tidy(mention.text))
    spellings = list(dict.fromkeys(_spellings(mention)))
    found = (find(spelling) for find in (vectors.title, vectors.anchor) for spelling in spellings)
    return next((row for row in found if row is not None), None)
