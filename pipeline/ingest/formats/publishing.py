"""Reads the JSON of publishing systems: Ghost's export, and the stories of Arc, ninjs and WordPress's REST API."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import ijson

from pipeline.ingest.normalise import Notices
from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.dom import best_crop
from pipeline.reading.figures import figure_html
from pipeline.reading.files import InputFile
from pipeline.reading.json_files import dig, events, json_start, objects_at, text_at
from warehouse.scratch import scratch_database

Json = dict[str, Any]
_GHOST_SITE = "__GHOST_URL__/"  # stands for the site's own address; a backup has the photos under the rest of the path


def converter_of(story: Json) -> Callable[[Json], tuple[Json, Notices]] | None:
    """Return the function that makes a table's row of this story, if it is a publishing system's.

    Only keys that come early can tell, since only the start of a file is looked at.
    """
    has_arc_keys = "content_elements" in story or story.keys() >= {"_id", "version", "headlines"}
    if has_arc_keys and story.get("type") in ("story", "gallery", None):
        return _arc_row
    if "uri" in story and story.keys() & {"body_text", "body_html", "body_xhtml", "bodies", "associations"}:
        return _ninjs_row
    return _wordpress_row if "featured_media" in story and "content" in story else None


def _arc_row(story: Json) -> tuple[Json, Notices]:
    promoted = [dig(story, "promo_items", name) for name in ("lead_art", "basic")]
    lead = [item for item in promoted if dig(item, "type") in ("image", "gallery")][:1]
    row = {
        "article": "".join(_arc_html(lead + objects_at(story, "content_elements"))),
        "article_id": story.get("_id"),
        "headline": text_at(story, "headlines", "basic"),
        "date": story.get("display_date") or story.get("publish_date"),
        "url": story.get("canonical_url"),
    }
    return row, []


def _arc_html(elements: list[Json]) -> Iterator[str]:
    for element in elements:
        kind = element.get("type")
        if kind in ("text", "header"):
            yield f"<p>{text_at(element, 'content') or ''}</p>"
        elif kind == "image" and (address := text_at(element, "url")):
            parties = objects_at(element, "credits", "by") + objects_at(element, "credits", "affiliation")
            names = [party["name"] for party in parties if text_at(party, "name")]
            yield figure_html(address, text_at(element, "caption"), "/".join(names))
        elif kind in ("list", "gallery", "quote") and element.get("subtype") != "pullquote":
            yield from _arc_html(objects_at(element, "items") + objects_at(element, "content_elements"))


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


def _ninjs_row(item: Json) -> tuple[Json, Notices]:
    html = text_at(item, "body_html") or ""
    row = {
        "article": html if "<img" in html else _ninjs_text(item, "bodies", "body_text", "body_html", "body_xhtml"),
        "article_id": item["uri"],
        "headline": _ninjs_text(item, "headlines", "headline"),
        "date": item.get("firstcreated") or item.get("firstCreated") or item.get("versioncreated"),
        "images": [
            _ninjs_photo(part) for part in _ninjs_objects(item, "associations") if part.get("type") == "picture"
        ],
    }
    return row, []


def _wordpress_row(post: Json) -> tuple[Json, Notices]:
    """A post's own keys are a table's usual names. Its featured photo is there only if `_embed` was asked for."""
    media = next(iter(objects_at(post, "_embedded", "wp:featuredmedia")), {})
    if image := text_at(media, "source_url") or text_at(post, "jetpack_featured_media_url"):
        return {"image": image, "caption": text_at(media, "caption", "rendered"), "position": 0} | post, []
    return post, [("featured photo not in the reply", "add ?_embed")] if post["featured_media"] else []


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
    with closing(scratch_database()) as database:
        database.execute("CREATE TABLE captions (post PRIMARY KEY, caption)")
        for details in _ghost_table(file, "posts_meta"):
            row = (text_at(details, "post_id"), text_at(details, "feature_image_caption"))
            database.execute("INSERT OR REPLACE INTO captions VALUES (?, ?)", row)
        for number, post in enumerate(_ghost_table(file, "posts"), 1):
            post_id = text_at(post, "id")
            if dig(post, "type") == "page" or dig(post, "status") not in (None, "published", "sent"):
                yield Unusable(f"post {number}", "not a published post", text_at(post, "title"), article_id=post_id)
                continue
            image = _ghost_text(post, "feature_image")
            (caption,) = database.execute("SELECT max(caption) FROM captions WHERE post = ?", [post_id]).fetchone()
            yield Entry(
                f"post {number}",
                article_id=post_id,
                article=_ghost_text(post, "html") or _ghost_text(post, "plaintext"),
                headline=text_at(post, "title"),
                date=str(dig(post, "published_at") or ""),
                image=image,
                caption=caption if image else None,
                position=0 if image else None,
            )
