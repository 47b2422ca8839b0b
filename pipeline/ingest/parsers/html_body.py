"""An article's body, whether it is plain text, HTML, or lines of text with some tags in them."""

import re

from pipeline.ingest.clean import without_markup
from pipeline.ingest.parsers.html_page import body_paragraphs

_BLOCK = re.compile(
    r"</?(?:br|p|div|ul|ol|li|h[1-6]|hr|table|thead|tbody|t[rdh]|blockquote|iframe)\b[^<>]{0,999}>", re.I
)
_LONG_TAG = re.compile(r"<[a-z]+\s+[\w-]+=[^<>]{0,2000}>", re.IGNORECASE)
# WordPress stores a body without <p>, and a photo in it as [caption]...[/caption].
_NOT_TEXT = re.compile(
    r"[<\[](caption|figure|figcaption|script|style)\b(?:(?![<\[]/?\1\b).)*+[<\[]/\1[>\]]", re.I | re.DOTALL
)


def paragraphs_by_line(body: str) -> list[list[str]]:
    """The paragraphs, grouped by line because `position` counts lines. In HTML, each paragraph counts as a line."""
    body = _NOT_TEXT.sub(lambda found: "\n" * found[0].count("\n"), body)
    if "</p>" in body.lower() or (_BLOCK.search(body) and "\n" not in body.strip()):
        return [[paragraph] for paragraph in body_paragraphs(body)]
    lines = _LONG_TAG.sub(lambda tag: " ".join(tag[0].split()), body).splitlines()
    return [[without_markup(part) for part in _BLOCK.split(line)] for line in lines]
