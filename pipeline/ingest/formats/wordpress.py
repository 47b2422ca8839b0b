"""Reads a WordPress export (WXR), in one file or several, with its featured photos, galleries and shortcodes."""

import html
import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from xml.etree.ElementTree import Element

from pipeline.ingest.formats.rss import ItemPhoto, damage_notices, items_of, root_name
from pipeline.ingest.normalise import Notices
from pipeline.ingest.source import UNPUBLISHED, Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.figures import figure_html
from pipeline.reading.files import PHOTO_SUFFIXES, InputFile
from pipeline.reading.markdown import attributes_in
from pipeline.text_tables import counted
from warehouse.scratch import scratch_database

log = logging.getLogger(__name__)
# WordPress's own types, such as "wp_block", which nobody would take for stories.
_INTERNAL_TYPE = re.compile(r"attachment|revision|nav_menu_item|custom_css|oembed_cache|wp_.*|acf-.*")
_CREDIT_KEYS = ("_media_credit", "credit")
_EMBED = re.compile(r"\[embed\b[^][]*+\][^][]*+\[/embed\]")  # "[embed]https://example.org/1[/embed]"
_SHORTCODE = re.compile(r"\[(/?)([a-z][\w-]{0,60}+)((?:\s[^][]*+)?)\]")  # '[gallery ids="9"]', "[/vc_row]", "[sic]"
_PHOTO_SHORTCODE = re.compile("gallery|image|photo|slide|carousel")  # in "vc_single_image"
_LAYOUT_SHORTCODE = re.compile("row|column|section|text")  # in "et_pb_row"
_ID_ATTRIBUTES = ("ids", "include", "image", "images", "gallery_ids")


def recognise(request: ImportRequest) -> Source | None:
    def matches(file: InputFile) -> bool:
        return root_name(file) == "rss" and "wordpress.org/export/" in file.start_text()

    files = request.matching(matches)
    paths = [file.path for file in files]
    post_types = request.settings.post_types.replace(",", " ").split()
    return Source(files=paths, root=request.folder, read=lambda: _entries(files, post_types)) if files else None


def _field(item: Element, name: str) -> str | None:
    return (item.findtext(f"{{*}}{name}") or "").strip() or None


def _encoded(item: Element, namespace: str) -> str | None:
    """Return the text of `<content:encoded>` or of `<excerpt:encoded>`, which only their namespaces tell apart."""
    return next((field.text for field in item.iterfind("{*}encoded") if f"/{namespace}/" in field.tag), None)


def _custom_field(item: Element, *keys: str) -> str | None:
    values = {_field(pair, "meta_key"): _field(pair, "meta_value") for pair in item.iterfind("{*}postmeta")}
    return next(filter(None, map(values.get, keys)), None)


def _media_library(files: list[InputFile]) -> sqlite3.Connection:
    """Return a database of the attachments. They are read first, since a post may come before those that it shows."""
    library = scratch_database()
    library.executescript("""
        CREATE TABLE photos (id INTEGER UNIQUE, post INTEGER, menu_order INTEGER, address, caption, credit);
        CREATE INDEX by_post ON photos (post);
        CREATE INDEX by_address ON photos (address);
    """)
    for file in files:
        for _, item in items_of(file):
            if address := _field(item, "attachment_url"):
                numbers = [_field(item, name) for name in ("post_id", "post_parent", "menu_order")]
                photo = ItemPhoto(address, _encoded(item, "excerpt"), _custom_field(item, *_CREDIT_KEYS))
                library.execute("INSERT OR REPLACE INTO photos VALUES (?, ?, ?, ?, ?, ?)", (*numbers, *photo))
    return library


def _entries(files: list[InputFile], post_types: Collection[str]) -> Entries:
    """Yield only the `post_types`, since plug-ins keep such things as readers' messages as published items too."""
    other_types = Counter[str]()
    with closing(_media_library(files)) as library:
        for file in files:
            for location, item in items_of(file):
                post_type = _field(item, "post_type") or "post"
                status = "protected" if _field(item, "post_password") else _field(item, "status")
                if post_type in post_types and status in (None, "publish"):
                    yield _Post(item, library).entry(location)
                elif post_type in post_types:
                    yield Unusable(location, UNPUBLISHED, status, article_id=_field(item, "post_id"))
                elif not _INTERNAL_TYPE.fullmatch(post_type):
                    other_types[post_type] += 1
    if other_types:
        log.warning("Left out, as no posts: %s. If a type holds stories, add it to --post-types.", counted(other_types))


class _Post:
    def __init__(self, item: Element, library: sqlite3.Connection) -> None:
        self._item = item
        self._library = library
        self._id = _field(item, "post_id")
        self._body = _EMBED.sub("", _encoded(item, "content") or "")
        self._closed_shortcodes = {name for slash, name, _ in _SHORTCODE.findall(self._body) if slash}
        self._missing: list[str] = []  # the photos that it shows and the export lacks

    def entry(self, location: str) -> Entry:
        featured_id = _custom_field(self._item, "_thumbnail_id")
        featured = self._attachment(featured_id) if featured_id else None
        body = _SHORTCODE.sub(self._shortcode_as_html, self._body)
        notices: Notices = damage_notices(self._item)
        if self._missing:
            notices.append(("photo not in the export", f"{len(self._missing)}: {', '.join(self._missing)[:200]}"))
        return Entry(
            location,
            article=body,
            article_id=self._id,
            headline=html.unescape(self._item.findtext("title") or ""),
            url=self._item.findtext("link"),
            date=_field(self._item, "post_date"),
            image=featured.address if featured else None,
            caption=featured.caption if featured else None,
            credit=featured.credit if featured else None,
            position=0 if featured else None,
            notices=tuple(notices),
        )

    def _attachment(self, number: str) -> ItemPhoto | None:
        row = self._library.execute("SELECT address, caption, credit FROM photos WHERE id = ?", [number]).fetchone()
        if not row:
            self._missing.append(f"attachment {number}")
        return ItemPhoto(*row) if row else None

    def _shortcode_as_html(self, shortcode: re.Match[str]) -> str:
        """Return a shortcode's photos as figures, and drop any other. Words in brackets, such as "[sic]", stay."""
        slash, name, attributes = shortcode.groups()
        is_shortcode = (
            "=" in attributes or "_" in name or name in self._closed_shortcodes or shortcode[0] == "[gallery]"
        )
        if not is_shortcode or name in ("caption", "media-credit"):  # those two are read in any source's bodies
            return shortcode[0]
        if not slash and _PHOTO_SHORTCODE.search(name):
            photos = self._photos_of(name, attributes_in(attributes))
            return "".join(figure_html(*photo) for photo in photos if photo)
        return "\n\n" if _LAYOUT_SHORTCODE.search(name) else ""

    def _photos_of(self, name: str, given: dict[str, str]) -> list[ItemPhoto | None]:
        """Return the photos that a shortcode's attributes name, by address or by id, with None for a missing one."""
        if address := given.get("src"):
            query = "SELECT address, caption, credit FROM photos WHERE address = ?"
            row = self._library.execute(query, [address]).fetchone()
            return [ItemPhoto(*row) if row else ItemPhoto(address)]
        listed = " ".join(given.get(attribute, "") for attribute in _ID_ATTRIBUTES)
        numbers = listed.replace(",", " ").split()
        if name == "gallery" and not numbers:  # it shows the photos that were uploaded to the post
            query = "SELECT id, address FROM photos WHERE post = ? ORDER BY menu_order, id"
            excluded = given.get("exclude", "").replace(",", " ").split()
            for number, address in self._library.execute(query, [given.get("id", self._id)]):
                if str(number) not in excluded and address.partition("?")[0].lower().endswith(tuple(PHOTO_SUFFIXES)):
                    numbers.append(str(number))
        if not numbers:
            self._missing.append(f"[{name}]")
        return [self._attachment(number) for number in numbers]
