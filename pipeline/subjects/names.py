"""Compares people's names, and finds them in captions."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.subjects.titles import Title
from warehouse.items.labels import Mention

Span = tuple[int, int]  # a first character, and the one after the last
_WORD = re.compile(r"\w+(?:(?:-|['’](?!s\b))\w+)*")  # "O’Connor" and "Ortiz-Lund", without a possessive
_NOT_OF_NAME = {"Mr", "Ms", "Mrs", "Dr", "Prof", "Rev", "Sen", "Rep", "Gov", "Lt", "Sgt", "Jr", "Sr", "II", "III"}


@dataclass
class Person:
    name: str  # as the story first gives it in full
    mentions: list[Span] = field(default_factory=list)  # in reading order
    introduction: Span = (0, 0)  # the first mention that has the whole name; (0, 0) until one is found
    titles: list[tuple[Title, Span]] = field(default_factory=list)  # each with the sentence that gives it

    @property
    def words(self) -> list[str]:
        return name_words(self.name)


def name_words(name: str) -> list[str]:
    """Return a name's capitalised words, without honorifics, initials and the possessive."""
    return [word for word in _WORD.findall(name) if len(word) > 1 and not word.islower() and word not in _NOT_OF_NAME]


def folded(text: str) -> str:
    """Return a text's words in lower case and without accents, so that two spellings of a name compare equal."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", re.sub("['’]", "", "".join(letters)).casefold()))


def is_same_person(first: Sequence[str], second: Sequence[str]) -> bool:
    """Say whether two names are one person's: Jon Reed and Jonathan Reed, or Ana Ortiz Lund and Ortiz Lund."""
    shorter, longer = sorted((first, second), key=len)
    if list(longer[-len(shorter) :]) == list(shorter):
        return True
    return first[-1] == second[-1] and (first[0].startswith(second[0]) or second[0].startswith(first[0]))


def has_surname(caption: str, name: str) -> bool:
    surname = (name_words(name) or name.split())[-1]
    return bool(re.search(rf"(?<!\w){re.escape(surname)}(?!\w)", caption))


def named_in(caption: str, mentions: Sequence[Mention], people: Sequence[Person]) -> dict[int, Span]:
    """Return the indices of the `people` whom a caption names, in its order, each with where it first does."""
    named: dict[int, Span] = {}
    for index, person in enumerate(people):
        if span := _full_name_in(caption, person):
            named[index] = span
    for mention in mentions:
        words = name_words(mention.text)
        is_taken = any(start < mention.end and mention.start < end for start, end in named.values())
        if mention.label != "PERSON" or not words or is_taken:
            continue
        for index, person in enumerate(people):
            is_either_one_word = len(words) == 1 or len(person.words) == 1
            if words[-1] in person.words and is_either_one_word:
                named.setdefault(index, (mention.start, mention.end))
                break
    return dict(sorted(named.items(), key=lambda pair: pair[1]))


def _full_name_in(caption: str, person: Person) -> Span | None:
    *first_names, surname = person.words
    if not first_names or surname not in caption:
        return None
    # This matches each word that stands a little before the surname, as "Ada" and "M" do in "Ada M. Lund".
    pattern = rf"\b(?=(([\w'’-]+)(?: [^\s,]+){{0,{len(person.name.split())}}}? {re.escape(surname)})\b)"
    for match in re.finditer(pattern, caption):
        word = match[2]
        is_short_form = len(word) > 2 and any(is_same_person([word, surname], [name, surname]) for name in first_names)
        if word == first_names[0] or is_short_form:
            return match.span(1)
    return None
