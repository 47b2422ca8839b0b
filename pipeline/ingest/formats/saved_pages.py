"""A saved article page, or a folder of them at any depth."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pipeline.ingest.source import TOO_LARGE, Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.addresses import absolute_url, locate
from pipeline.reading.head import FileHead
from pipeline.reading.html_page import parse_page
from pipeline.reading.mhtml import MHTML, unpacked
from pipeline.reading.opening import open_bytes
from warehouse.errors import JoganicError

MAX_PAGE_BYTES = 64 * 2**20  # with its embedded photos
BLOCKED = "blocked by a bot check"
_SUFFIXES = (".html", ".htm", ".xhtml", ".mhtml", ".mht")
_HTML = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(?:!doctype html|html|head|body)\b", re.IGNORECASE | re.DOTALL
)


def recognise(request: ImportRequest) -> Source | None:
    pages = sorted(filter(_is_page, files_under(request.path) if request.path.is_dir() else [request.path]))
    if not pages:
        return None
    root = request.images or request.folder

    def read() -> Entries:
        for path in pages:
            yield from _entries(path, path.relative_to(request.folder).as_posix(), root)

    return Source(format="pages", files=pages, root=root, read=read)


def files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        asset_folders = {f"{Path(name).stem}_files" for name in names}  # a browser saves frames and photos there
        folders[:] = [name for name in folders if not name.startswith(".") and name not in asset_folders]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _is_page(path: Path) -> bool:
    file = FileHead(path)
    if file.suffix in (".jpg", ".jpeg", ".png") or not path.is_file():  # a failed download may hold HTML
        return False
    return file.suffix in _SUFFIXES or _HTML.match(file.text(2048)) is not None or bool(MHTML.match(file.start(4096)))


def _entries(path: Path, name: str, root: Path) -> Entries:
    try:
        with open_bytes(path) as file:
            content = file.read(MAX_PAGE_BYTES + 1)
        if len(content) > MAX_PAGE_BYTES:
            yield Unusable(name, TOO_LARGE, id=name)
            return
        saved = unpacked(content, name)
        page = parse_page(saved.html)
    except (JoganicError, RecursionError) as error:
        yield Unusable(name, "page unreadable", str(error).replace(str(path), name), id=name)
        return
    url = page.url or saved.url
    if page.blocked or not page.paragraphs or not page.figures:
        reason = BLOCKED if page.blocked else "no photo" if page.paragraphs else "no article"
        yield Unusable(name, reason, id=name)
        return
    for number, figure in enumerate(page.figures, 1):
        packed = (saved.photos.get(absolute_url(address, saved.url)) for address in figure.addresses)
        yield Entry(
            f"{name}, photo {number}",
            article="\n".join(page.paragraphs),
            headline=page.headline,
            date=page.date,
            url=url,
            image=next(filter(None, packed), None) or locate(figure.addresses, path.parent, url, root),
            position=figure.position,
            caption=figure.caption,
            credit=figure.credit,
        )
