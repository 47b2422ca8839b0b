"""One story from a file or a string: text, Markdown, a Word document, an HTML body or a saved page."""

import io
import os
import re
import zipfile
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pipeline.ingest.normalise import MAX_ARTICLE_CHARACTERS, prepare_article
from pipeline.reading.clean import iso_date
from pipeline.reading.html_body import read_body
from pipeline.reading.html_page import parse_page
from pipeline.reading.json_stream import text_at
from pipeline.reading.markdown import split_front_matter
from pipeline.reading.mhtml import unpacked
from pipeline.reading.opening import MAX_RECORD_BYTES, encoded_as
from warehouse.errors import JoganicError

_WHOLE_PAGE = re.compile(r"<!doctype html|</?(?:html|head|body)[\s>]", re.IGNORECASE)  # and not only an HTML body
_MAX_DOCX_BYTES = 256 * 2**20  # unpacked, with its pictures


class StoryText(NamedTuple):
    text: str  # as a build would store it: the headline, if any, then the body
    headline: str | None
    date: str | None = None

    @property
    def body(self) -> str:
        return self.text.partition("\n")[2] if self.headline else self.text


def read_file(source: str | Path | bytes, limit: int) -> bytes:
    if isinstance(source, bytes):
        return source
    try:
        with Path(source).expanduser().open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise JoganicError(f"{source} cannot be read: {error.strerror}.") from None
    if len(content) > limit:
        raise JoganicError(f"{source} is larger than the limit of {limit:,} bytes.")
    return content


def _from_word(path: Path) -> tuple[str | None, list[str]]:
    """With tracked changes accepted. A first paragraph in the style Title or Heading is the headline."""
    import docx
    from docx.text.run import Run
    from lxml.etree import XMLSyntaxError

    content = io.BytesIO(read_file(path, _MAX_DOCX_BYTES))
    try:
        if sum(each.file_size for each in zipfile.ZipFile(content).infolist()) > _MAX_DOCX_BYTES:
            raise JoganicError(f"{path} unpacks to over {_MAX_DOCX_BYTES >> 20} MiB. Save it as text.")
        paragraphs = docx.Document(content).paragraphs
    except (zipfile.BadZipFile, KeyError, ValueError, XMLSyntaxError):
        raise JoganicError(f"{path} is not a whole Word document. Save it again as .docx, or as text.") from None
    found = []
    for each in paragraphs:
        text = "".join(
            Run(run, each).text for run in each._p.xpath(".//w:r[not(ancestor::w:moveFrom or ancestor::w:txbxContent)]")
        )
        if text.strip() and (style := each.style.name or "" if each.style else "") != "Caption":
            found.append((style, text))
    has_headline = bool(found) and found[0][0].startswith(("Title", "Heading"))
    return found[0][1] if has_headline else None, [text for _, text in found[has_headline:]]


def _from_markdown(text: str, path: object) -> tuple[str | None, list[str]]:
    try:
        fields, body = split_front_matter(text)
    except ValueError as error:
        raise JoganicError(f"{path}: {error}. Mend it, or remove it.") from None
    return text_at(fields, "title"), list(chain(*read_body(body, is_markdown=True).lines))


def read_story(
    article: str | Path, headline: str | None = None, position: int | None = None, encoding: str = ""
) -> StoryText:
    """A string is the text itself. `position` is only checked."""
    if encoding:
        with encoded_as(encoding):
            return read_story(article, headline, position)
    if isinstance(article, str) and (
        re.fullmatch(r".{1,300}\.(txt|html?|md|docx?|pdf|rtf)", article, re.IGNORECASE) or os.path.isfile(article)  # noqa: PTH113
    ):
        raise JoganicError(f"A string is taken as the article's text. To read a file, pass Path({article!r}).")
    suffix, own, paragraphs, date = article.suffix.lower() if isinstance(article, Path) else "", None, None, None
    if isinstance(article, Path) and suffix == ".docx":
        own, paragraphs = _from_word(article)
    else:
        content = read_file(article, MAX_RECORD_BYTES) if isinstance(article, Path) else b""
        is_binary = content.startswith((b"%PDF", b"\xff\xd8", b"\x89PNG", b"PK\3", b"\xd0\xcf"))
        body = article if isinstance(article, str) else "\0" if is_binary else unpacked(content, article)[0]
        if "\0" in body or body.startswith(("%PDF", "{\\rtf")):
            raise JoganicError(
                "The article is not plain text, Markdown, .docx or HTML. Save it as one of those, "
                "and check the order of the files."
            )
        if suffix in (".md", ".markdown") and len(body) <= MAX_ARTICLE_CHARACTERS:
            own, paragraphs = _from_markdown(body, article)
        elif _WHOLE_PAGE.search(body):
            if (page := parse_page(body)).blocked:
                raise JoganicError(
                    "The article is a bot-check page. Save the story itself, or paste its text in a file."
                )
            own, paragraphs = page.headline, page.paragraphs
            with suppress(ValueError):
                date = iso_date(page.date, "auto") if page.date else None
    body = body if paragraphs is None else "\n".join(paragraphs)
    if len(body) > MAX_ARTICLE_CHARACTERS:
        raise JoganicError(f"The article is longer than the limit of {MAX_ARTICLE_CHARACTERS:,} characters.")
    prepared = prepare_article(headline or own, body, plain=paragraphs is not None)
    if not (count := prepared.paragraphs[-1]):
        raise JoganicError("The article is empty. Give its text, one paragraph a line.")
    if position is not None and not 0 <= position <= count:
        raise JoganicError(f"--position counts the paragraphs before the photo: 0 to {count} for this article.")
    return StoryText(prepared.text, prepared.headline, date)
