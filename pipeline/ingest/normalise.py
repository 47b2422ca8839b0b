"""From an entry to a record: texts cleaned, limits applied, and whatever the source left out derived."""

import json
import posixpath
import re
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from pipeline.ingest.source import Entry, Unusable
from pipeline.reading.clean import (
    SPLIT_NAMES,
    AmbiguousDate,
    iso_date,
    one_line,
    storable,
    unpaired_tag,
    without_markup,
)
from pipeline.reading.credits import is_bare_name, split_credit, without_label
from pipeline.reading.figures import Figure
from pipeline.reading.html_body import read_body
from pipeline.settings.source import SourceSettings
from warehouse.hashing import digest, digest_bytes
from warehouse.layout import EMBEDDED
from warehouse.tables.records import Record

MAX_ARTICLE_CHARACTERS = 200_000
MAX_FIELD_CHARACTERS = 5_000
_SHORT_FIELDS = ("id", "article_id", "caption", "headline", "image", "url", "credit", "who", "when", "where")
_ID_DIGITS = 16
_COPIED_WORDS = 6  # a shorter caption, such as a name, is in its article by chance


class Usable(NamedTuple):
    record: Record
    text: str
    notices: list[tuple[str, str]]
    embedded: bytes | None = None  # the photo, if the source holds it
    in_body: bool = False  # whether it was found inside the article, and is no row of the source


class PreparedArticle(NamedTuple):
    headline: str | None
    text: str  # the headline, if any, then the body: one paragraph a line, none of them empty
    key: str
    paragraphs: list[int]  # for each number of the source's lines, the paragraphs among them
    figures: list[Figure]  # the photos inside the body


@lru_cache(4)  # an article's photos come one after another
def prepare_article(headline: str | None, body: str, *, plain: bool, is_markdown: bool = False) -> PreparedArticle:
    """The one way in which builds and the captioner clean an article. A `plain` one has no markup to remove."""
    headline = one_line(headline if plain else without_markup(headline or ""))
    found, figures = ([[line] for line in body.splitlines()], []) if plain else read_body(body, is_markdown)
    lines = [[*filter(None, map(one_line, paragraphs))] for paragraphs in found]
    text = "\n".join(filter(None, chain([headline], *lines)))
    return PreparedArticle(headline, text, digest(text), list(accumulate(map(len, lines), initial=0)), figures)


def article_of(entry: Entry, prepared: bool) -> PreparedArticle:
    return prepare_article(entry.headline, entry.article or "", plain=prepared, is_markdown=bool(entry.markdown_in))


def derived_split(name: str) -> str:
    """80/10/10 by a fixed hash, so that an article stays in its split as an archive grows."""
    return {8: "val", 9: "test"}.get(int(digest("split", name), 16) % 10, "train")


def _image(value: str | bytes | None) -> str | None:
    if isinstance(value, bytes):
        return EMBEDDED + digest_bytes(value)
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


def _extra(entry: Entry) -> str | None:
    cells = {column: text for name, cell in entry.extra if (column := one_line(name)) and (text := one_line(cell))}
    return json.dumps(cells, ensure_ascii=False, sort_keys=True) if cells else None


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
        if isinstance(value := getattr(entry, field), str) and len(value) > MAX_FIELD_CHARACTERS:
            return unusable("field too long", f"{field} is over {MAX_FIELD_CHARACTERS:,} characters")
    caption, credit, image = clean(entry.caption), clean(entry.credit), _image(entry.image)
    headline, text, key, kept, _ = article_of(entry, prepared)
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
        caption = without_label(caption) or None
        if found and found != credit and is_bare_name(found):
            notices.append(("name in brackets taken for a credit", found))
        credit = f"{credit}; {found}" if credit and found and credit not in found else credit or found
    if caption and not prepared and caption.count(" ") >= _COPIED_WORDS - 1 and caption in text:
        notices.append(("caption is in the article", "a model can copy it, which inflates every score"))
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
        image=re.sub("&(?:amp|#0?38);", "&", image) if image and "://" in image else image,
        position=None if entry.position is None else kept[min(entry.position, len(kept) - 1)],
        caption=caption,
        credit=credit,
        body_source=entry.body_source,
        given_who=one_line(entry.who),
        given_when=one_line(entry.when),
        given_where=one_line(entry.where),
        extra=_extra(entry),
    )
    return Usable(record, text, notices, entry.image if isinstance(entry.image, bytes) else None)
