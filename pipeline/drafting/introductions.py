"""A person's name with the title that a text gives them, ready to be a sentence's subject."""

import difflib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.drafting.trace import contains, occurrences
from pipeline.subjects.people import find_people, name_words, titles_at
from warehouse.items.labels import ArticleLabels
from warehouse.items.photos import People

# A word counts as a title only if it is one of these, since the word before a name is as often a verb.
_ROLE = re.compile(
    r"\b(?:gov|sen|rep|dr|rev|prof|lt|sgt|capt|col|gen|det|mayor|governor|senator|representative|president|chancellor"
    r"|minister|secretary|commissioner|council(?:man|woman|or|lor)|chair(?:man|woman)?|congress(?:man|woman)|speaker"
    r"|judge|justice|attorney|lawyer|prosecutor|sheriff|chief|officer|detective|sergeant|captain|lieutenant|general"
    r"|director|manager|founder|owner|ceo|executive|coordinator|organi[sz]er|spokes(?:man|woman|person)|leader|member"
    r"|superintendent|principal|teacher|professor|dean|student|researcher|engineer|fellow|[a-z]{3,20}(?:ist|ician)"
    r"|pastor|priest|rabbi|imam|bishop|coach|nurse|doctor|editor|author|writer|chef|farmer|volunteer|resident|master"
    r"|candidate|veteran|assistant)\b",
    re.IGNORECASE,
)
# Without such a word before it, the title would be untrue.
_STANDING = re.compile(
    r"\b(?:former|ex|then|late|retired|acting|interim|deputy|vice|assistant|associate)[ -](?:[A-Z][\w.]{0,20} ){0,3}$"
)
_VAGUE = ("leader", "member", "master", "fellow", "general")  # they say nothing without the words before them
_LONGEST_TITLE, _LONGEST_APPOSITION = 6, 9  # words
_FEW = 2  # people; a longer list has no appositions, and only short titles
_ALIKE = 0.8


class Subject(NamedTuple):
    words: str  # they end in a comma if an apposition does
    plural: bool = False


def introduced(name: str, text: str, labels: ArticleLabels, written: str = "", brief: bool = False) -> str:
    """Such as "Mayor Ada Lund" or "Ada Lund, the harbor master,". The text may have the name `written` otherwise."""
    others = [each for each in labels.mentions if each.label in ("PERSON", "DATE", "TIME")]
    for match in list(occurrences(written or name, text))[:3]:
        start, end = match.span()
        for title in titles_at(text, (start, end), ()):
            if text.endswith(f"{title} ", 0, start):
                first = start - len(title) - 1
                if standing := _STANDING.search(text, max(0, first - 80), first):
                    first = standing.start()
                first = max([first, *(each.end + 1 for each in others if first < each.end < start)])
                words = text[first:start].split()
                words = words[1:] if words[:1] == ["of"] else words
                is_role = words and _ROLE.fullmatch(words[-1].strip(".")) and " ".join(words) not in _VAGUE
                if is_role and len(words) <= (2 if brief else _LONGEST_TITLE):
                    return " ".join([*words, name])
            elif not brief and text.startswith((f", {title},", f", {title}."), end):
                is_plain = not any(end < each.start < end + len(title) + 2 for each in others)
                words = title.split()
                is_whole = len(words) <= _LONGEST_APPOSITION and not re.search(r"\b(?:[A-Z][a-z]{0,2}|and|who)$", title)
                if is_plain and is_whole and _ROLE.search(" ".join(words[:4])):
                    return f"{name}, {title},"
    return name


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKD", " ".join(name_words(name))).encode("ascii", "ignore").decode().lower()


def spellings(names: Sequence[str], text: str, labels: ArticleLabels) -> dict[str, str | None]:
    """How the text writes each name: the same, nearly the same, or not at all."""
    own = {name for name in names if contains(text, name)}
    free = {_plain(each.name): each.name for each in find_people(text, labels) if each.name not in own}
    close = {name: difflib.get_close_matches(_plain(name), free, 1, _ALIKE) for name in names if _plain(name)}
    return {name: name if name in own else next((free[each] for each in close.get(name, ())), None) for name in names}


def doubts_of(people: People, text: str, labels: ArticleLabels) -> Iterator[str]:
    for name, written in spellings(people.names, text, labels).items():
        if written is None:
            yield f"{name} is named in the photo's file, and not in the article"
        elif written != name:
            yield f"The photo's file spells {name!r}, and the article {written!r}"


def subject_of(people: People, text: str, labels: ArticleLabels, *, titled: bool = True) -> Subject:
    """All of them, as the photo spells them."""
    found = spellings(people.names, text, labels) if titled else {}
    brief = len(people.names) > _FEW
    *others, last = (introduced(x, text, labels, found[x] or "", brief) if found.get(x) else x for x in people.names)
    if people.left_to_right and len(others) == 1:
        others = [f"{others[0].rstrip(',')}, left,"]
    words = f"{', '.join(others)} and {last}" if others else last
    words = f"From left, {words}" if people.left_to_right and brief else words
    is_name = words.startswith(people.names[0])
    return Subject(words if is_name else words[0].upper() + words[1:], bool(others))
