"""Finds each name, place, date and number of a draft in its story.

A trace shows that the words occur there, together and in order. It does not show that they describe this photo.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.drafting.style import FULL_DATE, is_day
from pipeline.subjects.people import Story
from warehouse.items.labels import CaptionLabels, Mention

ARTICLE, SUPPLIED, DATED, UNTRACED = "article", "supplied", "date", "untraced"
BLANK = re.compile(r"\[(?:name|place|date|subject)\]")
_TRIMMED = re.compile(r"^(?:[Tt]he|[Aa]n?) |['’]s$")  # "the Senate's" is sought as "Senate"
_WORD_OR_NUMBER = re.compile(r"\w+(?:[.,:]\d+)*")  # "Lund", "1,500" and "7:30"
_SENTENCE_START = re.compile(r"(?:^|[.!?:]\s)[\s\"“‘'(]*$")  # text after which a sentence begins: "She left. “"
_UNITS = {"$": r"\$|dollar", "€": "€|euro", "£": "£|pound", "%": "%|per ?cent"}
# A caption often shortens a title or a state that its story spells out.
_LONG_FORMS = dict(
    pair.split("=")
    for pair in """Gov=Governor Sen=Senator Rep=Representative Rev=Reverend Supt=Superintendent Prof=Professor
    Sgt=Sergeant Lt=Lieutenant Capt=Captain Maj=Major Col=Colonel Gen=General Dept=Department Ala=Alabama Ariz=Arizona
    Ark=Arkansas Calif=California Colo=Colorado Conn=Connecticut Fla=Florida Ill=Illinois Ind=Indiana Kan=Kansas
    Ky=Kentucky Md=Maryland Mass=Massachusetts Mich=Michigan Minn=Minnesota Miss=Mississippi Mo=Missouri Mont=Montana
    Neb=Nebraska Nev=Nevada Okla=Oklahoma Ore=Oregon Pa=Pennsylvania Tenn=Tennessee Va=Virginia Vt=Vermont
    Wash=Washington Wis=Wisconsin Wyo=Wyoming""".split()
)
_SHORT_WORD = re.compile(r"\b([A-Z][a-z]{1,4})\b\.?")  # "Gov." or "Okla"


class Traced(NamedTuple):
    text: str
    label: str
    start: int
    end: int
    source: str  # ARTICLE, SUPPLIED by a witness, DATED for the day of publication, or UNTRACED
    article_start: int | None = None
    article_end: int | None = None
    sentence: str | None = None


def occurrences(words: str, text: str) -> Iterator[re.Match[str]]:
    """Yield where `text` has these whole words, whatever their case and the style of their quotes and dashes."""
    pattern = ""
    for piece in re.findall(r"\w+|\W+", re.sub(r"^\W+|\W+$", "", _TRIMMED.sub("", words))):
        if re.match(r"\w", piece):
            pattern += re.escape(piece)
        elif piece.isspace():
            # A plain space never matches punctuation, or the end of one name would join the start of the next.
            pattern += r"(?:[^\S\n]|[-–])+"
        else:
            pattern += r"[^\w\n]{1,3}"
    if not pattern:
        return iter(())
    # A number must match whole: 500 is not in 1,500 or 500.25.
    return re.finditer(rf"(?<!\w)(?<!\d[.,](?=\d)){pattern}(?!\w)(?!(?<=\d)[.,]\d)", text, re.IGNORECASE)


def contains(text: str, words: str) -> bool:
    return next(occurrences(words, text), None) is not None


def spelled_out(words: str, text: str) -> str:
    """Replace abbreviations by the longer words of `text` that they stand for: "Okla Gov." by "Oklahoma Governor"."""

    def long_form(match: re.Match[str]) -> str:
        word = _LONG_FORMS.get(match[1])
        return word if word and contains(text, word) else match.group()

    return _SHORT_WORD.sub(long_form, words)


def _checkable(caption: str, labels: CaptionLabels) -> list[Mention]:
    """Return spaCy's entities, and the capitalised words and numbers that it missed."""
    # An L or R stands for left or right.
    mentions = [mention for mention in labels.mentions if not re.fullmatch(r"[\WLR]*", mention.text)]
    for blank in BLANK.finditer(caption):
        mentions = [mention for mention in mentions if mention.end <= blank.start() or blank.end() <= mention.start]
    for word in _WORD_OR_NUMBER.finditer(caption):
        if any(mention.start <= word.start() < mention.end for mention in labels.mentions):
            continue
        opens_with_a_name = word.start() == 0 and labels.tags[:1] == ["PROPN"]
        capital_shows_a_name = opens_with_a_name or not _SENTENCE_START.search(caption[: word.start()])
        if word.group()[0].isdigit():
            mentions.append(Mention(*word.span(), "NUMBER", word.group()))
        elif word.group()[0].isupper() and len(word.group()) > 1 and capital_shows_a_name:
            mentions.append(Mention(*word.span(), "NAME", word.group()))
    return sorted(mentions)


def _means_the_same(mention: Mention, match: re.Match[str]) -> bool:
    """Check what the search ignores: case (Brown is not brown, nor US us) and a number's unit, such as $ or %."""
    if match.group().islower() and (mention.label in ("PERSON", "GPE") or re.fullmatch("[A-Z]+", mention.text)):
        return False
    around = match.string[max(0, match.start() - 2) : match.end() + 14].lower()  # room for "$" or " dollars"
    return all(re.search(pattern, around) for sign, pattern in _UNITS.items() if sign in mention.text)


def _is_supplied(mention: Mention, caption: str, supplied: Sequence[str]) -> bool:
    """Say whether it is within the supplied words. spaCy may join two of them, as in "Tulsa Monday"."""
    if any(contains(words, mention.text) for words in supplied):
        return True
    covered = {index for words in supplied for match in occurrences(words, caption) for index in range(*match.span())}
    return not any(caption[index].isalnum() for index in range(mention.start, mention.end) if index not in covered)


def trace(caption: str, labels: CaptionLabels, story: Story, supplied: Sequence[str], near: int) -> list[Traced]:
    """Trace a draft. Of several matches in the story, the one nearest to the character `near` is given."""
    on_the_day = [date.span() for date in FULL_DATE.finditer(caption) if story.date and is_day(date, story.date)]
    traces = []
    for mention in _checkable(caption, labels):
        span = (mention.text, mention.label, mention.start, mention.end)
        spellings = dict.fromkeys([mention.text, spelled_out(mention.text, story.text)])
        matches = [match for words in spellings for match in occurrences(words, story.text)]
        matches = [match for match in matches if _means_the_same(mention, match)]
        if matches:
            start, end = min(matches, key=lambda match: abs(match.start() - near)).span()
            traces.append(Traced(*span, ARTICLE, start, end, story.sentence_at(start)))
        elif _is_supplied(mention, caption, supplied):
            traces.append(Traced(*span, SUPPLIED))
        elif any(start <= mention.start and mention.end <= end for start, end in on_the_day):
            traces.append(Traced(*span, DATED))
        else:
            traces.append(Traced(*span, UNTRACED))
    return traces
