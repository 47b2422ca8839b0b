"""Reads saved RSS and Atom feeds, and WordPress's export (WXR), which is RSS too. Entities are never expanded."""

import html
import logging
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import IO
from xml.etree.ElementTree import Element, ParseError, tostring

from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.dom import best_crop, without_size
from pipeline.reading.figures import figure_html
from pipeline.reading.files import MAX_RECORD_BYTES, InputFile
from pipeline.reading.json_files import MAX_DEPTH
from pipeline.text_tables import counted
from warehouse.errors import JoganicError
from warehouse.scratch import scratch_database

log = logging.getLogger(__name__)
_START_BYTES = 2**14
_MEDIA = "{http://search.yahoo.com/mrss/}"
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # such as "\x0b": not XML, but WordPress exports it
_ROOT = re.compile(  # the "RDF" of '<?xml version="1.0"?><!-- Saved --><rdf:RDF'
    r"(?s)\s*+(?:<\?[^>]*+>\s*+|<!--.*?-->\s*+|<![A-Z][^<>]*+(?:>\s*+)?|\]>\s*+)*+<(?:\w++:)?(\w++)"
)
_NOT_A_STORY = re.compile(r"attachment|page|revision|nav_menu_item|custom_css|oembed_cache|wp_.*|acf-.*")
_GALLERY = re.compile(r'\[gallery\b[^][]{0,200}?\bids="([\d, ]*+)"[^][]{0,200}\]')  # '[gallery ids="9,10"]'
_NOT_TEXT = re.compile(  # "<!-- wp:paragraph -->", "[embed]https://example.org[/embed]", "[video src=a.mp4]"
    r"<!-- ?/?(?:wp:|more|nextpage)[^<>]*+>|\[embed\][^][]*+\[/embed\]|\[/?(?:video|audio|gallery)\b[^][]*+\]"
)


def root_name(file: InputFile) -> str | None:
    """Return the name of a file's root element, without its prefix, if it is XML."""
    root = _ROOT.match(file.start_text(_START_BYTES))
    return root[1] if root else None


def _local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


class _LimitedReader:
    """Gives the parser a file's text without what XML forbids, and raises if one item grows too large."""

    def __init__(self, file: InputFile, text: IO[str]) -> None:
        self._path = file.path
        self._text = text
        self._has_begun = False
        self.item_size = 0

    def read(self, size: int) -> str:
        while text := self._text.read(size):
            self.item_size += len(text)
            if self.item_size > MAX_RECORD_BYTES:
                raise JoganicError(f"{self._path} has an item of over {MAX_RECORD_BYTES >> 20} MiB. Remove it.")
            if text := _FORBIDDEN.sub("", text if self._has_begun else text.lstrip()):
                self._has_begun = True
                break
        return text


def items_of(file: InputFile) -> Iterator[tuple[str, Element]]:
    """Yield the location and the element of each `<item>` or `<entry>`, holding one at a time."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    open_elements: list[Element] = []
    item: Element | None = None
    number = 0
    with file.open_text() as text:
        reader = _LimitedReader(file, text)
        try:
            for event, element in iterparse(reader, ("start", "end")):
                if event == "start":
                    open_elements.append(element)
                    if item is None and _local_name(element) in ("item", "entry"):
                        item = element
                    if len(open_elements) > MAX_DEPTH:
                        raise JoganicError(f"{file.path} nests elements over {MAX_DEPTH} deep. Remove that item.")
                    continue
                open_elements.pop()
                if item is not None and element is item:
                    number += 1
                    yield f"item {number} of {file.path.name}", item
                    item = None
                if item is None and open_elements:
                    open_elements[-1].remove(element)
                    reader.item_size = 0
        except DefusedXmlException:
            raise JoganicError(
                f"{file.path} declares XML entities, which are never read. Remove its DOCTYPE."
            ) from None
        except ParseError as error:
            problem = "is cut off" if str(error).startswith(("no element", "unclosed")) else "is not valid XML"
            raise JoganicError(f"{file.path} {problem} ({error}). Fix it, or export it again.") from None


def recognise_feed(request: ImportRequest) -> Source | None:
    def read() -> Entries:
        for file in files:
            for location, item in items_of(file):
                yield from _feed_entries(item, location)

    files = request.matching(lambda file: root_name(file) in ("rss", "feed", "RDF"))
    return Source(files=[file.path for file in files], root=request.folder, read=read) if files else None


def _feed_entries(item: Element, location: str) -> list[Entry]:
    links = [link.get("href") for link in item.iterfind("{*}link[@href]") if link.get("rel") in (None, "alternate")]
    body = _html_of(item, "encoded", "content")
    entry = Entry(
        location,
        article=body or _html_of(item, "description", "summary"),
        headline=_html_of(item, "title"),
        url=links[0] if links else _html_of(item, "link"),
        date=_html_of(item, "pubDate", "published", "date", "updated"),
        notices=() if body else (("summary only", "the feed has no full text"),),
    )
    return list(_with_media(entry, item)) or list(_with_enclosures(entry, item)) or [entry]


def _html_of(item: Element, *names: str) -> str | None:
    """Return the first of these fields that the item has. Media RSS uses the same names for a photo's fields."""
    fields = [field for name in names for field in item.iterfind(f"{{*}}{name}") if _MEDIA not in field.tag]
    for field in fields:
        for inner in field.iterfind(".//*"):  # Atom's XHTML
            inner.tag = _local_name(inner)
        content = (field.text or "") + "".join(tostring(part, "unicode") for part in field)
        if content.strip():
            return html.escape(content.strip()) if field.get("type") == "text" else content.strip()
    return None


def _is_photo(element: Element) -> bool:
    return (element.get("medium") or element.get("type") or "image").startswith("image")


def _with_media(entry: Entry, item: Element) -> Iterator[Entry]:
    """Yield the entry once for each photo in Media RSS. The sizes of one photo are a group, or share their path."""
    for parent in (item, *item.iterfind(f"{_MEDIA}group")):
        sizes_by_photo = defaultdict(list)
        for size in filter(_is_photo, parent.iterfind(f"{_MEDIA}content[@url]")):
            if "gravatar.com" not in size.attrib["url"]:  # WordPress lists the author's portrait
                sizes_by_photo[without_size(size.attrib["url"]) if parent is item else ""].append(size)
        for sizes in sizes_by_photo.values():
            caption = _media_text([*sizes, parent], "description")
            credit = _media_text([*sizes, parent], "credit")
            if address := best_crop(size.attrib for size in sizes):
                yield replace(entry, image=address, caption=caption, credit=credit)


def _media_text(elements: list[Element], name: str) -> str | None:
    return next(filter(None, [element.findtext(_MEDIA + name) for element in elements]), None)


def _with_enclosures(entry: Entry, item: Element) -> Iterator[Entry]:
    for enclosure in (*item.iterfind("{*}enclosure"), *item.iterfind("{*}link[@rel='enclosure']")):
        address = enclosure.get("url") or enclosure.get("href")
        if address and _is_photo(enclosure):
            yield replace(entry, image=address)


def recognise_wordpress(request: ImportRequest) -> Source | None:
    def matches(file: InputFile) -> bool:
        return root_name(file) == "rss" and "wordpress.org/export/" in file.start_text(_START_BYTES)

    files = request.matching(matches)
    paths = [file.path for file in files]
    return Source(files=paths, root=request.folder, read=lambda: _wordpress_entries(files)) if files else None


def _field(item: Element, name: str) -> str | None:
    return (item.findtext(f"{{*}}{name}") or "").strip() or None


def _encoded(item: Element, namespace: str) -> str | None:
    return next((field.text for field in item.iterfind("{*}encoded") if f"/{namespace}/" in field.tag), None)


def _wordpress_entries(files: list[InputFile]) -> Entries:
    """Read the export twice, since a post may come before the attachments that it shows."""
    other_types = Counter[str]()
    with closing(scratch_database()) as library:
        library.execute("CREATE TABLE photos (id PRIMARY KEY, address, caption)")
        for file in files:
            for _, item in items_of(file):
                if address := _field(item, "attachment_url"):
                    photo = (_field(item, "post_id"), address, _encoded(item, "excerpt"))
                    library.execute("INSERT OR REPLACE INTO photos VALUES (?, ?, ?)", photo)
        for file in files:
            for location, item in items_of(file):
                post_type = _field(item, "post_type") or "post"
                status = _field(item, "status") or "publish"
                if _NOT_A_STORY.fullmatch(post_type):
                    other_types[post_type] += 1
                elif status != "publish":
                    yield Unusable(location, "not a published post", status, article_id=_field(item, "post_id"))
                else:
                    yield _post_entry(item, location, library)
    if other_types:
        log.info("Items that are no posts: %s.", counted(other_types))


def _post_entry(item: Element, location: str, library: sqlite3.Connection) -> Entry:
    notices = []

    def attachment(number: str) -> tuple[str | None, str | None]:
        photo = library.execute("SELECT address, caption FROM photos WHERE id = ?", [number]).fetchone()
        if not photo:
            notices.append(("photo not in the export", f'attachment {number}; export "All content"'))
        return photo or (None, None)

    def gallery(shortcode: re.Match[str]) -> str:
        photos = map(attachment, shortcode[1].replace(",", " ").split())
        return "".join(figure_html(address, caption) for address, caption in photos if address)

    details = {_field(detail, "meta_key"): _field(detail, "meta_value") for detail in item.iterfind("{*}postmeta")}
    featured = details.get("_thumbnail_id")
    image, caption = attachment(featured) if featured else (None, None)
    return Entry(
        location,
        article=_NOT_TEXT.sub("", _GALLERY.sub(gallery, _encoded(item, "content") or "")),
        article_id=_field(item, "post_id"),
        headline=html.unescape(item.findtext("title") or ""),
        url=item.findtext("link"),
        date=_field(item, "post_date"),
        image=image,
        caption=caption,
        position=0 if image else None,
        notices=tuple(notices),
    )
