"""Taking out of a draft what the article does not have, and keeping its house style."""

import re

from pipeline.drafting.dates import FULL_DATE, restyled
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.trace import UNTRACED, contains

_KINDS = {
    **dict.fromkeys(("DATE", "TIME"), "date"),
    **dict.fromkeys(("FAC", "GPE", "LOC"), "place"),
    **dict.fromkeys(("NUMBER", "CARDINAL", "ORDINAL", "MONEY", "PERCENT", "QUANTITY"), "number"),
}
_DATED = re.compile(r"[A-Za-z]|\d{4}")  # spaCy takes an age for a date


def with_date(caption: str, request: DraftRequest, *, short_months: bool) -> str:
    """Replace each full date that the article lacks with the editor's, the photo's or the article's, or a blank."""

    def known(written: re.Match[str]) -> str:
        if contains(request.text, written.group()):
            return written.group()
        if request.facts.when:
            return request.facts.when
        return restyled(written, request.date, short=short_months) if request.date else "[date]"

    return FULL_DATE.sub(known, caption)


def with_blanks(draft: Draft) -> str:
    """Its caption, with a marked blank for each untraced name, place, date or number."""
    caption = draft.caption
    for traced in reversed(draft.traces):
        if traced.source == UNTRACED:
            kind = _KINDS.get(traced.label, "name") if _DATED.search(traced.text) else "number"
            possessive = 2 * bool(re.search(r"['’]s$", traced.text))
            caption = f"{caption[: traced.start]}[{kind}]{caption[traced.end - possessive :]}"
    return re.sub(r"(\[\w+\])(?:,? \1)+", r"\1", caption)
