"""Reads saved RSS and Atom feeds, one item at a time. Entities that a file declares are never expanded."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from mimetypes import guess_type
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, ParseError, tostring

from pipeline.ingest.normalise import Notices, absolute_url, locate_photo
from pipeline.ingest.source import Entries, Entry, ImportRequest, Source
from pipeline.reading.dom import best_crop, without_size
from pipeline.reading.files import MAX_RECORD_BYTES, InputFile
from pipeline.reading.json_files import MAX_DEPTH
from warehouse.errors import JoganicError

_MEDIA = "{http://search.yahoo.com/mrss/}"
_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_ROOT = re.compile(  # the "RDF" of '<?xml version="1.0"?><!-- Saved --><rdf:RDF'
    r"(?s)\s*+(?:<\?[^>]*+>\s*+|<!--.*?-->\s*+|<![A-Z][^<>]*+(?:>\s*+)?|\]>\s*+)*+<(?:\w++:)?(\w++)"
)
# These two are not XML, but publishing systems export them.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # "\x0b"
_BARE_AMPERSAND = re.compile(r"&(?!(?:amp|lt|gt|quot|apos|#\d{1,7}|#x\w{1,6});)")  # in "a.jpg?w=640&h=480"
_CDATA_MARKER = re.compile(r"(<!\[CDATA\[|\]\]>)")  # around the text of "<![CDATA[R&D]]>"


class ItemPhoto(NamedTuple):
    address: str
    caption: str | None = None
    credit: str | None = None


def root_name(file: InputFile) -> str | None:
    """Return the name of a file's root element, without its prefix, if it is XML."""
    root = _ROOT.match(file.start_text(2**14))
    return root[1] if root else None


def _local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


class _MendingReader:
    """Gives the parser a file's text with its small faults mended, and raises if one item grows too large."""

    def __init__(self, file: InputFile, text: IO[str]) -> None:
        self._path = file.path
        self._text = text
        self._held_back = ""
        self._has_begun = False
        self._is_in_cdata = False
        self.item_size = 0

    def read(self, _size: int) -> str:
        """Return the text up to some ">", so that no entity or CDATA marker is cut in two."""
        text = self._held_back
        while more := self._text.read(2**18):
            text += more
            self.item_size += len(more)
            if self.item_size > MAX_RECORD_BYTES:
                raise JoganicError(f"{self._path} has an item of over {MAX_RECORD_BYTES >> 20} MiB. Remove it.")
            if ">" in more:
                break
        end = text.rfind(">") + 1 or len(text)
        self._held_back = text[end:]
        text = text[:end] if self._has_begun else text[:end].lstrip()
        self._has_begun = True
        return "".join(map(self._mended, _CDATA_MARKER.split(_CONTROL_CHARACTER.sub("", text))))

    def _mended(self, part: str) -> str:
        """Escape the bare ampersands of a piece of text, unless it is inside CDATA."""
        if part in ("<![CDATA[", "]]>"):
            self._is_in_cdata = part != "]]>"
        return part if self._is_in_cdata else _BARE_AMPERSAND.sub("&amp;", part)


def damage_notices(item: Element) -> Notices:
    count = "".join(item.itertext()).count("\ufffd")
    return [("bytes that are no text", f"{count} became \ufffd; if there are many, set --encoding")] if count else []


def items_of(file: InputFile) -> Iterator[tuple[str, Element]]:
    """Yield the location and the element of each `<item>` or `<entry>`, holding one at a time."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    open_elements: list[Element] = []
    item: Element | None = None
    number = 0
    with file.open_text(errors="replace") as text:
        reader = _MendingReader(file, text)
        try:
            for event, element in iterparse(reader, ("start", "end")):
                if event == "start":
                    if item is None and open_elements and (base := open_elements[-1].get(_BASE)):
                        element.set(_BASE, absolute_url(element.get(_BASE, ""), base))  # `xml:base` is inherited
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


def recognise(request: ImportRequest) -> Source | None:
    def read() -> Entries:
        for file in files:
            for location, item in items_of(file):
                yield from _feed_entries(item, location, request.images or request.folder)

    files = request.matching(lambda file: root_name(file) in ("rss", "feed", "RDF"))
    return Source(files=[file.path for file in files], root=request.folder, read=read) if files else None


def _feed_entries(item: Element, location: str, root: Path) -> list[Entry]:
    links = [link.get("href") for link in item.iterfind("{*}link[@href]") if link.get("rel") in (None, "alternate")]
    link = links[0] if links else _html_of(item, "link")
    url = absolute_url(link, item.get(_BASE)) if link else None
    body = _html_of(item, "encoded", "content")
    notices = damage_notices(item)
    if not body:
        notices.append(("summary only", "the feed has no full text"))
    entry = Entry(
        location,
        article=body or _html_of(item, "description", "summary"),
        headline=_html_of(item, "title"),
        url=url,
        date=_html_of(item, "pubDate", "published", "date", "updated"),
        notices=tuple(notices),
    )
    photos = _media(item, "content") or _enclosures(item) or _media(item, "thumbnail")
    entries = []
    for photo in photos:
        image = locate_photo((photo.address,), root, item.get(_BASE) or url, root)
        entries.append(replace(entry, image=image, caption=photo.caption, credit=photo.credit))
    return entries or [entry]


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
    """Go by the type that an element states, or else by its address's suffix, or else take it for a photo."""
    address = element.get("url") or element.get("href") or ""
    kind = element.get("medium") or element.get("type") or guess_type(address.partition("?")[0][-10:])[0] or "image"
    return bool(address) and kind.startswith("image") and "gravatar.com" not in address  # that is the author's portrait


def _media(item: Element, name: str) -> list[ItemPhoto]:
    """Return the photos in Media RSS's elements of one name. A photo's sizes are a group, or share their path."""
    photos = []
    for parent in (item, *item.iterfind(f"{_MEDIA}group")):
        sizes_by_photo = defaultdict(list)
        for size in filter(_is_photo, parent.iterfind(f"{_MEDIA}{name}[@url]")):
            is_one_photo = parent is not item or name == "thumbnail"
            sizes_by_photo["" if is_one_photo else without_size(size.attrib["url"])].append(size)
        for sizes in sizes_by_photo.values():
            caption = _media_text([*sizes, parent], "description") or _media_text([*sizes, parent], "text")
            if address := best_crop(size.attrib for size in sizes):
                photos.append(ItemPhoto(address, caption, _media_text([*sizes, parent], "credit")))
    return photos


def _media_text(elements: list[Element], name: str) -> str | None:
    return next(filter(None, [element.findtext(_MEDIA + name) for element in elements]), None)


def _enclosures(item: Element) -> list[ItemPhoto]:
    enclosures = [*item.iterfind("{*}enclosure"), *item.iterfind("{*}link[@rel='enclosure']")]
    return [ItemPhoto(element.get("url") or element.attrib["href"]) for element in filter(_is_photo, enclosures)]
