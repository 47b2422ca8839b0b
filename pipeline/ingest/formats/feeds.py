"""Saved RSS and Atom feeds."""

import html
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from pipeline.ingest.source import Entries, Entry, ImportRequest, Source
from pipeline.reading.addresses import photo_key
from pipeline.reading.nyt_script import best_crop
from pipeline.reading.xml_stream import elements, local_name, root_name

_MEDIA = "{http://search.yahoo.com/mrss/}"


def recognise(request: ImportRequest) -> Source | None:
    files = [file.path for file in request.files if root_name(file.text(2**14)) in ("rss", "feed", "RDF")]
    return Source(format="feed", files=files, root=request.folder, read=lambda: _read(files)) if files else None


def _text(item: Element, *names: str) -> str | None:
    """Of the first of these that the item has, as HTML. Media RSS uses the same names for a photo's fields."""
    for element in (each for name in names for each in item.iterfind(f"{{*}}{name}") if _MEDIA not in each.tag):
        for inner in element.iter() if len(element) else ():  # Atom's XHTML
            inner.tag = local_name(inner)
        if text := ((element.text or "") + "".join(tostring(part, "unicode") for part in element)).strip():
            return html.escape(text) if element.get("type") == "text" else text
    return None


def _is_photo(element: Element) -> bool:
    return (element.get("medium") or element.get("type") or "image").startswith("image")


def _photos(item: Element) -> Iterator[tuple[str, str | None, str | None]]:
    """Address, caption and credit. The sizes of one photo are a group, or share their path."""
    sizes: dict[object, list[tuple[Element, Element]]] = {}
    for parent in (item, *item.iterfind(f"{_MEDIA}group")):
        for each in filter(_is_photo, parent.iterfind(f"{_MEDIA}content")):
            if "gravatar.com" not in each.get("url", ""):  # WordPress lists the author's portrait
                sizes.setdefault(photo_key(each.get("url", "")) if parent is item else parent, []).append(
                    (each, parent)
                )
    for group in sizes.values():
        around = [*(each for each, _ in group), group[0][1]]
        caption, credit = (
            next(filter(None, (each.findtext(_MEDIA + name) for each in around)), None)
            for name in ("description", "credit")
        )
        if address := best_crop([(each.get("url"), each.get("width")) for each, _ in group]):
            yield address, caption, credit
    for each in () if sizes else (*item.iterfind("{*}enclosure"), *item.iterfind("{*}link[@rel='enclosure']")):
        if _is_photo(each) and (address := each.get("url") or each.get("href")):
            yield address, None, None


def _read(files: list[Path]) -> Entries:
    for path in files:
        for number, item in enumerate(elements(path, ["item", "entry"]), 1):
            links = (
                each.get("href") for each in item.iterfind("{*}link") if each.get("rel", "alternate") == "alternate"
            )
            body = _text(item, "encoded", "content")
            entry = Entry(
                f"item {number} of {path.name}",
                article=body or _text(item, "description", "summary"),
                headline=_text(item, "title"),
                url=next(filter(None, links), None) or _text(item, "link"),
                date=_text(item, "pubDate", "published", "date", "updated"),
                notices=() if body else (("summary only", "the feed has no full text"),),
            )
            photos = [
                replace(entry, image=image, caption=caption, credit=credit) for image, caption, credit in _photos(item)
            ]
            yield from photos or [entry]
