"""Finding each name, place, date and number of a draft in its article.

A trace shows that the words occur there, together and in order. It does not show that they describe this photo.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.drafting.facts import Facts
from warehouse.items.labels import ArticleLabels, CaptionLabels, Mention

ARTICLE, SUPPLIED, DATED, UNTRACED = "article", "supplied", "date", "untraced"
_TRIMMED = re.compile(r"^(?:[Tt]he|[Aa]n?) |['’]s$")
_UNTAGGED = re.compile(r"\w+(?:[.,:]\d+)*")
_PROPER = ("PERSON", "GPE")
_UNITS = {"$": r"\$|dollar", "€": "€|euro", "£": "£|pound", "%": "%|per ?cent"}
_SENTENCE_START = re.compile(r"(?:^|[.!?:]\s)[\s\"“‘'(]*$")


class Traced(NamedTuple):
    text: str
    label: str
    start: int
    end: int
    source: str
    article_start: int | None = None
    article_end: int | None = None
    sentence: str | None = None


def occurrences(words: str, text: str) -> Iterator[re.Match[str]]:
    """Where `text` has these whole words, whatever their case and the style of their quotes and dashes."""
    parts = re.split(r"(\W+)", re.sub(r"^\W+|\W+$", "", _TRIMMED.sub("", words)))
    # A plain space never matches across punctuation, or the end of one name would join the start of the next.
    pattern = "".join(
        re.escape(part) if index % 2 == 0 else r"(?:[^\S\n]|[-–])+" if part.isspace() else r"[^\w\n]{1,3}"
        for index, part in enumerate(parts)
    )
    # Match whole numbers only: 500 is not in 1,500 or 500.25.
    whole = rf"(?<!\w)(?<!\d[.,](?=\d)){pattern}(?!\w)(?!(?<=\d)[.,]\d)"
    return re.finditer(whole, text, re.IGNORECASE) if pattern else iter(())


def contains(text: str, words: str) -> bool:
    return next(occurrences(words, text), None) is not None


def _checkable(caption: str, labels: CaptionLabels) -> list[Mention]:
    """spaCy's entities, and the capitalised words and numbers that it missed. Not L or R, for left and right."""
    found = [mention for mention in labels.mentions if not re.fullmatch(r"[\WLR]*", mention.text)]
    for word in _UNTAGGED.finditer(caption):
        if any(mention.start <= word.start() < mention.end for mention in labels.mentions):
            continue
        starts_sentence = bool(_SENTENCE_START.search(caption[: word.start()]))
        proper = not starts_sentence or (word.start() == 0 and labels.tags[:1] == ["PROPN"])
        if word.group()[0].isdigit():
            found.append(Mention(*word.span(), "NUMBER", word.group()))
        elif word.group()[0].isupper() and len(word.group()) > 1 and proper:
            found.append(Mention(*word.span(), "NAME", word.group()))
    return sorted(found)


def _means_the_same(mention: Mention, match: re.Match[str]) -> bool:
    """Check what the search ignores: case (Brown is not brown, nor US us) and a number's unit, such as $ or %."""
    if match.group().islower() and (mention.label in _PROPER or re.fullmatch("[A-Z]+", mention.text)):
        return False
    around = match.string[max(0, match.start() - 2) : match.end() + 14].lower()
    return all(re.search(pattern, around) for sign, pattern in _UNITS.items() if sign in mention.text)


def trace(
    caption: str, labels: CaptionLabels, text: str, article: ArticleLabels, facts: Facts, near: int
) -> list[Traced]:
    """Trace a draft. Of several matches in the article's `text`, the one nearest to character `near` is given."""
    traces = []
    supplied = [match.span() for fact in facts.supplied().values() for match in occurrences(fact, caption)]
    for mention in _checkable(caption, labels):
        span = (mention.text, mention.label, mention.start, mention.end)
        matches = [match for match in occurrences(mention.text, text) if _means_the_same(mention, match)]
        if matches:
            start, end = min(matches, key=lambda match: abs(match.start() - near)).span()
            first, last = article.sentences[max(0, bisect_right(article.sentences, start, key=lambda s: s[0]) - 1)]
            traces.append(Traced(*span, ARTICLE, start, end, text[first : max(last, end)]))
        else:
            indices = range(mention.start, mention.end)
            rest = "".join(caption[at] for at in indices if not any(a <= at < b for a, b in supplied))
            given = any(contains(fact, mention.text) for fact in facts.supplied().values())
            traces.append(Traced(*span, SUPPLIED if given or not re.search(r"\w", rest) else UNTRACED))
    return traces
