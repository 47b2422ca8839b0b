"""An article's people, each with all their mentions and what the article calls them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from warehouse.items.labels import ArticleLabels, Mention

Span = tuple[int, int]
MAX_PEOPLE = 200
_WORD = re.compile(r"\w+(?:(?:-|['’](?!s\b))\w+)*")
_NOT_OF_NAME = {"Mr", "Ms", "Mrs", "Dr", "Prof", "Rev", "Sen", "Rep", "Gov", "Lt", "Sgt", "Jr", "Sr", "II", "III"}
_SPEAKER = re.compile(r"[,”\"] (?:said|says) ([A-Z][a-z]+ [A-Z][a-z]+)(?=[,.])")  # whom spaCy may take for a firm
_TITLE = re.compile(
    r"(?:(?:[A-Z][a-z]{0,3}\.|[A-Z0-9][\w-]{0,80}|of) ){0,6}(?:[A-Z][a-z]{0,3}\.|[A-Z0-9][\w-]{0,80}) $"
    r"|\b(?!after|under|over|whether)[a-z-]{3,80}(?:er|or|ist|ent|man|ney|ief|ian|ate) $"
)
_OPENER = re.compile(r"^(?:(?:The|Then|But|And|When|If|After|While|In|As|On|For|So|Now|That|With|of)\b ?)+")
_APPOSITION = re.compile(
    r"(?:, (?:aged? )?(\d\d?)(?=[,.]|$))?"
    r"(?:, (?!(?:who|whose|which|and|but|or|had|said|with|in|on|at|to|left|right|[a-z]+(?:ed|[a-rt-z]s))\b)"
    r"([^,.;:()“”\"\n]{3,100})(?!\w))?"
)


@dataclass
class Person:
    name: str  # as the article first gives it in full
    mentions: list[Span] = field(default_factory=list)  # in reading order
    introduction: Span = (0, 0)  # the first mention that has the whole name

    @property
    def words(self) -> list[str]:
        return name_words(self.name)


def name_words(name: str) -> list[str]:
    """Without honorifics, initials and the possessive."""
    return [word for word in _WORD.findall(name) if len(word) > 1 and not word.islower() and word not in _NOT_OF_NAME]


def titles_at(text: str, name: Span, people: Sequence[Person]) -> list[str]:
    """What stands before a name and in apposition after it: a title, an age or an affiliation."""
    before, after = _TITLE.search(text, max(0, name[0] - 80), name[0]), _APPOSITION.match(text, name[1])
    found = (_OPENER.sub("", before.group()) if before else "", *(after.groups("") if after else ()))
    surnames = {person.words[-1] for person in people}  # in a list of people, the next is no title
    return [title.strip() for title in found if title.strip() and surnames.isdisjoint(name_words(title)[:4])]


def _same(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two full names are one person's, as Jon and Jonathan Reed are."""
    return first[-1] == second[-1] and (first[0].startswith(second[0]) or second[0].startswith(first[0]))


def _names(text: str, labels: ArticleLabels) -> Iterator[str]:
    """What spaCy takes for a person at least as often as for anything else. Full names come first."""
    votes = Counter[str]()
    for mention in labels.mentions:
        votes[re.sub(r"['’]s?$", "", mention.text)] += 1 if mention.label == "PERSON" else -1
    tagged = (re.sub(r"['’]s?$", "", mention.text) for mention in labels.mentions if mention.label == "PERSON")
    names = dict.fromkeys([*(name for name in tagged if votes[name] >= 0), *_SPEAKER.findall(text)])
    plausible = (name for name in names if 0 < len(name_words(name)) <= 4 and not re.search(r"[\d\n@/(,]", name))
    return iter(sorted(plausible, key=lambda name: len(name_words(name)) == 1))


def find_people(text: str, labels: ArticleLabels) -> list[Person]:
    """In the order of their first mentions. A lone surname or first name belongs to whoever last had it."""
    people: list[Person] = []
    spellings: dict[str, Person] = {}
    for name in _names(text, labels):
        words = name_words(name)
        known = (each for each in people if (words[0] in each.words if len(words) == 1 else _same(each.words, words)))
        if (person := next(known, None)) is None and len(people) < MAX_PEOPLE:
            people.append(person := Person(name if len(words) > 1 else words[0]))
        if person and len(words) > 1:
            spellings[name] = person
    owners: dict[str, Person] = {}
    for person in reversed(people):
        owners |= {person.words[0]: person, person.words[-1]: person}
    if not people:
        return []

    # A name inside a longer one, as in Reed Street, is no mention.
    others = [each for each in labels.mentions if each.label != "PERSON" and " " in each.text]
    inside = {at for each in others if each.text not in spellings for at in range(each.start, each.end)}
    wanted = sorted([*spellings, *owners], key=len, reverse=True)
    for match in re.finditer(rf"(?<!\w)(?:{'|'.join(map(re.escape, wanted))})(?!\w)", text):
        if person := spellings.get(match.group()):
            owners |= {person.words[0]: person, person.words[-1]: person}
            person.introduction = person.introduction if person.introduction[1] else match.span()
            person.mentions.append(match.span())
        elif match.start() not in inside:
            owners[match.group()].mentions.append(match.span())
    people = [person for person in people if person.mentions]
    for person in people:
        person.introduction = person.introduction if person.introduction[1] else person.mentions[0]
    return sorted(people, key=lambda person: person.mentions[0])


def named_in(caption: str, mentions: Sequence[Mention], people: Sequence[Person]) -> dict[int, Span]:
    """The `people` whom a caption names, by index, each with where it first does, in the caption's order."""
    found: dict[int, Span] = {}
    for index, person in enumerate(people):
        *given, last = person.words
        if not given or last not in caption:
            continue
        # Each word that stands a little before the surname, in case a middle name or an initial comes between.
        for match in re.finditer(
            rf"\b(?=(([\w'’-]+)(?: [^\s,]+){{0,{len(person.name.split())}}}? {re.escape(last)})\b)", caption
        ):
            if match[2] == given[0] or (
                len(match[2]) > 2 and any(_same([match[2], last], [each, last]) for each in given)
            ):
                found.setdefault(index, match.span(1))
    for mention in mentions:
        words = name_words(mention.text)
        if (
            mention.label != "PERSON"
            or not words
            or any(a < mention.end and mention.start < b for a, b in found.values())
        ):
            continue
        for index, person in enumerate(people):
            if words[-1] in person.words and 1 in (len(words), len(person.words)):
                found.setdefault(index, (mention.start, mention.end))
                break
    return dict(sorted(found.items(), key=lambda pair: pair[1]))


def has_surname(caption: str, name: str) -> bool:
    words = name_words(name) or name.split()
    return bool(re.search(rf"(?<!\w){re.escape(words[-1])}(?!\w)", caption))
