"""Mending what a draft says of names and dates, from the article, and keeping its house style."""

import re
from collections import Counter
from collections.abc import Sequence

from pipeline.drafting.dates import FULL_DATE, month_and_day, restyled
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.house_style import HouseStyle
from pipeline.drafting.trace import UNTRACED, contains
from pipeline.subjects.people import Person

_KINDS = {
    **dict.fromkeys(("DATE", "TIME"), "date"),
    **dict.fromkeys(("FAC", "GPE", "LOC"), "place"),
    **dict.fromkeys(("NUMBER", "CARDINAL", "ORDINAL", "MONEY", "PERCENT", "QUANTITY"), "number"),
}
_DATED = re.compile(r"[A-Za-z]|\d{4}")  # spaCy takes an age for a date
_JOINT = re.compile(r"(?:,|,? (?:in|at|on|near|outside|during|of|from|and))(?: the)? $")
_NAME_BEFORE = re.compile(r"\b(?:[A-Z][\w-]{0,60}|[A-Z]\.|the) $")  # as in the Reed Prize
_NAME_AFTER = re.compile(" [A-Z]")
_PHRASE_END = re.compile(r"$|[,.]| (?:in|at|on|during) ")


def with_date(caption: str, request: DraftRequest) -> str:
    """Replace each full date that the article lacks with the editor's, the photo's or the article's, or a blank.

    One whose month and day the article has keeps them, and gets the weekday and year that go with them.
    """

    def known(written: re.Match[str]) -> str:
        if contains(request.text, written.group()):
            return written.group()
        if request.facts.when:
            return request.facts.when
        day = request.days.get(month_and_day(written), request.date)
        return restyled(written, day, short=request.style.short_months) if day else "[date]"

    return FULL_DATE.sub(known, caption)


def without_untraced(draft: Draft, style: HouseStyle) -> str:
    """Its caption without each untraced name, place, date or number. One that the sentence needs leaves a blank."""
    caption, names = draft.caption, {traced.start for traced in draft.traces if traced.label == "PERSON"}
    for traced in reversed(draft.traces):
        if traced.source != UNTRACED:
            continue
        before, after = (
            caption[: traced.start] + style.opening(traced.text),
            caption[traced.end - 2 * traced.text.endswith(("'s", "’s")) :],
        )
        if (gap := re.match(r"\.? ", after)) and traced.end + gap.end() in names and traced.label != "PERSON":
            caption = before + after[gap.end() :]  # a title
        elif (joint := _JOINT.search(before)) and joint.start() and _PHRASE_END.match(after):
            aside = (
                joint.group() == ", " and "," not in before[: joint.start()] and re.match(", [a-z]+(s|ed)\\b", after)
            )
            caption = before[: joint.start()] + after[bool(aside) :]
        else:
            kind = _KINDS.get(traced.label, "name") if _DATED.search(traced.text) else "number"
            caption = f"{before}[{kind}]{after}"
    return re.sub(r"(\[\w+\])(?:,? \1)+", r"\1", caption)


def with_full_names(caption: str, people: Sequence[Person]) -> str:
    """Give the first name too, where the decoder has copied a lone surname that only one person has."""
    surnames = Counter(person.words[-1] for person in people)
    for person in people:
        *given, surname = person.words
        found = re.search(rf"(?<![\w-]){re.escape(surname)}(?![\w-])", caption)
        if not given or not found or surnames[surname] > 1 or given[0] in caption:
            continue
        if not _NAME_BEFORE.search(caption[: found.start()]) and not _NAME_AFTER.match(caption, found.end()):
            caption = caption[: found.start()] + person.name + caption[found.end() :]
    return caption
