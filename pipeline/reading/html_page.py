"""One article page: its headline, date, paragraphs and captioned photos."""

import json
import re
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pipeline.reading.addresses import photo_key
from pipeline.reading.clean import one_line, without_markup
from pipeline.reading.dom import Node, ancestors, attribute, common_ancestor, lineage, names, parse, remove
from pipeline.reading.figures import Figure, Photo, find_photos, is_framed, without_repeats
from pipeline.reading.json_stream import dig, text_at
from pipeline.reading.nyt_script import preloaded_story
from pipeline.reading.page_body import Paragraph, body_of, is_beside_the_story

_BOT_CHECK = re.compile(
    r"enable JS and disable any ad blocker|captcha-delivery\.com"
    r"|<title>\s*(Just a moment|Access Denied|Attention Required)"
    r"|verify (that )?you are (a )?human|are you a robot",
    re.IGNORECASE,
)
_UNSEEN = ".visually-hidden, .screen-reader-text"
_NOT_OF_THE_STORY = re.compile(
    r"\b(?:teasers?|promo|recirc\w*|recommend\w*|trending|popular|(?:read|also|more) (?:more|next|read|stories)"
    r"|authors?|avatar|bio|byline|logo|advert\w*|sponsor\w*)\b"
)
_PHOTO_FILE = re.compile(r"\.(?:jpe?g|png|webp|gif|avif)\b|attachment|^#|^javascript:|^$", re.IGNORECASE)
_DATES = (
    "meta[property='article:published_time'], meta[property='article:published'], meta[name='article:published']",
    "[itemprop~=datePublished], meta[name=pdate], meta[name=date]",
    "article time[datetime]",
)


@dataclass(frozen=True)
class Page:
    headline: str | None
    date: str | None
    url: str | None
    paragraphs: list[str]
    figures: list[Figure]
    blocked: bool  # a bot check was served instead of the article


def parse_page(html: str) -> Page:
    tree = parse(html)
    linked_date = re.search(r'"datePublished"\s*:\s*"([^"]+)"', html)
    date = _first_value(tree, *_DATES) or (linked_date and linked_date[1])
    url = _first_value(tree, "meta[property='og:url']", "link[rel=canonical][href^=http]")
    linked = list(_linked_figures(tree))
    remove(tree.css("script, style, template, svg"))
    for node in tree.css("figcaption br, h1 br, [class*=aption] br"):
        node.replace_with(" ")
    order = {node.mem_id: at for at, node in enumerate(tree.root.traverse(include_text=True))}
    photos, captions = find_photos(tree.root)
    photos = [photo for photo in photos if is_framed(photo) and not _links_away(photo)]
    remove([*captions, *tree.css(_UNSEEN)])
    body = body_of(tree)
    story = _story(tree, body)
    titles = (story.css_first("h1"), tree.css_first("h1[class*=title]:not([class*=site]), h1[class*=headline]"))
    headline = next(filter(None, map(_text, titles)), None) or _first_value(tree, "meta[property='og:title']")
    headline = headline or _text(tree.css_first("h1")) or _text(tree.css_first("title"))
    starts = [order.get(each.start.mem_id, 0) for each in body]
    placed = sorted((order[photo.node.mem_id], at) for at, photo in enumerate(photos))
    own = [(photos[at], bisect(starts, place)) for place, at in placed]
    figures = [photo.figure(position) for photo, position in own if _belongs(photo, position, story, body)]
    paragraphs, figures = _without_captions([each.text for each in body], _with_linked(figures, linked))
    script_paragraphs, script_figures = preloaded_story(html)
    if script_paragraphs and (len(script_figures) > len(figures) or not paragraphs):
        paragraphs, figures = _without_captions(script_paragraphs, script_figures)
    blocked = not figures and sum(map(len, paragraphs)) < 1000 and _BOT_CHECK.search(html) is not None
    return Page(headline, date, url, paragraphs, figures, blocked)


def _text(node: Node) -> str | None:
    return None if node is None else one_line(node.text())


def _first_value(tree: Any, *selectors: str) -> str | None:
    nodes = (node for selector in selectors for node in tree.css(selector))
    values = (node.attributes.get(name) for node in nodes for name in ("content", "datetime", "href"))
    return next(filter(None, values), None)


def _story(tree: Any, body: list[Paragraph]) -> Node:
    """The element that holds the body, and with it the headline and lead photo."""
    around = list(ancestors(body[len(body) // 2].block)) if body else []
    return next((node for tag in ("article", "main") for node in around if node.tag == tag), tree.root)


def _links_away(photo: Photo) -> bool:
    """A teaser's photo is a link to its story. The story's own may be a link too, but has a caption outside it."""
    links = [node for node in (*ancestors(photo.node), *photo.node.css("a:has(img)")) if node.tag == "a"]
    away = [link for link in links if not _PHOTO_FILE.search(attribute(link, "href"))]
    return any(link.text().strip() or not photo.figure(0).caption for link in away)


def _belongs(photo: Photo, position: int, story: Node, body: list[Paragraph]) -> bool:
    """Whether a photo is the story's. Only the elements that hold the photo and not the body can speak against it."""
    if not body:
        return False
    middle = body[len(body) // 2].block
    shared = lineage(middle)
    apart = [node for node in (photo.node, *ancestors(photo.node)) if node.mem_id not in shared]
    if any(is_beside_the_story(node) or _NOT_OF_THE_STORY.search(names(node)) for node in apart):
        return False
    if any(node.tag == "article" and not node.css_first("h1") for node in apart):
        return False
    is_inside = story.tag != "html" and story.mem_id in lineage(photo.node)
    if 0 < position < len(body) or (is_inside and position == 0):
        return True
    if position == 0:
        return bool(photo.words) or story.tag == "html"
    around = common_ancestor(body[0].block.parent, body[-1].block.parent)
    return around.mem_id in lineage(photo.node) or (is_inside and photo.figure(0).caption is not None)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _linked_figures(tree: Any) -> Iterator[Figure]:
    """The article's captioned photos in the page's JSON-LD."""
    things = []
    for script in tree.css("script[type='application/ld+json']"):
        with suppress(ValueError, RecursionError):
            for top in _objects(json.loads(script.text(), strict=False)):
                things += [top, *_objects(top.get("@graph"))]
    by_id = {str(thing.get("@id")): thing for thing in things if "@id" in thing}
    for thing in things:
        for image in _objects(thing.get("image")) if re.search("Article|Posting", str(thing.get("@type"))) else ():
            image = by_id.get(str(image.get("@id")), {}) | image
            address = text_at(image, "url") or text_at(image, "contentUrl")
            caption = one_line(without_markup(text_at(image, "caption") or ""))
            if address and caption and caption != dig(thing, "headline"):
                yield Figure((address,), caption, text_at(image, "creditText"), 0)


def _with_linked(figures: list[Figure], linked: list[Figure]) -> list[Figure]:
    """JSON-LD names other sizes of the photos, so it adds one only to a page that shows none with a caption."""
    if not any(figure.caption for figure in figures) and linked:
        shown = {photo_key(figure.addresses[0]) for figure in figures}
        figures = figures + ([each for each in linked if photo_key(each.addresses[0]) in shown] or linked[:1])
    return without_repeats(figures)


def _without_captions(paragraphs: list[str], figures: list[Figure]) -> tuple[list[str], list[Figure]]:
    """Drop paragraphs that repeat a caption, as some layouts have. A model would learn to copy them."""
    captions = {"", *(figure.caption for figure in figures)}
    kept = [paragraph not in captions for paragraph in paragraphs]
    moved = [figure._replace(position=sum(kept[: figure.position])) for figure in figures]
    return [paragraph for paragraph in paragraphs if paragraph not in captions], moved
