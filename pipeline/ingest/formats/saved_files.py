"""Reads sources that have a file for each story, at any depth: saved pages, and Markdown posts as Hugo keeps them."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.ingest.columns import Columns
from pipeline.ingest.normalise import absolute_url, locate_photo
from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.files import MAX_RECORD_BYTES, InputFile, decode_text
from pipeline.reading.json_files import TOO_LARGE
from pipeline.reading.markdown import split_front_matter
from pipeline.reading.page import MHTML, parse_page, unpack_page
from warehouse.errors import JoganicError

MAX_PAGE_BYTES = 64 * 2**20  # with its embedded photos
BLOCKED = "blocked by a bot check"
_PAGE_SUFFIXES = (".html", ".htm", ".xhtml", ".mhtml", ".mht")
# "<!-- saved from url --><html>"
_PAGE_START = re.compile(r"(?is)\s*(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(?:!doctype html|html|head|body)\b")
_NOT_POSTS = ("readme", "license", "changelog", "contributing", "_index")
_LEAD_PHOTO = re.compile(r"(?i)(?:featured?|cover|hero|banner)[_-]?(?:image|photo|img)?|thumbnail")  # "featured_image"
_DATED_NAME = re.compile(r"\d{4}-\d\d-\d\d")  # Jekyll's "2024-03-04-ferry.md"


def recognise_pages(request: ImportRequest) -> Source | None:
    pages = _files_under(request, _is_page)
    if pages and not request.settings.format:
        _refuse_substack(request.folder)
    read = partial(_read_each, request, pages, "page", MAX_PAGE_BYTES, _page_entries)
    return Source(files=[page.path for page in pages], root=request.folder, read=read) if pages else None


def recognise_markdown(request: ImportRequest) -> Source | None:
    posts = _files_under(request, _is_post)
    columns = Columns(request.settings.columns)
    read = partial(_read_each, request, posts, "post", MAX_RECORD_BYTES, partial(_post_entries, columns=columns))
    paths = [post.path for post in posts]
    return Source(files=paths, root=request.folder, read=read, columns=columns.taken) if posts else None


def _files_under(request: ImportRequest, matches: Callable[[InputFile], bool]) -> list[InputFile]:
    if not request.path.is_dir():
        return request.matching(matches)
    paths = []
    for parent, folders, names in os.walk(request.path):
        asset_folders = {f"{Path(name).stem}_files" for name in names}  # a browser saves frames and photos there
        folders[:] = [name for name in folders if not name.startswith(".") and name not in asset_folders]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    files = [InputFile(path, request.settings.encoding) for path in sorted(paths) if path.is_file()]
    return list(filter(matches, files))


def _read_each(
    request: ImportRequest, files: list[InputFile], kind: str, limit: int, entries: Callable[..., Entries]
) -> Entries:
    """Yield the entries of each file. One that cannot be read is a reject, and the others go on."""
    for file in files:
        name = file.path.relative_to(request.folder).as_posix()
        try:
            with file.open_bytes() as stream:
                content = stream.read(limit + 1)
            if len(content) > limit:
                yield Unusable(name, TOO_LARGE, id=name)
            else:
                yield from entries(file, name, content, request.images or request.folder)
        except (JoganicError, ValueError, RecursionError) as error:
            yield Unusable(name, f"{kind} unreadable", str(error).replace(str(file.path), name), id=name)


def _refuse_substack(folder: Path) -> None:
    """Raise for a Substack export. Its bodies look like pages, but only its table says which are drafts."""
    for export in (folder, folder.parent):
        if b"is_published" in InputFile(export / "posts.csv").start(1024) and (export / "posts").is_dir():
            raise JoganicError(
                f"{export} is a Substack export, which is not read. Save the published posts from the web as pages, or "
                "put each one's HTML in a column of posts.csv named `article` and give that file as --source."
            )


def _is_page(file: InputFile) -> bool:
    if file.suffix in (".jpg", ".jpeg", ".png"):  # a failed download may hold HTML
        return False
    return bool(
        file.suffix in _PAGE_SUFFIXES or _PAGE_START.match(file.start_text(2048)) or MHTML.match(file.start(4096))
    )


def _page_entries(file: InputFile, name: str, content: bytes, root: Path) -> Entries:
    saved = unpack_page(content, name, file.encoding)
    page = parse_page(saved.html)
    url = page.url or saved.url
    if page.blocked or not page.paragraphs:
        yield Unusable(name, BLOCKED if page.blocked else "no article", id=name)
        return
    if not page.figures:
        yield Unusable(name, "no photo", "; ".join(map(": ".join, page.notices)) or None, id=name)
    for number, figure in enumerate(page.figures, 1):
        packed = [saved.photos.get(absolute_url(address, saved.url)) for address in figure.addresses]
        yield Entry(
            f"{name}, photo {number}",
            article="\n".join(page.paragraphs),
            headline=page.headline,
            date=page.date,
            url=url,
            image=next(filter(None, packed), None) or locate_photo(figure.addresses, file.path.parent, url, root),
            position=figure.position,
            caption=figure.caption,
            credit=figure.credit,
            notices=page.notices if number == 1 else (),
        )


def _is_post(file: InputFile) -> bool:
    return file.suffix in (".md", ".markdown") and file.path.stem.lower() not in _NOT_POSTS


def _post_entries(file: InputFile, name: str, content: bytes, root: Path, columns: Columns) -> Entries:
    fields, body = split_front_matter(decode_text(content, name, file.encoding))
    folder = file.path.parent
    for entry in columns.entries({"article": body} | _post_row(fields, file.path, columns), name):
        if isinstance(entry, Entry):
            image = locate_photo((entry.image,), folder, None, root) if isinstance(entry.image, str) else entry.image
            position = 0 if image and entry.position is None else entry.position
            entry = replace(entry, image=image, position=position, markdown_in=folder)
        yield entry


def _post_row(fields: dict[str, Any], path: Path, columns: Columns) -> dict[str, Any]:
    """Return front matter as a table's row. Themes name the lead photo in many ways, and some nest its caption."""
    row = {name: value for name, value in fields.items() if "article" not in columns.match([name])}
    matched = columns.match(row)
    if "image" not in matched:
        lead = next((value for name, value in row.items() if _LEAD_PHOTO.fullmatch(name) and value), None)
        row["image"] = lead if isinstance(lead, dict) or "." in str(lead) else None  # "featured: true" is no photo
    image_column = matched.get("image", "image")
    if isinstance(row[image_column], dict):
        row[image_column] = [row[image_column]]
    if "date" not in matched and (date := _DATED_NAME.match(path.name)):
        row["date"] = date[0]
    return row
