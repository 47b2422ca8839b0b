"""Cleans an article, whether its body is plain text, HTML, Markdown, or lines with some tags, and finds its photos."""

import html
import re
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from pipeline.reading import markdown
from pipeline.reading.clean import one_line, without_markup
from pipeline.reading.dom import NOT_STORY, lineage, names_of, parse, remove
from pipeline.reading.figures import Figure, find_photos, is_figure, stray_captions, without_repeats
from warehouse.hashing import digest

MAX_ARTICLE_CHARACTERS = 200_000
_BLOCK_TAG = re.compile(
    r"(?i)</?(?:br|p|div|ul|ol|li|h[1-6]|hr|table|thead|tbody|t[rdh]|blockquote|iframe)\b[^<>]{0,999}>"
)
_PARAGRAPH_END = re.compile(r"(?i)<br\b[^<>]*>|</(?:p|div|h\d|li|tr)>")  # "<br/>", "</p>"
_TAG_WITH_ATTRIBUTES = re.compile(r"(?i)<[a-z]+\s+[\w-]+=[^<>]{0,2000}>")  # '<a\nhref="x">'
# "<script>var x;</script>", "[caption]...[/caption]"
_NOT_TEXT = re.compile(r"(?is)[<\[](caption|figure|figcaption|script|style)\b(?:(?![<\[]/?\1\b).)*+[<\[]/\1[>\]]")
_COMMENT = re.compile(r"(?s)<!--(?:(?!<!--|-->).)*+-->")  # "<!-- wp:paragraph -->"
_IMAGE_TAG = re.compile(r"(?i)<(?:amp-)?img\b[^<>]*+>")  # '<img src="a.jpg">'
# WordPress's '[caption id="a"]<img src="a.jpg"> The ferry.[/caption]', '[media-credit name="Cy"]<img>[/media-credit]'
_CAPTION_SHORTCODE = re.compile(r"(?s)\[caption\b([^][]{0,5000}+)\]((?:(?!\[/?caption\b).)*+)\[/caption\]")
_CREDIT_SHORTCODE = re.compile(r"(?s)\[media-credit\b([^][]{0,999}+)\]((?:(?!\[/?media-credit).)*+)\[/media-credit\]")
# Drupal names a photo only by its number: '[[{"type":"media","fid":"12"}]]', '<drupal-media data-entity-uuid="a1">'
_MEDIA_TOKEN = re.compile(r'\[\[\{"(?:(?!\[\[\{|\}\]\]).)*+\}\]\]|<drupal-media\b[^<>]*+>(?:</drupal-media>)?')
_PICTURE_DATA = re.compile(r"data:image/[\w+.-]{1,20};base64,[\w+/=%]++")  # "data:image/png;base64,iVBOR"
_DECORATION_NAME = re.compile(r"\b(?:emoji|smiley|icon|avatar|logo)\b")  # in "wp smiley"
_PLACEHOLDER = re.compile("\ue000(\\d{1,4})\ue001")  # a photo's number between two private characters


class Article(NamedTuple):
    headline: str | None
    text: str  # the headline, if any, then the body: one paragraph a line, none of them empty
    key: str
    paragraphs_before: list[int]  # for each line of the body as it was given, and then for its end
    figures: list[Figure]  # the photos inside the body
    notices: list[tuple[str, str]]  # of the photos and captions that could not be read

    @property
    def paragraph_count(self) -> int:
        return self.paragraphs_before[-1]


def without_pictures(body: str) -> str:
    """Return a body without the data of its embedded pictures, which does not count towards its length."""
    return _PICTURE_DATA.sub("about:blank", body)


@lru_cache(4)  # an article's photos come one after another
def prepare_article(headline: str | None, body: str, *, plain: bool, is_markdown: bool = False) -> Article:
    """Clean an article as builds, the desk and the captioner all do. A `plain` one has no markup to remove."""
    notices: list[tuple[str, str]] = []
    if plain:
        lines, figures = [[line] for line in body.splitlines()], list[Figure]()
    else:
        lines, figures = _read_markup(body, is_markdown, notices)
        headline = without_markup(headline or "")
    paragraphs: list[str] = []
    paragraphs_before = [0]
    for line in lines:
        paragraphs += filter(None, map(one_line, line))
        paragraphs_before.append(len(paragraphs))
    headline = one_line(headline)
    text = "\n".join([headline, *paragraphs] if headline else paragraphs)
    return Article(headline, text, digest(text), paragraphs_before, figures, notices)


def _read_markup(body: str, is_markdown: bool, notices: list[tuple[str, str]]) -> tuple[list[list[str]], list[Figure]]:
    """Return the paragraphs of each line, and the photos. In HTML, each paragraph counts as a line."""
    body, token_count = _MEDIA_TOKEN.subn("", _COMMENT.sub(_line_breaks, body))
    if token_count:
        notices.append(("photo not in the export", f"{token_count} are named only by Drupal's numbers"))
    text = _text_only(body)
    is_html = "</p>" in text.lower() or (_BLOCK_TAG.search(text) and "\n" not in text.strip())
    if is_markdown or (not is_html and markdown.PHOTO_OR_LINK.search(body)):
        body = markdown.html_lines("\n".join(body.splitlines()))
        is_html = False
    figures: list[Figure] = []
    if _IMAGE_TAG.search(body):
        body, figures = _replace_photos(body, notices)
    elif "<figcaption" in body:
        _replace_photos(body, notices)  # This only adds a notice of the captions, which have no photo.
    lines = _html_paragraphs(_text_only(body)) if is_html else _tagged_lines(_text_only(body))
    if not figures:
        return lines, []
    figures = _with_positions(figures, lines)
    lines = [[_PLACEHOLDER.sub("", paragraph) for paragraph in line] for line in lines]
    return [line for line in lines if not is_html or one_line(line[0])], figures


def _line_breaks(removed: re.Match[str]) -> str:
    return "\n" * removed[0].count("\n")


def _text_only(body: str) -> str:
    return _NOT_TEXT.sub(_line_breaks, body)


def _credit_html(name: str) -> str:
    return f"<span class=credit>{html.escape(html.unescape(name))}</span>"


def _credit_shortcode_as_html(shortcode: re.Match[str]) -> str:
    attributes, image = shortcode.groups()
    return image + _credit_html(markdown.attributes_in(attributes).get("name", ""))


def _caption_shortcode_as_html(shortcode: re.Match[str]) -> str:
    given = markdown.attributes_in(shortcode[1])
    images = "".join(_IMAGE_TAG.findall(shortcode[2]))
    caption = given.get("caption", "") + _IMAGE_TAG.sub("", shortcode[2])  # before WordPress 3.4, it was an attribute
    return f"<figure>{images}<figcaption>{caption}{_credit_html(given.get('credit', ''))}</figcaption></figure>"


def _replace_photos(body: str, notices: list[tuple[str, str]]) -> tuple[str, list[Figure]]:
    """Return the body with a placeholder for each photo and its caption, on as many lines as before, and the photos."""
    body = _CAPTION_SHORTCODE.sub(_caption_shortcode_as_html, _CREDIT_SHORTCODE.sub(_credit_shortcode_as_html, body))
    tree = parse("<body>" + body.replace("\ue000", ""))
    remove(tree.css(NOT_STORY))
    photos, all_boxes = find_photos(tree.body)
    if strays := stray_captions(all_boxes, photos):
        notices.append(("caption without its photo", f"{len(strays)}, the first: {one_line(strays[0].text()[:80])}"))
    photos = [photo for photo in photos if not _DECORATION_NAME.search(names_of(photo.node))]
    figures = [photo.figure() for photo in photos]
    for number, photo in enumerate(photos):
        figures_around = [node for node in lineage(photo.node) if is_figure(node)]
        outermost = figures_around[-1] if figures_around else photo.node
        outermost.insert_before(f"\ue000{number}\ue001")
    boxes = [box for photo in photos for box in photo.boxes]
    for node in (*boxes, *tree.css("figure figure"), *tree.css("figure")):
        node.insert_before("\n" * node.html.count("\n"))
        remove([node])
    return tree.body.inner_html, figures


def _html_paragraphs(body: str) -> list[list[str]]:
    tree = parse(_PARAGRAPH_END.sub("\u2029\\g<0>", body))  # Unicode's paragraph separator outlasts the tags.
    remove(tree.css(f"script, style, figure, div.wp-caption, figcaption, .wp-caption-text, {NOT_STORY}"))
    paragraphs = re.split("\u2029|\n\\s*\n", tree.text())
    return [[paragraph] for paragraph in paragraphs if one_line(paragraph)]


def _tagged_lines(body: str) -> list[list[str]]:
    """Read lines with some tags, as WordPress stores a body. A line break inside a tag ends no line."""
    body = _TAG_WITH_ATTRIBUTES.sub(lambda tag: " ".join(tag[0].split()), body)
    return [[without_markup(paragraph) for paragraph in _BLOCK_TAG.split(line)] for line in body.splitlines()]


def _with_positions(figures: list[Figure], lines: list[list[str]]) -> list[Figure]:
    """Give each figure its placeholder's position. One that follows words of a paragraph stands after it."""
    placed = []
    count = 0
    for paragraph in chain.from_iterable(lines):
        opening_words = _PLACEHOLDER.split(paragraph)[0]
        position = count + 1 if one_line(opening_words) else count
        numbers = map(int, _PLACEHOLDER.findall(paragraph))
        placed += [figures[number]._replace(position=position) for number in numbers if number < len(figures)]
        if one_line(_PLACEHOLDER.sub("", paragraph)):
            count += 1
    return without_repeats(placed)
