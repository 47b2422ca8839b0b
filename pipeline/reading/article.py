"""Cleans an article, whether its body is plain text, HTML, Markdown, or lines with some tags, and finds its photos."""

import re
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from pipeline.reading import markdown
from pipeline.reading.clean import one_line, without_markup
from pipeline.reading.dom import lineage, names_of, parse, remove
from pipeline.reading.figures import Figure, find_photos, without_repeats
from warehouse.hashing import digest

MAX_ARTICLE_CHARACTERS = 200_000
_BLOCK_TAG = re.compile(
    r"(?i)</?(?:br|p|div|ul|ol|li|h[1-6]|hr|table|thead|tbody|t[rdh]|blockquote|iframe)\b[^<>]{0,999}>"
)
_PARAGRAPH_END = re.compile(r"(?i)<br\b[^<>]*>|</(?:p|div|h\d|li|tr)>")  # "<br/>", "</p>"
_TAG_WITH_ATTRIBUTES = re.compile(r"(?i)<[a-z]+\s+[\w-]+=[^<>]{0,2000}>")  # '<a\nhref="x">'
# "<script>var x;</script>", "[caption]...[/caption]"
_NOT_TEXT = re.compile(r"(?is)[<\[](caption|figure|figcaption|script|style)\b(?:(?![<\[]/?\1\b).)*+[<\[]/\1[>\]]")
_CAPTION_SHORTCODE = re.compile(  # WordPress's '[caption id="a"]<img src="a.jpg"> The ferry.[/caption]'
    r"(?s)\[caption\b([^][]{0,5000}+)\]\s*+((?:<a\b[^<>]*+>\s*+)?<img\b[^<>]*+>(?:\s*+</a>)?)"
    r"((?:(?!\[/?caption\b).)*+)\[/caption\]"
)
_DECORATION_NAME = re.compile(r"\b(?:emoji|smiley|icon|avatar|logo)\b")  # in "wp smiley"
_MARK = re.compile("\ue000(\\d{1,4})\ue001")  # a photo's number between two private characters holds its place


class Article(NamedTuple):
    headline: str | None
    text: str  # the headline, if any, then the body: one paragraph a line, none of them empty
    key: str
    paragraphs_before: list[int]  # for each line of the body as it was given, and then for its end
    figures: list[Figure]  # the photos inside the body

    @property
    def paragraph_count(self) -> int:
        return self.paragraphs_before[-1]


@lru_cache(4)  # an article's photos come one after another
def prepare_article(headline: str | None, body: str, *, plain: bool, is_markdown: bool = False) -> Article:
    """Clean an article as builds, the desk and the captioner all do. A `plain` one has no markup to remove."""
    if plain:
        lines, figures = [[line] for line in body.splitlines()], list[Figure]()
    else:
        lines, figures = _read_markup(body, is_markdown)
        headline = without_markup(headline or "")
    paragraphs: list[str] = []
    paragraphs_before = [0]
    for line in lines:
        paragraphs += filter(None, map(one_line, line))
        paragraphs_before.append(len(paragraphs))
    headline = one_line(headline)
    text = "\n".join([headline, *paragraphs] if headline else paragraphs)
    return Article(headline, text, digest(text), paragraphs_before, figures)


def _read_markup(body: str, is_markdown: bool) -> tuple[list[list[str]], list[Figure]]:
    """Return the paragraphs of each line, and the photos. In HTML, each paragraph counts as a line."""
    text = _text_only(body)
    is_html = "</p>" in text.lower() or (_BLOCK_TAG.search(text) and "\n" not in text.strip())
    if is_markdown or (not is_html and markdown.PHOTO_OR_LINK.search(body)):
        body = markdown.html_lines("\n".join(body.splitlines()))
        is_html = False
    figures: list[Figure] = []
    if re.search(r"(?i)<(?:amp-)?img\b", body):
        body, figures = _mark_photos(body)
    lines = _html_paragraphs(_text_only(body)) if is_html else _tagged_lines(_text_only(body))
    if not figures:
        return lines, []
    figures = _at_their_marks(figures, lines)
    lines = [[_MARK.sub("", paragraph) for paragraph in line] for line in lines]
    return [line for line in lines if not is_html or one_line(line[0])], figures


def _text_only(body: str) -> str:
    return _NOT_TEXT.sub(lambda element: "\n" * element[0].count("\n"), body)


def _shortcode_as_figure(shortcode: re.Match[str]) -> str:
    attributes, image, caption = shortcode.groups()
    old_caption = markdown.attributes_in(attributes).get("caption", "")  # where it stood before WordPress 3.4
    return f"<figure>{image}<figcaption>{old_caption}{caption}</figcaption></figure>"


def _mark_photos(body: str) -> tuple[str, list[Figure]]:
    """Return the body with a mark in place of each photo and its caption, and with as many lines as before."""
    tree = parse("<body>" + _CAPTION_SHORTCODE.sub(_shortcode_as_figure, body).replace("\ue000", ""))
    photos, _ = find_photos(tree.body)
    photos = [photo for photo in photos if not _DECORATION_NAME.search(names_of(photo.node))]
    figures = [photo.figure() for photo in photos]
    for number, photo in enumerate(photos):
        figures_around = [node for node in lineage(photo.node) if node.tag == "figure"]
        outermost = figures_around[-1] if figures_around else photo.node
        outermost.insert_before(f"\ue000{number}\ue001")
    boxes = [box for photo in photos for box in photo.boxes]
    for node in (*boxes, *tree.css("figure figure"), *tree.css("figure")):
        node.insert_before("\n" * node.html.count("\n"))
        remove([node])
    return tree.body.inner_html, figures


def _html_paragraphs(body: str) -> list[list[str]]:
    tree = parse(_PARAGRAPH_END.sub("\u2029\\g<0>", body))
    for figure in tree.css("div.wp-caption"):
        figure.insert_before("".join(mark[0] for mark in _MARK.finditer(figure.text())))
    remove(tree.css("script, style, figure, div.wp-caption, figcaption, .wp-caption-text"))
    paragraphs = re.split("\u2029|\n\\s*\n", tree.text())
    return [[paragraph] for paragraph in paragraphs if one_line(paragraph)]


def _tagged_lines(body: str) -> list[list[str]]:
    """Read lines with some tags, as WordPress stores a body. A line break inside a tag ends no line."""
    body = _TAG_WITH_ATTRIBUTES.sub(lambda tag: " ".join(tag[0].split()), body)
    return [[without_markup(paragraph) for paragraph in _BLOCK_TAG.split(line)] for line in body.splitlines()]


def _at_their_marks(figures: list[Figure], lines: list[list[str]]) -> list[Figure]:
    """Give each figure its position. One that follows words of a paragraph stands after that paragraph."""
    placed = []
    count = 0
    for paragraph in chain.from_iterable(lines):
        opening_words = _MARK.split(paragraph)[0]
        position = count + 1 if one_line(opening_words) else count
        numbers = map(int, _MARK.findall(paragraph))
        placed += [figures[number]._replace(position=position) for number in numbers if number < len(figures)]
        if one_line(_MARK.sub("", paragraph)):
            count += 1
    return without_repeats(placed)
