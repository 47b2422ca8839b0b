"""Repairing a draft that lacks a component or a supplied fact, with words from the article or the editor."""

import re

from pipeline.drafting.draft import DraftRequest
from warehouse.items.labels import Mention

_OPTIONS = 3
_PREPOSITION = re.compile(r"\b(on|in|at|near|outside|during) (the )?$", re.IGNORECASE)
_STARTS_WITH_PREPOSITION = re.compile(r"(on|in|at|near|outside|during|before|after|last|this|next|earlier) ", re.I)
_MONTH = (
    r"(january|february|march|april|may|june|july|august|september|october|november|december"
    r"|(jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?)"
)
_DAY = re.compile(
    rf"(mon|tues|wednes|thurs|fri|satur|sun)day\b|^{_MONTH} \d\d?(st|nd|rd|th)?\b|^\d\d? {_MONTH} \d{{4}}", re.I
)
_MONTH_OR_YEAR = re.compile(rf"^({_MONTH}( \d{{4}})?|\d{{4}})$", re.I)
_ABBREVIATION = re.compile(
    r"\b(?:[A-Za-z]\.[A-Za-z]|Jr|Sr|St|Ave|Blvd|Inc|Co|Corp|Ala|Ariz|Ark|Calif|Colo|Conn|Del|Fla|Ga|Ill|Ind|Kan|Ky|La|Md"
    r"|Mass|Mich|Minn|Miss|Mo|Mont|Neb|Nev|Okla|Ore|Pa|Tenn|Va|Vt|Wash|Wis|Wyo)\.$"
)
_CLOCK = re.compile(r"^\d{1,2}(:\d\d)? ?[ap]\.?m\.?$|^noon$", re.IGNORECASE)


def _when(words: str) -> str | None:
    """The words as a phrase that can end a caption; None for ages, durations and the like."""
    if _STARTS_WITH_PREPOSITION.match(words):
        return words
    for pattern, preposition in ((_DAY, "on"), (_MONTH_OR_YEAR, "in"), (_CLOCK, "at")):
        if pattern.search(words):
            return f"{preposition} {words}"
    return words if words.lower() in ("today", "yesterday", "tonight") else None


def _from_article(request: DraftRequest, component: str) -> list[Mention]:
    """The article's mentions, the nearest to the photo or to the opening first."""
    distinct: dict[str, Mention] = {}
    for mention in sorted(request.labels.mentions, key=lambda m: min(m.start, abs(m.start - request.photo_offset))):
        if mention.component == component and not re.search(r"['’]s?$", mention.text):
            distinct.setdefault(mention.text, mention)
    return list(distinct.values())


def endings(request: DraftRequest, component: str) -> list[str]:
    """Phrases that give a caption its when or where. The decoder then picks the likeliest."""
    if fact := request.facts.supplied().get(component):
        if component == "when":
            return [_when(fact) or fact]
        return [fact] if _STARTS_WITH_PREPOSITION.match(fact) else [f"in {fact}", f"at {fact}"]
    mentions = _from_article(request, component)
    if component == "when":
        days_first = sorted(mentions, key=lambda mention: not _DAY.search(mention.text))
        return [phrase for mention in days_first if (phrase := _when(mention.text))][:_OPTIONS]
    # A place that the article puts after "in" or "at" is a setting, not a topic, and comes with its preposition.
    settings = {
        f"{before.group().lower()}{mention.text}": None
        for mention in mentions
        for same in request.labels.mentions
        if same.text == mention.text
        and (before := _PREPOSITION.search(request.text[max(0, same.start - 16) : same.start]))
    }
    return [*settings][:_OPTIONS] or [f"{'at' if m.label == 'FAC' else 'in'} {m.text}" for m in mentions[:_OPTIONS]]


def with_ending(caption: str, ending: str) -> str:
    rest = caption if _ABBREVIATION.search(caption) else re.sub(r"\.(?=[\"”’']?$)", "", caption)
    full_stop = "." if rest != caption and not ending.endswith(".") else ""
    return f"{rest} {ending}{full_stop}"


def without_trailing_comma(caption: str) -> str:
    """Drop a trailing comma or dash, which comes with a phrase copied from the middle of a sentence."""
    return caption.rstrip(",;:–— ") or caption


def opening(request: DraftRequest) -> str | None:
    """Words from the article to start a new caption with, so that it has a who."""
    mentions = sorted(_from_article(request, "who"), key=lambda mention: abs(mention.start - request.photo_offset))
    mentions.sort(key=lambda mention: mention.label != "PERSON" or " " not in mention.text)
    return mentions[0].text[0].upper() + mentions[0].text[1:] if mentions else None
