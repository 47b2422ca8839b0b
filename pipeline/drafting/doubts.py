"""Faults that tracing cannot see, since each of the words is in the article."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pipeline.metric_protocol import prepare
from pipeline.subjects.clues import Story
from pipeline.subjects.people import Span, titles_at

BLANK = re.compile(r"\[(?:name|place|date|number)\]")
_SIDE = (
    r"(?:(?:far|top|bottom|front|back|at|(?:second|third|fourth) from(?: the)?) )?(?:left|right|cent(?:er|re)|middle)"
)
_WHERE_STANDING = re.compile(
    rf"\((?:[lrcm]|{_SIDE})\)|\b(?:l|left)(?: to |-to-|-| - )(?:r|right)\b"
    rf"|(?<=, ){_SIDE}(?=[,.]|$)|\bfrom (?:left|right)\b",
    re.IGNORECASE,
)
_DANGLING = re.compile(r"\b(?:a|an|the|of|and|or|but|to|with|from|for|at|by|that|which|who|is|was|their|its)\W*$")
_SMALL_WORDS = {"the", "and", "for", "with", "from", "who", "his", "her", "one", "former"}


def repeats_itself(caption: str, people: Sequence[str]) -> bool:
    """Whether it doubles a word, or repeats a run of three words, two capitalised words or one of its `people`."""
    words = prepare(caption).split()
    triples = [" ".join(triple).lower() for triple in zip(words, words[1:], words[2:], strict=False)]
    titles = [pair for pair in pairwise(words) if all(word[0].isupper() for word in pair)]
    doubled = re.search(r"\b(\w+) \1\b", caption, re.IGNORECASE)
    return bool(doubled) or any(len(set(found)) < len(found) for found in (triples, titles, people))


def is_cut_off(caption: str) -> bool:
    """Whether it stops in the middle of a phrase, a bracket or a quotation."""
    unpaired = any(caption.count(start) != caption.count(end) for start, end in ("()", "“”")) or caption.count('"') % 2
    return bool(unpaired or _DANGLING.search(caption) or not re.match(r"[\w\[(“\"‘'$#]", caption))


def where_standing(caption: str) -> list[str]:
    """Words such as "(L)" and "second from right". Nothing that the decoder reads can support them."""
    return _WHERE_STANDING.findall(caption)


def joined_names(caption: str, story: Story) -> Iterator[str]:
    """One person's first name with another's surname."""
    full = [person.words for person in story.people if len(person.words) > 1]
    first, last = {words[0] for words in full}, {words[-1] for words in full}
    for match in re.finditer(r"\b(?=(([A-Z][\w-]{1,60}) (?:[A-Z]\. )?([A-Z][\w-]{1,60})))", caption):
        name, start, end = match.groups()
        if (
            start in first
            and end in last
            and name not in story.text
            and [start, end] not in ([w[0], w[-1]] for w in full)
        ):
            yield name


def _words(texts: Sequence[str]) -> list[str]:
    words = re.findall(r"\d+|\w{3,}", " ".join(texts).lower())
    return [word[:7] for word in words if word not in _SMALL_WORDS]  # so that a plural matches


def borrowed_titles(caption: str, named: dict[int, Span], story: Story) -> Iterator[tuple[str, str, str]]:
    """(title, to whom the caption gives it, whose it is) for each title, age or affiliation that is another's."""
    people = story.people
    for index, span in named.items():
        own = set(_words([*story.titles[index], *story.own_sentences[index]]))
        for title in titles_at(caption, span, people):
            words = _words([title])
            # A shared town or employer is no fault, so one word counts only if it is the role itself or an age.
            telling = {word for word in words if word.isdigit()} | set(
                words[-1:] if f"{title} " in caption else words[:1]
            )
            for other, titles in zip(people, story.titles, strict=True):
                theirs = set(words) & set(_words(titles)) - own
                if theirs & telling or len(theirs) > 1:
                    yield title, people[index].name, other.name
                    break
