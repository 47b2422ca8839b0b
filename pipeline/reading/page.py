"""Reads an article's page: its headline, date, paragraphs and photos.

Unless the page marks its story, trafilatura says which text it is. The page's elements say where each photo stands.
"""

import email
import json
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from pipeline.reading import dom
from pipeline.reading.clean import one_line, without_markup
from pipeline.reading.dom import Node, attribute, ids, is_within, lineage, without_size
from pipeline.reading.figures import Figure, Photo, find_photos, stray_captions, without_repeats
from pipeline.reading.files import decode_text
from pipeline.reading.json_files import text_at
from pipeline.reading.nyt_script import preloaded_story

# "From: <Saved by Blink>\r\n...Content-Type: multipart/related"
MHTML = re.compile(rb"(?:From|MIME-Version|Subject|Date|Snapshot-[\w-]+):.{0,4000}?multipart/related", re.DOTALL)
_BOT_CHECK = re.compile(  # "<title>Just a moment"
    r"(?i)enable JS and disable any ad blocker|captcha-delivery\.com|verify (that )?you are (a )?human|are you a robot"
    r"|<title>\s*(Just a moment|Access Denied|Attention Required)"
)
_SIDE_CLASS = re.compile(  # "related-posts"
    r"(?:^|[\s_-])(?:comments?|related|relatedposts|sidebar|newsletter|share|ad)(?:$|[\s_-])"
)
_TEASER_NAME = re.compile(  # "read next", "author bio"
    r"\b(?:teasers?|promo|recirc\w*|recommend\w*|trending|popular|(?:read|also|more) (?:more|next|read|stories)"
    r"|authors?|avatar|bio|byline|logo|advert\w*|sponsor\w*)\b"
)
_LINK_TO_PHOTO = re.compile(r"(?i)\.(?:jpe?g|png|webp|gif|avif)\b|attachment|^#|^javascript:|^$")  # "big.jpg", "#zoom"
_JSON_LD_DATE = re.compile(r'"datePublished"\s*:\s*"([^"]+)"')  # '"datePublished": "2024-03-04"'
_DATE_SELECTORS = (
    "meta[property='article:published_time'], meta[property='article:published'], meta[name='article:published']",
    "[itemprop~=datePublished], meta[name=pdate], meta[name=date]",
    "article time[datetime]",
)
_NYT_PARAGRAPHS = "p.story-body-text, .story-subheading, .StoryBodyCompanionColumn :is(p, h2, h3, li)"
_PROSE = ("p", "li", "h2", "h3", "h4", "h5", "h6")
_DISTINCT_LETTERS = 40  # a text of so many is unlikely to be elsewhere in the page by chance


class SavedPage(NamedTuple):
    html: str
    url: str | None
    photos: dict[str, bytes]  # by address


class Page(NamedTuple):
    headline: str | None
    date: str | None
    url: str | None
    paragraphs: list[str]
    figures: list[Figure]
    notices: tuple[tuple[str, str], ...]  # of the story's photos and captions that were left out
    blocked: bool = False  # a bot check was served in place of the article


class _Paragraph(NamedTuple):
    text: str
    start: Node  # its first text node
    block: Node


def unpack_page(content: bytes, name: object, encoding: str = "") -> SavedPage:
    """Return the parts of a page that a browser saved as one MHTML file. Any other file is its own text."""
    if not MHTML.match(content):
        return SavedPage(decode_text(content, name, encoding), None, {})
    html = url = None
    photos = {}
    for part in email.message_from_bytes(content).walk():
        payload = part.get_payload(decode=True)
        location = part.get("Content-Location") or f"cid:{str(part.get('Content-ID')).strip('<>')}"
        address = "".join(str(location).split())
        if isinstance(payload, bytes) and part.get_content_maintype() == "image":
            photos[address] = payload
        elif isinstance(payload, bytes) and part.get_content_type() == "text/html" and html is None:
            html = decode_text(payload, name, encoding or part.get_content_charset(""))
            url = address if address.startswith("http") else None
    return SavedPage(html or "", url, photos)


def parse_page(html: str) -> Page:
    tree = dom.parse(html)
    json_ld_date = _JSON_LD_DATE.search(html)
    date = _first_value(tree, *_DATE_SELECTORS) or (json_ld_date[1] if json_ld_date else None)
    url = _first_value(tree, "meta[property='og:url']", "link[rel=canonical][href^=http]")
    json_ld_figures = list(_json_ld_figures(tree))
    headline, paragraphs, figures, notices = _read_story(tree)
    if not any(figure.caption for figure in figures):
        # JSON-LD names other sizes of the photos, so it is used only where the page shows no caption.
        shown = {without_size(figure.addresses[0]) for figure in figures}
        of_shown_photos = [figure for figure in json_ld_figures if without_size(figure.addresses[0]) in shown]
        figures += of_shown_photos or json_ld_figures[:1]
    figures = without_repeats(figures)
    script_paragraphs, script_figures = preloaded_story(html)
    if script_paragraphs and (len(script_figures) > len(figures) or not paragraphs):
        paragraphs, figures = script_paragraphs, script_figures
    paragraphs, figures = _without_captions(paragraphs, figures)
    is_blocked = not figures and sum(map(len, paragraphs)) < 1000 and _BOT_CHECK.search(html) is not None
    return Page(headline, date, url, paragraphs, figures, tuple(notices), is_blocked)


def _first_value(tree: Any, *selectors: str) -> str | None:
    for selector in selectors:
        for node in tree.css(selector):
            if value := attribute(node, "content") or attribute(node, "datetime") or attribute(node, "href"):
                return value
    return None


def _first_text(node: Node, selector: str) -> str | None:
    element = node.css_first(selector)
    return None if element is None else one_line(element.text())


def _read_story(tree: Any) -> tuple[str | None, list[str], list[Figure], list[tuple[str, str]]]:
    """Return the headline, paragraphs and photos that the page shows, and notices. This takes the tree apart."""
    dom.remove(tree.css(f"script, style, template, svg, {dom.NOT_STORY}"))
    for line_break in tree.css("figcaption br, h1 br, [class*=aption] br"):
        line_break.replace_with(" ")
    order = {node.mem_id: index for index, node in enumerate(tree.root.traverse(include_text=True))}
    photos, boxes = find_photos(tree.root)
    stray_parents = [box.parent for box in stray_captions(boxes, photos)]
    photos = [photo for photo in photos if not _links_away(photo)]
    dom.remove([*boxes, *tree.css(".visually-hidden, .screen-reader-text")])
    paragraphs = list(_all_paragraphs(tree.body)) if tree.body else []
    body = _marked_body(tree, paragraphs) or _extracted_body(tree, paragraphs)
    around_body = lineage(body[len(body) // 2].block)[1:] if body else []  # the middle paragraph's ancestors
    story = next((node for tag in ("article", "main") for node in around_body if node.tag == tag), tree.root)
    paragraph_starts = [order.get(paragraph.start.mem_id, 0) for paragraph in body]
    figures = []
    bare_photos = set()  # They are in the story, but have no figure or caption, and so may be decorations.
    for photo in sorted(photos, key=lambda photo: order[photo.node.mem_id]):
        position = bisect(paragraph_starts, order[photo.node.mem_id])
        if not body or not _is_of_story(photo, position, story, body):
            continue
        if photo.is_framed or photo.figure().caption:
            figures.append(photo.figure(position))
        elif 0 < position < len(body) or (story.tag == "article" and is_within(photo.node, story)):
            bare_photos.add(without_size(photo.addresses[0]))
    bare_photos -= {without_size(address) for figure in figures for address in figure.addresses}
    strays = [node for node in stray_parents if body and is_within(node, story) and not _is_apart(node, body)]
    counts = {"images without a caption left out": len(bare_photos), "caption without its photo": len(strays)}
    notices = [(kind, str(count)) for kind, count in counts.items() if count]
    return _headline(tree, story), [paragraph.text for paragraph in body], figures, notices


def _headline(tree: Any, story: Node) -> str | None:
    return (
        _first_text(story, "h1")
        or _first_text(tree, "h1[class*=title]:not([class*=site]), h1[class*=headline]")
        or _first_value(tree, "meta[property='og:title']")
        or _first_text(tree, "h1")
        or _first_text(tree, "title")
    )


def _text_nodes(node: Node, block: Node) -> Iterator[tuple[Node, Node] | None]:
    """Yield each text node or `<br>` with the block that it is in, and None wherever a paragraph ends."""
    follows_break = False
    for child in node.iter(include_text=True):
        if child.tag in dom.BLOCKS:
            yield from (None, *_text_nodes(child, child), None)
        elif child.tag == "br" and follows_break and block.tag not in _PROSE:
            yield None
        elif child.tag in ("-text", "br"):
            yield child, block
        elif child.tag not in ("-comment", "noscript", "button"):
            yield from _text_nodes(child, block)
        follows_break = child.tag == "br" or (follows_break and not child.text().strip())


def _all_paragraphs(body: Node) -> Iterator[_Paragraph]:
    for _, group in groupby(_text_nodes(body, body), key=bool):
        parts = list(filter(None, group))
        if text := one_line("".join(" " if node.tag == "br" else node.text() for node, _ in parts)):
            start, block = next((node, block) for node, block in parts if node.text().strip())
            yield _Paragraph(text, start, block)


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", one_line(text) or "")


def _marked_body(tree: Any, paragraphs: list[_Paragraph]) -> list[_Paragraph]:
    """Return the paragraphs that the page itself marks as its story, as the NYT does, or by schema.org or hAtom."""
    if marked := ids(tree.css(_NYT_PARAGRAPHS)):
        return [paragraph for paragraph in paragraphs if paragraph.block.mem_id in marked]
    containers = tree.css("[itemprop=articleBody], .entry-content")
    if len(containers) != 1:
        return []
    marked = ids(containers[0].css(", ".join(_PROSE)))
    for node in containers[0].traverse():
        if node.mem_id != containers[0].mem_id and (node.tag in ("figure", "header") or _is_beside_story(node)):
            marked -= ids(node.traverse())
    body = [paragraph for paragraph in paragraphs if paragraph.block.mem_id in marked]
    return body if len(body) > 1 else []  # a single paragraph may be a summary


def _extracted_body(tree: Any, paragraphs: list[_Paragraph]) -> list[_Paragraph]:
    """Return those of the page's paragraphs that trafilatura's text has. They are compared by their letters alone."""
    from trafilatura import extract

    lines = [_letters(line) for line in (extract(tree.html, include_comments=False) or "").splitlines()]
    extracted = "".join(lines)
    line_starts = {line[:_DISTINCT_LETTERS] for line in lines}
    times_taken = Counter[str]()
    body = []
    for paragraph in paragraphs:
        letters = _letters(paragraph.text)
        if not letters or paragraph.block.tag == "h1":
            continue
        if letters[:_DISTINCT_LETTERS] in line_starts or (len(letters) >= _DISTINCT_LETTERS and letters in extracted):
            # Pages repeat a quotation in large type, or the whole text for a machine to read.
            opening = letters[: 2 * _DISTINCT_LETTERS]
            if times_taken[opening] < max(1, extracted.count(opening)):
                times_taken[opening] += 1
                body.append(paragraph)
    # A short line may also be in a menu, so it counts only among the long ones.
    if long := [paragraph.block for paragraph in body if len(paragraph.text) >= _DISTINCT_LETTERS]:
        container = dom.common_ancestor(long[0], long[-1]) if len(long) > 1 else long[0].parent
        body = [paragraph for paragraph in body if is_within(paragraph.block, container)]
    if not body:  # of a very short page, trafilatura gives all the text as one line
        body = [part for part in paragraphs if part.block.tag == "p" and _letters(part.text) in extracted]
    return body


def _links_away(photo: Photo) -> bool:
    """Return whether a photo is a teaser's link. The story's own may be a link too, but has a caption outside it."""
    for link in (*lineage(photo.node), *photo.node.css("a:has(img)")):
        leads_elsewhere = link.tag == "a" and not _LINK_TO_PHOTO.search(attribute(link, "href"))
        if leads_elsewhere and (link.text().strip() or not photo.figure().caption):
            return True
    return False


def _is_beside_story(node: Node) -> bool:
    if node.tag in ("nav", "aside", "footer") or _TEASER_NAME.search(dom.names_of(node)):
        return True
    if node.tag == "article":
        return not node.css_first("h1")
    classes = f"{node.id or ''} {attribute(node, 'class')}".lower()
    return node.tag in ("div", "section", "ul", "ol") and _SIDE_CLASS.search(classes) is not None


def _is_apart(element: Node, body: list[_Paragraph]) -> bool:
    """Return whether an element is in a sidebar or the like. Only what does not also hold the body can say so."""
    around_body = ids(lineage(body[len(body) // 2].block))
    return any(_is_beside_story(node) for node in lineage(element) if node.mem_id not in around_body)


def _is_of_story(photo: Photo, position: int, story: Node, body: list[_Paragraph]) -> bool:
    """Return whether a photo is the story's. `story` is its `<article>` or `<main>`, or else the whole page.

    One in a sidebar never is. Before the first paragraph, it must have a box or be in `story`. Among the paragraphs,
    any is. After them, it must be in their container, or be in `story` and have a caption.
    """
    if _is_apart(photo.node, body):
        return False
    if position == 0:
        return bool(photo.boxes) or story.tag == "html" or is_within(photo.node, story)
    if position < len(body) or is_within(photo.node, dom.common_ancestor(body[0].block.parent, body[-1].block.parent)):
        return True
    return is_within(photo.node, story) and photo.figure().caption is not None


def _objects(value: Any) -> list[dict[str, Any]]:
    """Return the objects of a JSON-LD value, which may be one or a list."""
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, dict)]


def _json_ld_figures(tree: Any) -> Iterator[Figure]:
    """Yield the article's captioned photos in the page's JSON-LD."""
    things = []
    for script in tree.css("script[type='application/ld+json']"):
        with suppress(ValueError, RecursionError):
            for thing in _objects(json.loads(script.text(), strict=False)):
                things += [thing, *_objects(thing.get("@graph"))]
    by_id = {str(thing["@id"]): thing for thing in things if "@id" in thing}
    articles = [thing for thing in things if re.search("Article|Posting", str(thing.get("@type")))]
    for article in articles:
        for reference in _objects(article.get("image")):
            image = by_id.get(str(reference.get("@id")), {}) | reference
            address = text_at(image, "url") or text_at(image, "contentUrl")
            caption = one_line(without_markup(text_at(image, "caption") or ""))
            if address and caption and caption != article.get("headline"):
                yield Figure((address,), caption, text_at(image, "creditText"), 0)


def _without_captions(paragraphs: list[str], figures: list[Figure]) -> tuple[list[str], list[Figure]]:
    """Drop the paragraphs that repeat a caption, as some layouts have. A model would learn to copy them."""
    captions = {figure.caption for figure in figures}
    kept = [index for index, paragraph in enumerate(paragraphs) if paragraph not in captions]
    # A figure's new position is the number of kept paragraphs before it.
    moved = [figure._replace(position=bisect(kept, figure.position - 1)) for figure in figures]
    return [paragraphs[index] for index in kept], moved
