"""Reads one story from a file or a string: text, Markdown, a Word document, an HTML body or a saved page."""

import io
import os
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.reading.article import MAX_ARTICLE_CHARACTERS, prepare_article, without_pictures
from pipeline.reading.clean import iso_date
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
_COMMENT_MARK = re.compile(r"\[[a-z]{1,2}\]")  # Google Docs' "Ada Lund[a]"
# In Word's XML: deleted and moved text, deleted rows, text boxes, and the prompt in an empty content control.
_NOT_PRINTED = (
    "ancestor::w:del or ancestor::w:moveFrom or ancestor::w:tr[w:trPr/w:del] or ancestor::w:txbxContent"
    " or ancestor::w:sdt[w:sdtPr/w:showingPlcHdr]"
)
_TEMPLATE_LABELS = ("headline", "story", "body", "text")
_MAX_TEXT_BYTES = 64 * 2**20  # with its embedded pictures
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
        written = _from_text(without_pictures(article))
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
    content = read_file(path, _MAX_TEXT_BYTES)
    if content.startswith(_OTHER_FORMATS):
        raise JoganicError(_NOT_A_STORY)
    text = without_pictures(unpack_page(content, path, encoding).html)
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
        if text.lstrip().startswith("<?xml"):
            kind = "an InCopy story" if "<?aid " in text[:500] else "XML"
            raise JoganicError(f"The article is {kind}, which is not read. Save it as text, or as .docx.")
        return _Written(_without_comments(text))
    page = parse_page(text)
    if page.blocked:
        raise JoganicError("The article is a bot-check page. Save the story itself, or paste its text in a file.")
    date = None
    with suppress(ValueError):
        date = iso_date(page.date or "", "auto")
    return _Written("\n".join(page.paragraphs), page.headline, date, is_plain=True)


def _without_comments(text: str) -> str:
    """Drop what Google Docs makes of comments in a text file: a mark in the story, and at its end "[a]The comment"."""
    story, first_mark, rest = text.rpartition("\n[a]")
    if "[a]" not in story:
        return text
    marks = {mark[0] for line in (first_mark + rest).splitlines() if (mark := _COMMENT_MARK.match(line))}
    return _COMMENT_MARK.sub(lambda mark: "" if mark[0] in marks else mark[0], story)


def _from_word(path: Path) -> _Written:
    """Read a document as it would be printed with its tracked changes accepted, but without its photos' captions.

    The headline is a first paragraph in a title's style, or the one that a template's table labels so.
    """
    from docx.text.paragraph import Paragraph

    document = _open_word(path)
    headline = None
    paragraphs: list[str] = []
    text = label = ""
    for element in document.element.body.xpath(f".//w:p[not({_NOT_PRINTED})]"):
        paragraph = Paragraph(element, document)
        text += _printed_text(paragraph)
        if element.xpath("w:pPr[w:rPr/w:del or w:rPr/w:moveFrom or w:framePr/@w:dropCap[. != 'none']]"):
            continue  # it runs on into the next, since its end is deleted or it is only a large first letter
        style = getattr(paragraph.style, "name", None) or ""
        is_title = style.startswith(("Title", "Heading")) and not paragraphs
        if element.xpath("ancestor::w:tc") and text.strip(" :").lower() in _TEMPLATE_LABELS:
            label = text.strip(" :").lower()
        elif text.strip() and not headline and (is_title or label == "headline"):
            headline = text
        elif text.strip() and style != "Caption":
            paragraphs.append(text)
        text = ""
    return _Written("\n".join([*paragraphs, text]), headline, is_plain=True)


def _open_word(path: Path) -> Any:
    import docx
    from lxml.etree import XMLSyntaxError

    content = io.BytesIO(read_file(path, _MAX_DOCX_BYTES))
    try:
        archive = zipfile.ZipFile(content)
        if sum(member.file_size for member in archive.infolist()) > _MAX_DOCX_BYTES:
            raise JoganicError(f"{path} unpacks to over {_MAX_DOCX_BYTES >> 20} MiB. Save it as text.")
        if b"purl.oclc.org/ooxml" in archive.read("_rels/.rels"):
            raise JoganicError(f'{path} is in Strict Open XML. Save it as "Word Document (.docx)", or as text.')
        return docx.Document(content)
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, XMLSyntaxError):
        raise JoganicError(f"{path} is not a whole Word document. Save it again as .docx, or as text.") from None


def _printed_text(paragraph: Any) -> str:
    from docx.text.run import Run

    text = ""
    for element in paragraph._p.xpath(f".//w:r[not({_NOT_PRINTED})]"):
        run = Run(element, paragraph)
        fonts = [run.font, *_fonts_of(run.style), *_fonts_of(paragraph.style)]
        if not any(_is_set(fonts, effect) for effect in ("hidden", "strike", "double_strike")):
            text += run.text
    return text


def _fonts_of(style: Any) -> list[Any]:
    """Return the font of a style, and of the styles that it is based on. A damaged file's may go round in a circle."""
    fonts: list[Any] = []
    while style is not None and len(fonts) < 10:
        fonts.append(style.font)
        style = style.base_style
    return fonts


def _is_set(fonts: list[Any], effect: str) -> bool:
    """Return whether the first of these fonts to mention an effect turns it on."""
    values = [getattr(font, effect) for font in fonts]
    return next((value for value in values if value is not None), False)
