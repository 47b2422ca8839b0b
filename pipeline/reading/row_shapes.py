"""The stories of Arc's ANS, IPTC's ninjs and WordPress's REST API, as the rows that any table has."""

from collections.abc import Iterator
from typing import Any

from pipeline.reading.json_stream import dig, objects_at, text_at
from pipeline.reading.markdown import figure_html
from pipeline.reading.nyt_script import best_crop

Row = dict[str, Any]
_NINJS_BODIES = ("body_text", "body_html", "body_xhtml", "bodies")


def shape_of(row: Row) -> str | None:
    """By its first keys, since only the start of a file is looked at."""
    has_ans_keys = "content_elements" in row or row.keys() >= {"_id", "version", "headlines"}
    if has_ans_keys and row.get("type") in ("story", "gallery", None):
        return "Arc ANS"
    if "uri" in row and row.keys() & {*_NINJS_BODIES, "associations"}:
        return "ninjs"
    return "WordPress REST" if "featured_media" in row and "content" in row else None


def as_row(row: Row) -> Row:
    readers = {"Arc ANS": _ans, "ninjs": _ninjs, "WordPress REST": _wordpress}
    return readers[shape](row) if (shape := shape_of(row)) else row


def _ans_credit(image: Row) -> str | None:
    parties = (*objects_at(image, "credits", "by"), *objects_at(image, "credits", "affiliation"))
    return "/".join(filter(None, (text_at(party, "name") for party in parties))) or None


def _ans_html(elements: list[Row]) -> Iterator[str]:
    for element in elements:
        kind = element.get("type")
        if kind in ("text", "header"):
            yield f"<p>{text_at(element, 'content') or ''}</p>"
        elif kind == "image" and (address := text_at(element, "url")):
            yield figure_html(address, text_at(element, "caption"), _ans_credit(element))
        elif kind in ("list", "gallery", "quote") and element.get("subtype") != "pullquote":
            yield from _ans_html(objects_at(element, "items") + objects_at(element, "content_elements"))


def _ans(story: Row) -> Row:
    lead = [each for name in ("lead_art", "basic") if isinstance(each := dig(story, "promo_items", name), dict)]
    lead = [each for each in lead if each.get("type") in ("image", "gallery")][:1]
    return {
        "article": "".join(_ans_html(lead + objects_at(story, "content_elements"))),
        "article_id": story.get("_id"),
        "headline": text_at(story, "headlines", "basic"),
        "date": story.get("display_date") or story.get("publish_date"),
        "url": story.get("canonical_url"),
    }


def _listed(value: Any) -> list[Row]:
    """ninjs 1 keeps by name what later versions list."""
    found = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [each for each in found if isinstance(each, dict)]


def _ninjs_text(item: Row, plural: str, *singular: str) -> str | None:
    texts = (
        *(text_at(item, name) for name in singular),
        *(text_at(each, "value") for each in objects_at(item, plural)),
    )
    return next(filter(None, texts), None)


def _ninjs(item: Row) -> Row:
    photos = [
        {
            "image": best_crop([(each.get("href"), each.get("width")) for each in _listed(picture.get("renditions"))]),
            "caption": _ninjs_text(
                picture, "descriptions", "description_text", "description_html", "description_caption"
            ),
            "credit": text_at(picture, "byline") or text_at(picture, "by"),
        }
        for picture in _listed(item.get("associations"))
        if picture.get("type") == "picture"
    ]
    has_figures = "<img" in (text_at(item, "body_html") or "")
    return {
        "article": item["body_html"] if has_figures else _ninjs_text(item, "bodies", *_NINJS_BODIES[:-1]),
        "article_id": item["uri"],
        "headline": _ninjs_text(item, "headlines", "headline"),
        "date": item.get("firstcreated") or item.get("firstCreated") or item.get("versioncreated"),
        "images": photos,
    }


def _wordpress(post: Row) -> Row:
    """The featured photo is in a reply only if it was asked for with `_embed`."""
    media = next(iter(objects_at(post, "_embedded", "wp:featuredmedia")), {})
    image = text_at(media, "source_url") or text_at(post, "jetpack_featured_media_url")
    if not image:
        return post | (
            {"_notice": ("featured photo not in the reply", "add ?_embed")} if post["featured_media"] else {}
        )
    return {"image": image, "caption": text_at(media, "caption", "rendered"), "position": 0} | post
