"""Reads the JSON of publishing systems: Ghost's export, and the stories of Arc, ninjs and WordPress's REST API."""

import datetime
import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any
from zoneinfo import ZoneInfo

import ijson

from pipeline.ingest.normalise import Notices
from pipeline.ingest.source import UNPUBLISHED, Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.dom import best_crop
from pipeline.reading.figures import figure_html
from pipeline.reading.files import InputFile
from pipeline.reading.json_files import dig, events, json_start, objects_at, text_at
from warehouse.scratch import scratch_database

Json = dict[str, Any]
_GHOST_SITE = "__GHOST_URL__/"  # stands for the site's own address; a backup has the photos under the rest of the path
_CUT_EXCERPT = re.compile(r"\[(?:…|&hellip;|&#8230;|\.\.\.)\]|more-link")  # "The ferry sailed on [&hellip;]"


def converter_of(story: Json) -> Callable[[Json], tuple[Json, Notices]] | None:
    """Return the function that makes a table's row of this story, if it is a publishing system's.

    Only keys that come early can tell, since only the start of a file is looked at.
    """
    has_arc_keys = "content_elements" in story or (
        "_id" in story and story.keys() & {"headlines", "additional_properties"}
    )
    if has_arc_keys and story.get("type") in ("story", "gallery", None):
        return _arc_row
    if "uri" in story and story.keys() & {"body_text", "body_html", "body_xhtml", "bodies", "associations"}:
        return _ninjs_row
    return _wordpress_row if "featured_media" in story and "content" in story else None


def _arc_row(story: Json) -> tuple[Json, Notices]:
    promoted = [dig(story, "promo_items", name) for name in ("lead_art", "basic")]
    leads = [item for item in promoted if _arc_type(item) in ("image", "gallery")]
    lead = sorted(leads, key=lambda item: item["type"] == "reference")[:1]  # A whole one beats a reference.
    elements = list(_arc_flattened(lead + objects_at(story, "content_elements")))
    row = {
        "article": "".join(map(_arc_html, elements)),
        "article_id": story.get("_id"),
        "headline": text_at(story, "headlines", "basic"),
        "date": story.get("display_date") or story.get("publish_date"),
        "url": story.get("canonical_url"),
        "status": "unpublished" if dig(story, "revision", "published") is False else None,
    }
    unread = [part for part in elements if _arc_type(part) in ("image", "gallery") and not text_at(part, "url")]
    detail = f"{len(unread)} photos or galleries are only references; export from the Content API"
    return row, [("photo not in the export", detail)] if unread else []


def _arc_type(element: Any) -> Any:
    """Return an element's type, or that of what it refers to."""
    return dig(element, "referent", "type") if dig(element, "type") == "reference" else dig(element, "type")


def _arc_flattened(elements: list[Json]) -> Iterator[Json]:
    for element in elements:
        if element.get("type") not in ("list", "gallery", "quote"):
            yield element
        elif element.get("subtype") != "pullquote":
            yield from _arc_flattened(objects_at(element, "items") + objects_at(element, "content_elements"))


def _arc_html(element: Json) -> str:
    if element.get("type") in ("text", "header"):
        return f"<p>{text_at(element, 'content') or ''}</p>"
    if element.get("type") == "image" and (address := text_at(element, "url")):
        credits = element.get("vanity_credits") or element.get("credits")  # readers are shown the former
        parties = objects_at(credits, "by") + objects_at(credits, "affiliation")
        names = [party["name"] for party in parties if text_at(party, "name")]
        return figure_html(address, text_at(element, "caption"), "/".join(names))
    return ""


def _ninjs_objects(item: Json, name: str) -> list[Json]:
    """Return the objects that ninjs 1 keeps by name, and later versions in a list."""
    if isinstance(item.get(name), dict):
        return [value for value in item[name].values() if isinstance(value, dict)]
    return objects_at(item, name)


def _ninjs_text(item: Json, list_name: str, *names: str) -> str | None:
    """Return a text that ninjs 1 keeps under one of `names`, and later versions in a list."""
    texts = [text_at(item, name) for name in names] + [text_at(part, "value") for part in objects_at(item, list_name)]
    return next(filter(None, texts), None)


def _ninjs_photo(picture: Json) -> Json:
    return {
        "image": best_crop(_ninjs_objects(picture, "renditions"), "href"),
        "caption": _ninjs_text(picture, "descriptions", "description_text", "description_html", "description_caption"),
        "credit": text_at(picture, "byline") or text_at(picture, "by"),
    }


def _why_withheld(item: Json) -> str | None:
    """Return why an item may not be published, if there is a reason."""
    embargo = text_at(item, "embargoed") or text_at(item, "embargoedUntil") or ""
    if embargo[:10] >= datetime.date.today().isoformat():
        return "embargoed"
    status = text_at(item, "pubstatus") or text_at(item, "pubStatus")
    return None if status == "usable" else status


def _ninjs_row(item: Json) -> tuple[Json, Notices]:
    body = text_at(item, "body_html") or ""
    pictures = [part for part in _ninjs_objects(item, "associations") if part.get("type") == "picture"]
    dates = map(item.get, ("firstcreated", "firstCreated", "versioncreated", "versionCreated"))
    row = {
        "article": body if "<img" in body else _ninjs_text(item, "bodies", "body_text", "body_html", "body_xhtml"),
        "article_id": item["uri"],
        "headline": _ninjs_text(item, "headlines", "headline"),
        "date": next(filter(None, dates), None),
        "images": [_ninjs_photo(picture) for picture in pictures if not _why_withheld(picture)],
        "status": _why_withheld(item),
    }
    held = list(filter(_why_withheld, pictures))
    return row, [("photo withheld", f"{len(held)} left out")] if held else []


def _wordpress_row(post: Json) -> tuple[Json, Notices]:
    """A post's own keys are a table's usual names. Its featured photo is there only if `_embed` was asked for."""
    if dig(post, "content", "protected") or post.get("password"):
        post = post | {"status": "protected"}
    media = next(iter(objects_at(post, "_embedded", "wp:featuredmedia")), {})
    image = text_at(media, "source_url") or text_at(post, "jetpack_featured_media_url")
    if not image:
        return post, [("featured photo not in the reply", "add ?_embed")] if post["featured_media"] else []
    row = {"image": image, "position": 0} | post
    caption = text_at(media, "caption", "rendered")
    if caption and _CUT_EXCERPT.search(caption):  # for want of a caption, WordPress gives the description's start
        return row, [("excerpt taken for no caption", caption[:80])]
    return {"caption": caption} | row, []


def recognise_ghost(request: ImportRequest) -> Source | None:
    file = request.only_file(_is_ghost_export)
    return Source(files=[file.path], root=request.folder, read=lambda: _ghost_entries(file)) if file else None


def _is_ghost_export(file: InputFile) -> bool:
    """Ghost wraps its export in a list named `db`, and the tools that write for it do not."""
    document = json_start(file)
    if wrapped := objects_at(document, "db"):
        return isinstance(wrapped[0].get("data"), dict) and bool(dig(wrapped[0], "meta", "version"))
    return isinstance(dig(document, "data"), dict) and bool(dig(document, "meta", "exported_on"))


def _ghost_table(file: InputFile, name: str) -> Iterator[Any]:
    prefix = "db.item.data" if dig(json_start(file), "db") else "data"
    return ijson.items(events(file), f"{prefix}.{name}.item")


def _ghost_text(post: Any, name: str) -> str | None:
    return (text_at(post, name) or "").replace(_GHOST_SITE, "") or None


def _ghost_entries(file: InputFile) -> Entries:
    zones = [row for row in _ghost_table(file, "settings") if dig(row, "key") in ("timezone", "active_timezone")]
    zone = text_at(zones[0], "value") if zones else None
    with closing(scratch_database()) as database:
        database.execute("CREATE TABLE captions (post PRIMARY KEY, caption)")
        for details in _ghost_table(file, "posts_meta"):
            row = (text_at(details, "post_id"), text_at(details, "feature_image_caption"))
            database.execute("INSERT OR REPLACE INTO captions VALUES (?, ?)", row)
        for number, post in enumerate(_ghost_table(file, "posts"), 1):
            post_id = text_at(post, "id")
            status = "page" if dig(post, "type") == "page" else text_at(post, "status")
            if status not in (None, "published", "sent"):
                yield Unusable(f"post {number}", UNPUBLISHED, status, article_id=post_id)
                continue
            image = _ghost_text(post, "feature_image")
            (caption,) = database.execute("SELECT max(caption) FROM captions WHERE post = ?", [post_id]).fetchone()
            yield Entry(
                f"post {number}",
                article_id=post_id,
                article=_ghost_text(post, "html") or _mobiledoc_html(post) or _ghost_text(post, "plaintext"),
                headline=text_at(post, "title"),
                date=_local_time(str(dig(post, "published_at") or ""), zone),
                image=image,
                caption=(caption or text_at(post, "feature_image_caption")) if image else None,
                position=0 if image else None,
            )


def _local_time(utc: str, zone: str | None) -> str:
    """Return a time in the site's own zone, so that an American evening's story is not dated the next day."""
    with suppress(ValueError, KeyError, OSError, OverflowError):
        moment = datetime.datetime.fromisoformat(utc)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).astimezone(ZoneInfo(zone or "UTC")).isoformat()
    return utc


def _mobiledoc_html(post: Any) -> str:
    """Return a body that is only cards of HTML, as Ghost's WordPress plug-in exports it. Any other gives nothing."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        document = json.loads(_ghost_text(post, "mobiledoc") or "")
        if len(document["sections"]) == len(document["cards"]):
            return "".join(card["html"] for _, card in document["cards"])
    return ""
