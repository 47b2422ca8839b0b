"""Makes records of an entry: cleans its texts, applies the limits, and derives whatever the source left out."""

import base64
import json
import os
import posixpath
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from pipeline.ingest.source import SPLIT_NAMES, Entry, Unusable
from pipeline.reading import clean
from pipeline.reading.article import MAX_ARTICLE_CHARACTERS, Article, prepare_article, without_pictures
from pipeline.reading.clean import MAX_FIELD_CHARACTERS, one_line, storable, without_markup
from pipeline.reading.credits import is_bare_name, is_camera_stamp, split_credit, without_label
from pipeline.reading.dom import EMBEDDED_PHOTO, without_size
from pipeline.settings.source import SourceSettings
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_bytes
from warehouse.layout import EMBEDDED
from warehouse.tables.records import Record

_SHORT_FIELDS = ("id", "article_id", "caption", "headline", "image", "url", "credit", "who", "when", "where")
_ID_DIGITS = 16
_COPIED_WORDS = 6  # a shorter caption, such as a name, is in its article by chance
_SCHEME = re.compile(r"(?i)[a-z][a-z\d+.-]+:")  # "https:", but not "C:"
Notices = list[tuple[str, str]]  # each has a kind and a detail


class Usable(NamedTuple):
    record: Record
    text: str  # of its article
    notices: Notices
    embedded: bytes | None = None  # the photo, if the source holds it
    in_body: bool = False  # whether it was found inside the article, and is no row of the source


def records_of(entry: Entry, settings: SourceSettings, root: Path, prepared: bool) -> list[Usable | Unusable]:
    """Return the entry's own record, and one for each other photo inside its body. No entry can stop an import."""
    try:
        return _records_of(entry, settings, root, prepared)
    except (ValueError, ArithmeticError, LookupError, RecursionError, AssertionError, JoganicError) as error:
        problem = f"{type(error).__name__}: {error}"
        return [Unusable(entry.location_in_source, "cannot be read", problem, entry.id, entry.article_id)]


def _records_of(entry: Entry, settings: SourceSettings, root: Path, prepared: bool) -> list[Usable | Unusable]:
    """Do as `records_of` says. The body's first match for the entry's own photo only fills in the entry's gaps."""
    main = record_of(entry, settings, prepared)
    if isinstance(main, Unusable):
        return [main]
    article = _article_of(entry, prepared)
    row = main.record
    is_row_matched = False
    others: list[Usable | Unusable] = []
    for number, figure in enumerate(article.figures, 1):
        image = locate_photo(figure.addresses, entry.markdown_in or root, row.url, root)
        location = f"{entry.location_in_source}, figure {number}"
        photo = replace(entry, location_in_source=location, image=image, caption=figure.caption, credit=figure.credit)
        photo = replace(photo, id=None, position=None, who=None, when=None, where=None, notices=())
        result = record_of(photo, settings, prepared, figure.position)
        if isinstance(result, Unusable):
            others.append(result)
        elif is_row_matched or not _is_rows_photo(result.record, row):
            others.append(result._replace(in_body=True))
        else:
            completed = {name: getattr(entry, name) or getattr(photo, name) for name in ("image", "caption", "credit")}
            main = record_of(replace(entry, **completed), settings, prepared, figure.position)
            is_row_matched = True
    if isinstance(main, Usable):
        main.notices.extend(article.notices)
    return [main, *others]


def _is_rows_photo(in_body: Record, row: Record) -> bool:
    """Return whether a photo in the body is the row's: by its address, or else its caption, or else any will do."""
    if row.image:
        return without_size(in_body.image or "") == without_size(row.image)
    return not row.caption or in_body.caption == row.caption


def record_of(entry: Entry, settings: SourceSettings, prepared: bool, position: int | None = None) -> Usable | Unusable:
    """Return an entry's record. `position` is where the body shows the photo, for an entry that states none.

    A `prepared` source is a benchmark, whose texts stay as published but for their white space.
    """
    sample_id, article_id, url = storable(entry.id), storable(entry.article_id), storable(entry.url)
    if problem := _reject_reason_and_detail(entry, prepared):
        return Unusable(entry.location_in_source, *problem, id=sample_id, article_id=article_id)
    article = _article_of(entry, prepared)
    image = _image(entry.image)
    notices = list(entry.notices)
    if prepared:
        caption, credit = one_line(entry.caption), one_line(entry.credit)
    else:
        caption, credit = _caption_and_credit(entry, article.text, settings.keep_credits, notices)
    if entry.position is not None:
        last_line = len(article.paragraphs_before) - 1
        position = article.paragraphs_before[min(entry.position, last_line)]
        if entry.position > last_line:
            notices.append(("position past the article's end", str(entry.position)))
    extra = {one_line(name): one_line(cell) for name, cell in entry.extra if one_line(name) and one_line(cell)}
    record = Record(
        sample_id=sample_id or digest(article.key, image or caption)[:_ID_DIGITS],
        article_id=article_id or digest(url or article.text)[:_ID_DIGITS],
        article_key=article.key,
        split=SPLIT_NAMES.get(_split_name(entry)) or derived_split(article_id or url or article.text),
        date=_date(entry.date, settings.date_order, notices),
        url=url,
        headline=article.headline,
        image=re.sub("&(?:amp|#0?38);", "&", image) if image and "://" in image else image,  # as HTML escapes a URL
        position=position,
        caption=caption,
        credit=credit,
        body_source=entry.body_source,
        given_who=one_line(entry.who),
        given_when=one_line(entry.when),
        given_where=one_line(entry.where),
        extra=json.dumps(extra, ensure_ascii=False, sort_keys=True) if extra else None,
    )
    return Usable(record, article.text, notices, entry.image if isinstance(entry.image, bytes) else None)


def derived_split(name: str) -> str:
    """Split 80/10/10 by a fixed hash, so that an article stays in its split as an archive grows."""
    return {8: "val", 9: "test"}.get(int(digest("split", name), 16) % 10, "train")


def _article_of(entry: Entry, prepared: bool) -> Article:
    return prepare_article(entry.headline, entry.article or "", plain=prepared, is_markdown=bool(entry.markdown_in))


def _split_name(entry: Entry) -> str:
    return (one_line(entry.split) or "").lower()


def _reject_reason_and_detail(entry: Entry, prepared: bool) -> tuple[str, str | None] | None:
    if len(without_pictures(entry.article or "")) > MAX_ARTICLE_CHARACTERS:
        return "article too long", f"over {MAX_ARTICLE_CHARACTERS:,} characters"
    for name in _SHORT_FIELDS:
        value = getattr(entry, name)
        if isinstance(value, str) and len(value) > MAX_FIELD_CHARACTERS:
            return "field too long", f"{name} is over {MAX_FIELD_CHARACTERS:,} characters"
    if not _article_of(entry, prepared).paragraph_count:
        return "no article", _image(entry.image)
    split = _split_name(entry)
    if split and split not in SPLIT_NAMES:
        return "unknown split", f"{split[:80]!r} is not train, val or test"
    return None


def _caption_and_credit(entry: Entry, text: str, keep_credits: bool, notices: Notices) -> tuple[str | None, str | None]:
    caption = one_line(without_markup(entry.caption or ""))
    credit = one_line(without_markup(entry.credit or ""))
    if tag := clean.unclosed_tag(entry.caption or ""):
        notices.append(("tag removed from the caption", tag[:80]))
    if caption and not keep_credits:
        caption, trailing = split_credit(caption, text)
        caption = without_label(caption) or None
        if trailing and trailing != credit and is_bare_name(trailing):
            notices.append(("name in brackets taken for a credit", trailing))
        if not credit:
            credit = trailing
        elif trailing and credit not in trailing:
            credit = f"{credit}; {trailing}"
    if caption and is_camera_stamp(caption):
        notices.append(("camera's stamp taken for no caption", caption))
        caption = None
    if caption and len(caption.split()) >= _COPIED_WORDS and caption in text:
        notices.append(("caption is in the article", "a model can copy it, which inflates every score"))
    return caption, credit


def _date(value: str | None, order: str, notices: Notices) -> str | None:
    if written := one_line(value):
        try:
            return clean.iso_date(written, order)
        except clean.AmbiguousDate:
            notices.append(("ambiguous date", f"{written[:80]}; set --date-order"))
        except ValueError:
            notices.append(("unreadable date", written[:80]))
    return None


def _image(value: str | bytes | None) -> str | None:
    """Return a record's `image`: a URL, a normalised path, or a name made from an embedded photo's digest."""
    if isinstance(value, bytes):
        return EMBEDDED + digest_bytes(value)
    image = storable(value)
    if image is None or _SCHEME.match(image):
        return image
    return f"https:{image}" if image.startswith("//") else posixpath.normpath(image.replace("\\", "/"))


def absolute_url(address: str, page_url: str | None) -> str:
    try:
        return urljoin(page_url or ("https:" if address.startswith("//") else ""), address)
    except ValueError:
        return address  # DownloadImages rejects it, with the reason


def embedded_content(address: str) -> bytes | None:
    """Return the photo that a `data:` address holds, if it is one."""
    if header := EMBEDDED_PHOTO.match(address):
        with suppress(ValueError):
            return base64.b64decode(unquote(address[header.end() :]))
    return None


def locate_photo(addresses: tuple[str, ...], folder: Path, page_url: str | None, root: Path) -> str | bytes:
    """Return a photo's content if it is embedded, or else the path of its saved copy under `root`, or else its URL."""
    for address in addresses:
        if content := embedded_content(address):
            return content
        with suppress(ValueError, OSError):
            parts = urlsplit(address)
            relative = unquote(parts.path)
            for candidate in (folder / relative, root / relative.lstrip("/")):
                copy = Path(os.path.normpath(candidate))
                if not parts.netloc and copy.is_relative_to(root) and copy.is_file():
                    return copy.relative_to(root).as_posix()
    return absolute_url(addresses[0], page_url)
