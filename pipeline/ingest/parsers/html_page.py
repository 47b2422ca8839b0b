"""One article page: its headline, date, paragraphs and captioned photos."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pipeline.ingest.clean import one_line
from pipeline.ingest.parsers.nyt_script import Figure, preloaded_story

_BOT_CHECK = re.compile(
    r"enable JS and disable any ad blocker|captcha-delivery\.com"
    r"|<title>\s*(Just a moment|Access Denied|Attention Required)"
    r"|verify (that )?you are (a )?human|are you a robot",
    re.IGNORECASE,
)
_NEVER_TEXT = "script, style, template, svg, button, nav, aside, footer, .visually-hidden, .screen-reader-text"
_BESIDE_THE_STORY = re.compile(
    r"(?:^|[\s_-])(?:comments?|related|relatedposts|sidebar|newsletter|share|ad)(?:$|[\s_-])"
)
_FIGURES = "figure, div.wp-caption"
_CAPTIONS = "figcaption, .wp-caption-text"
_CREDITS = "[itemprop~=copyrightHolder], [class*=credit]"
_BLOCKS = ("p", "h2", "h3", "h4", "h5", "h6", "li")
_NYT_BODY = "p.story-body-text, .story-subheading, .StoryBodyCompanionColumn :is(p, h2, h3, li)"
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
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(html)
    linked_data = re.search(r'"datePublished"\s*:\s*"([^"]+)"', html)
    date = _first_value(tree, *_DATES) or (linked_data and linked_data[1])
    url = _first_value(tree, "meta[property='og:url']", "link[rel=canonical][href^=http]")
    _prune(tree)
    blocks = _body_blocks(tree)
    story = _story(tree, blocks)
    titles = (story.css_first("h1"), tree.css_first("h1[class*=title]:not([class*=site]), h1[class*=headline]"))
    headline = next(filter(None, map(_text, titles)), None) or _first_value(tree, "meta[property='og:title']")
    headline = headline or _text(tree.css_first("h1")) or _text(tree.css_first("title"))
    paragraphs, figures = _read_story(story, {block.mem_id for block in blocks})
    script_paragraphs, script_figures = preloaded_story(html)
    if script_paragraphs and (len(script_figures) > len(figures) or not paragraphs):
        paragraphs, figures = _without_captions(script_paragraphs, script_figures)
    blocked = not figures and sum(map(len, paragraphs)) < 1000 and _BOT_CHECK.search(html) is not None
    return Page(headline, date, url, paragraphs, figures, blocked)


def body_paragraphs(fragment: str) -> list[str]:
    """The paragraphs of an article's body that is given as HTML, without its figures."""
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(re.sub(r"(?i)<br\b[^<>]*>|</(?:p|div|h\d|li|tr)>", "\u2029\\g<0>", fragment))
    _remove(tree.css(f"script, style, {_FIGURES}, {_CAPTIONS}"))
    return [line for line in map(one_line, re.split("\u2029|\n\\s*\n", tree.text())) if line]


def _text(node: Any) -> str | None:
    return None if node is None else one_line(node.text())


def _first_value(tree: Any, *selectors: str) -> str | None:
    nodes = (node for selector in selectors for node in tree.css(selector))
    values = (node.attributes.get(name) for node in nodes for name in ("content", "datetime", "href"))
    return next(filter(None, values), None)


def _ancestors(node: Any) -> Iterator[Any]:
    while (node := node.parent) is not None and node.tag != "html":
        yield node


def _remove(nodes: list[Any]) -> None:
    for node in reversed(nodes):
        node.decompose(recursive=False)  # only unlinked, so that other references to it stay valid


def _prune(tree: Any) -> None:
    for node in tree.css("br"):
        node.replace_with(" ")
    _remove([node for node in tree.css(_NEVER_TEXT) if node.tag != "footer" or node.parent.tag != "figcaption"])
    _remove(list(filter(_is_beside_the_story, tree.css("div, section, ul, ol"))))


def _is_beside_the_story(node: Any) -> bool:
    named_so = _BESIDE_THE_STORY.search(f"{node.id or ''} {node.attributes.get('class') or ''}".lower())
    return bool(named_so) and node.css_first("h1, [itemprop~=articleBody], .entry-content") is None


def _is_prose(node: Any) -> bool:
    """Whether a block is outside every figure, caption and header."""
    parts = (node, *_ancestors(node))
    if any(part.tag in ("figure", "figcaption", "header") for part in parts):
        return False
    return not any(re.search("caption|credit|byline", part.attributes.get("class") or "") for part in parts[:2])


def _body_blocks(tree: Any) -> list[Any]:
    """The body's blocks. The NYT marks them by class. Elsewhere, use the kind of container with the most prose."""
    if marked := tree.css(_NYT_BODY):
        return list(filter(_is_prose, marked))

    def kind(node: Any) -> tuple[str, str | None, str | None]:
        return node.tag, node.id, node.attributes.get("class")

    prose: Counter[tuple[str, str | None, str | None]] = Counter()
    for paragraph in filter(_is_prose, tree.css("p")):
        prose[kind(paragraph.parent)] += len(_text(paragraph) or "")
    if not prose:
        return []
    body = prose.most_common(1)[0][0]
    return [
        block
        for block in filter(_is_prose, tree.css(", ".join(_BLOCKS)))
        if body in map(kind, _ancestors(block)) and not (block.tag == "li" and block.css_first("p, li li"))
    ]


def _story(tree: Any, blocks: list[Any]) -> Any:
    """The element that holds the body, and with it the headline and lead photo."""
    around = list(_ancestors(blocks[len(blocks) // 2])) if blocks else []
    return next((node for tag in ("article", "main") for node in around if node.tag == tag), tree.root)


def _read_story(story: Any, body: set[int]) -> tuple[list[str], list[Figure]]:
    blocks: list[Any] = []
    figures = []
    boxes = {node.mem_id for node in story.css(_FIGURES)}
    for node in list(story.traverse()):
        if node.mem_id in body:
            blocks.append(node)
        elif node.mem_id in boxes:
            owner = next((parent for parent in _ancestors(node) if parent.tag == "article"), story)
            teaser = story.tag == "article" and owner.mem_id != story.mem_id
            if not teaser and (figure := _figure(node, len(blocks))):
                figures.append(figure)
    _remove(story.css(f"{_FIGURES}, span[class*=caption]"))  # they can be inside a paragraph or list item
    return _without_captions([_text(block) or "" for block in blocks], figures)


def _figure(node: Any, position: int) -> Figure | None:
    if any(inner.mem_id != node.mem_id for inner in node.css("figure, video, iframe")):  # a gallery, or no photo
        return None
    addresses = [node.attributes.get("itemid")] if "Video" not in (node.attributes.get("itemtype") or "") else []
    for name in ("data-src", "data-lazy-src", "src", "data-srcset", "srcset"):
        for image in node.css("img, source"):
            value = (image.attributes.get(name) or "").strip()
            addresses.append(re.split(r",?\s", value)[0] if name.endswith("set") else value)
    usable = tuple(address for address in addresses if address and not address.startswith("data:"))
    if not usable:
        return None
    caption = node.css_first(_CAPTIONS)
    inside = (part for part in node.css(_CREDITS) if part.mem_id != node.mem_id)
    credits = [part for part in inside if not part.css_first(f"img, {_CAPTIONS}")]
    credit = re.sub(r"^(Credit[.:… ]*)+", "", _text(credits[0]) or "") if credits else None
    _remove(credits)
    return Figure(usable, _text(caption), credit, position)


def _without_captions(paragraphs: list[str], figures: list[Figure]) -> tuple[list[str], list[Figure]]:
    """Drop paragraphs that repeat a caption, as some layouts have. A model would learn to copy them."""
    captions = {"", *(figure.caption for figure in figures)}
    kept = [paragraph not in captions for paragraph in paragraphs]
    moved = [figure._replace(position=sum(kept[: figure.position])) for figure in figures]
    return [paragraph for paragraph in paragraphs if paragraph not in captions], moved
