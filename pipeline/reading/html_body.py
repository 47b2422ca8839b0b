"""An article's paragraphs and photos, whether its body is plain text, HTML, Markdown, or lines with some tags."""

import re
from itertools import chain
from typing import NamedTuple

from pipeline.reading import markdown
from pipeline.reading.clean import one_line, without_markup
from pipeline.reading.dom import names, parse, remove
from pipeline.reading.figures import Figure, find_photos, without_repeats

_BLOCK = re.compile(
    r"</?(?:br|p|div|ul|ol|li|h[1-6]|hr|table|thead|tbody|t[rdh]|blockquote|iframe)\b[^<>]{0,999}>", re.I
)
_LONG_TAG = re.compile(r"<[a-z]+\s+[\w-]+=[^<>]{0,2000}>", re.IGNORECASE)
# WordPress stores a body without <p>, and a photo in it as [caption]...[/caption].
_NOT_TEXT = re.compile(
    r"[<\[](caption|figure|figcaption|script|style)\b(?:(?![<\[]/?\1\b).)*+[<\[]/\1[>\]]", re.I | re.DOTALL
)
_SHORTCODE = re.compile(
    r"\[caption\b([^][]{0,5000}+)\]\s*+((?:<a\b[^<>]*+>\s*+)?<img\b[^<>]*+>(?:\s*+</a>)?)"
    r"((?:(?!\[/?caption\b).)*+)\[/caption\]",
    re.DOTALL,
)
_IMAGE = re.compile(r"<(?:amp-)?img\b", re.IGNORECASE)
_DECORATION = re.compile(r"\b(?:emoji|smiley|icon|avatar|logo)\b")
_MARK = re.compile("\ue000(\\d{1,4})\ue001")  # holds a photo's place


class Body(NamedTuple):
    lines: list[list[str]]  # the paragraphs by line, since `position` counts lines; in HTML each is a line
    figures: list[Figure]


def _as_figure(shortcode: re.Match[str]) -> str:
    old_form = re.search(r'\bcaption="([^"]*)"', shortcode[1])
    return f"<figure>{shortcode[2]}<figcaption>{old_form[1] if old_form else ''}{shortcode[3]}</figcaption></figure>"


def _with_marks(body: str) -> tuple[str, list[Figure]]:
    """The body with a mark in place of each photo and its words, and as many lines as before."""
    tree = parse("<body>" + _SHORTCODE.sub(_as_figure, body).replace("\ue000", ""))
    photos, _ = find_photos(tree.body)
    photos = [photo for photo in photos if not _DECORATION.search(names(photo.node))]
    figures = [photo.figure(0) for photo in photos]
    for number, photo in enumerate(photos):
        outermost = node = photo.node
        while (node := node.parent).tag != "body":
            outermost = node if node.tag == "figure" else outermost
        outermost.insert_before(f"\ue000{number}\ue001")
    for node in (*(node for photo in photos for node in photo.words), *tree.css("figure figure"), *tree.css("figure")):
        node.insert_before("\n" * node.html.count("\n"))
        remove([node])
    return tree.body.inner_html, figures


def _html_paragraphs(fragment: str) -> list[str]:
    tree = parse(re.sub(r"(?i)<br\b[^<>]*>|</(?:p|div|h\d|li|tr)>", "\u2029\\g<0>", fragment))
    for box in tree.css("div.wp-caption"):
        box.insert_before("".join(found[0] for found in _MARK.finditer(box.text())))
    remove(tree.css("script, style, figure, div.wp-caption, figcaption, .wp-caption-text"))
    return [line for line in map(one_line, re.split("\u2029|\n\\s*\n", tree.text())) if line]


def _text_only(body: str) -> str:
    return _NOT_TEXT.sub(lambda found: "\n" * found[0].count("\n"), body)


def read_body(body: str, is_markdown: bool = False) -> Body:
    text = _text_only(body)
    is_html = "</p>" in text.lower() or (_BLOCK.search(text) and "\n" not in text.strip())
    if is_markdown or (not is_html and markdown.MARKS.search(body)):
        body, is_html = markdown.html_lines("\n".join(body.splitlines())), False
    body, figures = _with_marks(body) if _IMAGE.search(body) else (body, [])
    if is_html:
        marked = [[paragraph] for paragraph in _html_paragraphs(_text_only(body))]
    else:
        joined = _LONG_TAG.sub(lambda tag: " ".join(tag[0].split()), _text_only(body))
        marked = [[without_markup(part) for part in _BLOCK.split(line)] for line in joined.splitlines()]
    if not figures:
        return Body(marked, [])
    count, placed = 0, []
    for paragraph in chain(*marked):
        pieces = _MARK.split(paragraph)  # words, a photo's number, words, and so on
        before = count + bool(one_line(pieces[0]))
        placed += [figures[int(at)]._replace(position=before) for at in pieces[1::2] if int(at) < len(figures)]
        count += bool(one_line("".join(pieces[::2])))
    lines = [[_MARK.sub("", paragraph) for paragraph in line] for line in marked]
    return Body([line for line in lines if not is_html or one_line(line[0])], without_repeats(placed))
