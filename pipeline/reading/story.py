"""Reads one story from a file or a string: text, Markdown, a Word document, an HTML body or a saved page."""

import io
import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.reading.article import MAX_ARTICLE_CHARACTERS, prepare_article
from pipeline.reading.clean import iso_date
from pipeline.reading.files import MAX_RECORD_BYTES
from pipeline.reading.json_files import text_at
from pipeline.reading.markdown import split_front_matter
from pipeline.reading.page import parse_page, unpack_page
from warehouse.errors import JoganicError

_WHOLE_PAGE = re.compile(r"(?i)<!doctype html|</?(?:html|head|body)[\s>]")  # "<html>", which a mere body lacks
_FILE_NAME = re.compile(r"(?i).{1,300}\.(?:txt|html?|md|docx?|pdf|rtf)")  # "stories/ferry.txt"
_OTHER_FORMATS = (b"%PDF", b"\xff\xd8", b"\x89PNG", b"PK\3", b"\xd0\xcf")  # PDF, JPEG, PNG, zip, old Office
_NOT_A_STORY = (
    "The article is not plain text, Markdown, .docx or HTML. Save it as one of those, and check the order of the files."
)
_MAX_DOCX_BYTES = 256 * 2**20  # unpacked, with its pictures


class StoryText(NamedTuple):
    text: str  # as a build would store it: the headline, if any, then the body
    headline: str | None
    date: str | None = None

    @property
    def body(self) -> str:
        return self.text.partition("\n")[2] if self.headline else self.text


class _Written(NamedTuple):
    """A story as its file has it."""

    body: str
    headline: str | None = None
    date: str | None = None
    is_plain: bool = False
    is_markdown: bool = False


def read_file(source: str | Path | bytes, limit: int) -> bytes:
    """Return a file's content, or raise if it is over `limit` bytes. Bytes are returned as they are."""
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


def read_story(
    article: str | Path, headline: str | None = None, position: int | None = None, encoding: str = ""
) -> StoryText:
    """Read the story in a file, or in a string that is the text itself. A photo's `position` is only checked."""
    if isinstance(article, Path):
        written = _from_file(article, encoding)
    elif _FILE_NAME.fullmatch(article) or os.path.isfile(article):  # noqa: PTH113 (Path raises on a long text)
        raise JoganicError(f"A string is taken as the article's text. To read a file, pass Path({article!r}).")
    else:
        written = _from_text(article)
    if len(written.body) > MAX_ARTICLE_CHARACTERS:
        raise JoganicError(f"The article is longer than the limit of {MAX_ARTICLE_CHARACTERS:,} characters.")
    story = prepare_article(
        headline or written.headline, written.body, plain=written.is_plain, is_markdown=written.is_markdown
    )
    if not story.paragraph_count:
        raise JoganicError("The article is empty. Give its text, one paragraph a line.")
    if position is not None and not 0 <= position <= story.paragraph_count:
        raise JoganicError(
            f"--position counts the paragraphs before the photo: 0 to {story.paragraph_count} for this article."
        )
    return StoryText(story.text, story.headline, written.date)


def _from_file(path: Path, encoding: str) -> _Written:
    if path.suffix.lower() == ".docx":
        return _from_word(path)
    content = read_file(path, MAX_RECORD_BYTES)
    if content.startswith(_OTHER_FORMATS):
        raise JoganicError(_NOT_A_STORY)
    text = unpack_page(content, path, encoding).html
    if path.suffix.lower() not in (".md", ".markdown"):
        return _from_text(text)
    try:
        fields, body = split_front_matter(text)
    except ValueError as error:
        raise JoganicError(f"{path}: {error}. Mend it, or remove it.") from None
    return _Written(body, text_at(fields, "title"), is_markdown=True)


def _from_text(text: str) -> _Written:
    if "\0" in text or text.startswith(("%PDF", "{\\rtf")):
        raise JoganicError(_NOT_A_STORY)
    if not _WHOLE_PAGE.search(text):
        return _Written(text)
    page = parse_page(text)
    if page.blocked:
        raise JoganicError("The article is a bot-check page. Save the story itself, or paste its text in a file.")
    date = None
    with suppress(ValueError):
        date = iso_date(page.date or "", "auto")
    return _Written("\n".join(page.paragraphs), page.headline, date, is_plain=True)


def _from_word(path: Path) -> _Written:
    """Read a document with its tracked changes accepted. A first paragraph in a title's style is the headline."""
    import docx
    from docx.text.run import Run
    from lxml.etree import XMLSyntaxError

    content = io.BytesIO(read_file(path, _MAX_DOCX_BYTES))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > _MAX_DOCX_BYTES:
            raise JoganicError(f"{path} unpacks to over {_MAX_DOCX_BYTES >> 20} MiB. Save it as text.")
        document = docx.Document(content)
    except (zipfile.BadZipFile, KeyError, ValueError, XMLSyntaxError):
        raise JoganicError(f"{path} is not a whole Word document. Save it again as .docx, or as text.") from None
    headline = None
    paragraphs: list[str] = []
    for paragraph in document.paragraphs:
        runs = paragraph._p.xpath(".//w:r[not(ancestor::w:moveFrom or ancestor::w:txbxContent)]")
        text = "".join(Run(run, paragraph).text for run in runs)
        style = getattr(paragraph.style, "name", None) or ""
        if not text.strip() or style == "Caption":
            continue
        if style.startswith(("Title", "Heading")) and not headline and not paragraphs:
            headline = text
        else:
            paragraphs.append(text)
    return _Written("\n".join(paragraphs), headline, is_plain=True)
