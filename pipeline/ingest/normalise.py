"""From an entry to a record: texts cleaned, limits applied, and whatever the source left out derived."""

import posixpath
import re
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from pipeline.ingest.clean import SPLIT_NAMES, AmbiguousDate, iso_date, one_line, storable, unpaired_tag, without_markup
from pipeline.ingest.credits import is_bare_name, split_credit
from pipeline.ingest.parsers.html_body import paragraphs_by_line
from pipeline.ingest.source import Entry, Unusable
from pipeline.settings.source import SourceSettings
from warehouse.hashing import digest
from warehouse.tables.records import Record

MAX_ARTICLE_CHARACTERS = 200_000
MAX_FIELD_CHARACTERS = 5_000
_SHORT_FIELDS = ("id", "article_id", "caption", "headline", "image", "url", "credit", "who", "when", "where")
_ID_DIGITS = 16


class Usable(NamedTuple):
    record: Record
    text: str
    notices: list[tuple[str, str]]


class PreparedArticle(NamedTuple):
    headline: str | None
    text: str  # the headline, if any, then the body: one paragraph a line, none of them empty
    key: str
    paragraphs: list[int]  # for each number of the source's lines, the paragraphs among them


@lru_cache(4)  # an article's photos come one after another
def prepare_article(headline: str | None, body: str, *, plain: bool) -> PreparedArticle:
    """The one way in which builds and the captioner clean an article. A `plain` one has no markup to remove."""
    headline = one_line(headline if plain else without_markup(headline or ""))
    found = [[line] for line in body.splitlines()] if plain else paragraphs_by_line(body)
    lines = [[*filter(None, map(one_line, paragraphs))] for paragraphs in found]
    text = "\n".join(filter(None, chain([headline], *lines)))
    return PreparedArticle(headline, text, digest(text), list(accumulate(map(len, lines), initial=0)))


def derived_split(name: str) -> str:
    """80/10/10 by a fixed hash, so that an article stays in its split as an archive grows."""
    return {8: "val", 9: "test"}.get(int(digest("split", name), 16) % 10, "train")


def _image(value: str | None) -> str | None:
    image = storable(value)
    if image is None or re.match(r"[a-z][a-z\d+.-]+:", image, re.IGNORECASE):
        return image
    return f"https:{image}" if image.startswith("//") else posixpath.normpath(image.replace("\\", "/"))


def _date(value: str | None, order: str, notices: list[tuple[str, str]]) -> str | None:
    if written := one_line(value):
        try:
            return iso_date(written, order)
        except AmbiguousDate:
            notices.append(("ambiguous date", f"{written[:80]}; set --date-order"))
        except ValueError:
            notices.append(("unreadable date", written[:80]))
    return None


def record_of(entry: Entry, settings: SourceSettings, prepared: bool) -> Usable | Unusable:
    """A `prepared` source is a benchmark, whose texts stay as published but for their white space."""
    own_id, own_article_id, url = storable(entry.id), storable(entry.article_id), storable(entry.url)

    def unusable(reason: str, detail: str | None = None) -> Unusable:
        return Unusable(
            location_in_source=entry.location_in_source,
            id=own_id,
            article_id=own_article_id,
            reason=reason,
            detail=detail,
        )

    def clean(text: str | None) -> str | None:
        return one_line(text if prepared else without_markup(text or ""))

    if len(entry.article or "") > MAX_ARTICLE_CHARACTERS:
        return unusable("article too long", f"over {MAX_ARTICLE_CHARACTERS:,} characters")
    for field in _SHORT_FIELDS:
        if len(getattr(entry, field) or "") > MAX_FIELD_CHARACTERS:
            return unusable("field too long", f"{field} is over {MAX_FIELD_CHARACTERS:,} characters")
    caption, credit, image = clean(entry.caption), clean(entry.credit), _image(entry.image)
    headline, text, key, kept = prepare_article(entry.headline, entry.article or "", plain=prepared)
    if not kept[-1]:
        return unusable("no article", image)
    split = (one_line(entry.split) or "").lower()
    if split and split not in SPLIT_NAMES:
        return unusable("unknown split", f"{split[:80]!r} is not train, val or test")
    notices = list(entry.notices)
    if not prepared and (tag := unpaired_tag(entry.caption or "")):
        notices.append(("tag removed from the caption", tag[:80]))
    if caption and not prepared and not settings.keep_credits:
        caption, found = split_credit(caption, text)
        if found and found != credit and is_bare_name(found):
            notices.append(("name in brackets taken for a credit", found))
        credit = f"{credit}; {found}" if credit and found and credit not in found else credit or found
    if entry.position is not None and entry.position >= len(kept):
        notices.append(("position past the article's end", str(entry.position)))
    record = Record(
        sample_id=own_id or digest(key, image or caption)[:_ID_DIGITS],
        article_id=own_article_id or digest(url or text)[:_ID_DIGITS],
        article_key=key,
        split=SPLIT_NAMES.get(split) or derived_split(own_article_id or url or text),
        date=_date(entry.date, settings.date_order, notices),
        url=url,
        headline=headline,
        image=image,
        position=None if entry.position is None else kept[min(entry.position, len(kept) - 1)],
        caption=caption,
        credit=credit,
        body_source=entry.body_source,
        given_who=one_line(entry.who),
        given_when=one_line(entry.when),
        given_where=one_line(entry.where),
    )
    return Usable(record, text, notices)
