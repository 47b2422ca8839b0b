"""A WordPress export (WXR), in one file or several."""

import html
import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from xml.etree.ElementTree import Element

from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.markdown import figure_html
from pipeline.reading.xml_stream import elements, root_name
from pipeline.text_tables import counted
from warehouse.scratch import scratch_database

log = logging.getLogger(__name__)
_NO_STORY = re.compile(r"attachment|page|revision|nav_menu_item|custom_css|oembed_cache|wp_.*|acf-.*")
_GALLERY = re.compile(r'\[gallery\b[^][]{0,200}?\bids="([\d, ]*+)"[^][]{0,200}\]')
_NOT_TEXT = re.compile(
    r"<!-- ?/?(?:wp:|more|nextpage)[^<>]*+>|\[embed\][^][]*+\[/embed\]|\[/?(?:video|audio|gallery)\b[^][]*+\]"
)


def recognise(request: ImportRequest) -> Source | None:
    starts = ((file.path, file.text(2**14)) for file in request.files)
    files = [path for path, start in starts if root_name(start) == "rss" and "wordpress.org/export/" in start]
    return (
        Source(format="WordPress export", files=files, root=request.folder, read=lambda: _read(files))
        if files
        else None
    )


def _field(item: Element, name: str) -> str | None:
    return (item.findtext(f"{{*}}{name}") or "").strip() or None


def _encoded(item: Element, namespace: str) -> str | None:
    return next((each.text for each in item.iterfind("{*}encoded") if f"/{namespace}/" in each.tag), None)


def _attachments(files: list[Path]) -> Iterator[tuple[str | None, ...]]:
    for item in (item for path in files for item in elements(path, ["item"])):
        if address := _field(item, "attachment_url"):
            yield _field(item, "post_id"), address, _encoded(item, "excerpt")


def _entry(item: Element, location: str, library: sqlite3.Connection) -> Entry:
    notices = []

    def photo(number: str) -> tuple[str | None, str | None]:
        found = library.execute("SELECT address, caption FROM photos WHERE id = ?", [number.strip()]).fetchone()
        if not found:
            notices.append(("photo not in the export", f'attachment {number.strip()}; export "All content"'))
        return found or (None, None)

    def gallery(shortcode: re.Match[str]) -> str:
        photos = map(photo, filter(str.strip, shortcode[1].split(",")))
        return "".join(figure_html(address, caption) for address, caption in photos if address)

    details = {_field(each, "meta_key"): _field(each, "meta_value") for each in item.iterfind("{*}postmeta")}
    image, caption = photo(featured) if (featured := details.get("_thumbnail_id")) else (None, None)
    body = _NOT_TEXT.sub("", _GALLERY.sub(gallery, _encoded(item, "content") or ""))
    return Entry(
        location,
        article=body,
        article_id=_field(item, "post_id"),
        headline=html.unescape(item.findtext("title") or ""),
        url=item.findtext("link"),
        date=_field(item, "post_date"),
        image=image,
        caption=caption,
        position=0 if image else None,
        notices=tuple(notices),
    )


def _read(files: list[Path]) -> Entries:
    others = Counter[str]()
    with closing(scratch_database()) as library:
        library.execute("CREATE TABLE photos (id PRIMARY KEY, address, caption)")
        library.executemany("INSERT OR REPLACE INTO photos VALUES (?, ?, ?)", _attachments(files))
        for path in files:
            for number, item in enumerate(elements(path, ["item"]), 1):
                location, kind = f"item {number} of {path.name}", _field(item, "post_type") or "post"
                if _NO_STORY.fullmatch(kind):
                    others[kind] += 1
                elif (status := _field(item, "status")) not in (None, "publish"):
                    yield Unusable(location, "not a published post", status, article_id=_field(item, "post_id"))
                else:
                    yield _entry(item, location, library)
    if others:
        log.info("Items that are no posts: %s.", counted(others))
