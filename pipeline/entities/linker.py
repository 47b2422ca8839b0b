"""Finding a text's entities and words in the knowledge base."""

import logging
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.runtime.progress import progress
from warehouse.hashing import digest
from warehouse.items.labels import Mention
from warehouse.trained.knowledge_base import LinkedTexts
from warehouse.trained.vectors import Vectors

log = logging.getLogger(__name__)

# spaCy's other types of entity are dates, times and amounts.
NAME_LABELS = frozenset(
    {"PERSON", "NORP", "ORG", "FAC", "GPE", "LOC", "PRODUCT", "EVENT", "WORK_OF_ART", "LAW", "LANGUAGE"}
)
MAX_TEXTS = 500_000  # This is ample for one linear layer, and takes 300 MB at 300 dimensions.
_HELD_OUT_ONE_IN = 10
_LONGEST_ACRONYM = 5
_HONORIFIC = re.compile(r"^(?:(?:Mr|Mrs|Ms|Mx|Miss|Dr|Prof|Rev|Sen|Rep|Gov|Gen|Lt|Col|Capt|Sgt)\.? )+")  # "Rev. Dr. "
_POSSESSIVE = re.compile(r" ?'s?$")  # the end of "Ansel's"
_NAME_SUFFIX = re.compile(r",? (?:Jr|Sr|II|III|IV)\.?$")  # ", Jr."
_INITIAL = re.compile(r" [A-Z]\.(?= )")  # " Q." in "John Q. Doe"
_WORD = re.compile(r"\w+")  # "ferry", as Wikipedia2Vec's tokenizer finds it


def link_mentions(mentions: Sequence[Mention], vectors: Vectors) -> list[int | None]:
    """Return each mention's row of `vectors`, or None if it is unknown."""
    return [_look_up(mention, vectors) for mention in _fullest_mentions(mentions)]


def full_names(mentions: Sequence[Mention]) -> list[str | None]:
    """Return the name of the person that each mention means, such as "Ann Lee" for "Dr. Lee's", or else None."""
    return [_bare(mention.text) if mention.label == "PERSON" else None for mention in _fullest_mentions(mentions)]


def _fullest_mentions(mentions: Sequence[Mention]) -> list[Mention]:
    """Return the mention that each of these stands for.

    A lone surname or first name stands for the nearest earlier full name that has it, or else for the first later one.
    It is tried as a surname first.
    """
    names = [_bare(mention.text) for mention in mentions]
    with_surname = defaultdict(list)  # These give the indices of the mentions that are full names.
    with_first_name = defaultdict(list)
    for index, (mention, name) in enumerate(zip(mentions, names, strict=True)):
        words = _NAME_SUFFIX.sub("", name).split()
        if mention.label == "PERSON" and len(words) > 1 and words[0].istitle() and words[-1][0].isupper():
            with_first_name[words[0]].append(index)
            for surname in {words[-1], " ".join(words[1:])}:
                with_surname[surname].append(index)

    fullest = []
    for index, (mention, name) in enumerate(zip(mentions, names, strict=True)):
        candidates = with_surname.get(name) or with_first_name.get(name)
        # spaCy often takes a lone surname for an organisation. A place, such as "Washington", keeps its own meaning.
        if candidates and mention.label in ("PERSON", "ORG"):
            earlier = [other for other in candidates if other < index]
            mention = mentions[earlier[-1] if earlier else candidates[0]]
        fullest.append(mention)
    return fullest


def _tidy(text: str) -> str:
    return " ".join(text.replace("’", "'").split()).strip('"“”‘,;:—- ')


def _bare(text: str) -> str:
    return _HONORIFIC.sub("", _POSSESSIVE.sub("", _tidy(text)))


def _spellings(mention: Mention) -> list[str]:
    """Return the ways in which Wikipedia might write a name, the most faithful first."""
    bare = _bare(mention.text)
    spellings = [_tidy(mention.text), bare]
    if bare.startswith(("the ", "The ")):
        spellings += ["T" + bare[1:], bare[len("the ") :]]
    if bare.isupper() and (mention.label == "GPE" or len(bare) > _LONGEST_ACRONYM):  # A dateline is in capitals.
        spellings.append(bare.title())
    if mention.label == "PERSON":
        spellings.append(_INITIAL.sub("", bare))
    if mention.label == "NORP":  # This is a nationality or a group, such as "Danes".
        spellings.append(bare.removesuffix("s"))
    return list(dict.fromkeys(spellings))


def _look_up(mention: Mention, vectors: Vectors) -> int | None:
    """Return a mention's row, found by a page's title or else by an anchor, which is the text of links to a page."""
    # Dates and amounts match only titles, since an anchor such as "two" links to some unrelated page.
    if mention.label not in NAME_LABELS:
        return vectors.title(_tidy(mention.text))
    spellings = _spellings(mention)
    for find in (vectors.title, vectors.anchor):
        for spelling in spellings:
            if (row := find(spelling)) is not None:
                return row
    return None


def mean_word_vector(text: str, vectors: Vectors) -> np.ndarray | None:
    """Return the mean vector of a text's known words, or None if it has none."""
    rows = [vectors.word(word.lower()) for word in _WORD.findall(text)]
    known_rows = [row for row in rows if row is not None]
    return vectors.take(known_rows).mean(axis=0) if known_rows else None


class Paragraph(NamedTuple):
    page: str  # The paragraphs of one page are held out together.
    text: str
    entities: set[int]  # Their rows of the vectors.


def paragraphs_of(page: str, text: str, links: Sequence[tuple[int, int | None]]) -> Iterator[Paragraph]:
    """Yield each line of a text with its entities. A link is a mention's first character, and its row or None."""
    for line in re.finditer(r"[^\n]+", text):
        rows = {row for start, row in links if row is not None and line.start() <= start < line.end()}
        yield Paragraph(page, line.group(), rows)


def collect_texts(paragraphs: Iterable[Paragraph], vectors: Vectors) -> LinkedTexts:
    """Return the predictor's examples: up to MAX_TEXTS paragraphs that each have a known word and a known entity."""
    means = bytearray()
    entities = array("i")
    bounds = array("q", [0])
    held_out = bytearray()
    with progress("Reading linked paragraphs", None, "paragraphs") as advance:
        for paragraph in paragraphs:
            mean = mean_word_vector(paragraph.text, vectors) if paragraph.entities else None
            if mean is None:
                continue
            if len(held_out) == MAX_TEXTS:
                log.info("The entity predictor learns from the first %s linked paragraphs.", f"{MAX_TEXTS:,}")
                break
            means += mean.astype(np.float16).tobytes()
            entities.extend(sorted(paragraph.entities))
            bounds.append(len(entities))
            held_out.append(int(digest(paragraph.page), 16) % _HELD_OUT_ONE_IN == 0)
            advance(1)
    return LinkedTexts(
        np.frombuffer(means, np.float16).reshape(-1, vectors.width),
        np.array(entities, np.int32),
        np.array(bounds, np.int64),
        np.frombuffer(held_out, bool),
    )
