"""A saved article page, or a folder of them at any depth."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from pipeline.ingest.parsers.html_page import parse_page
from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.support.files.head import FileHead
from pipeline.support.files.opening import MAX_RECORD_BYTES, decode_text, open_bytes
from warehouse.errors import JoganicError

BLOCKED = "blocked by a bot check"
_SUFFIXES = (".html", ".htm", ".xhtml")
_HTML = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(?:!doctype html|html|head|body)\b", re.IGNORECASE | re.DOTALL
)


def recognise(request: ImportRequest) -> Source | None:
    pages = sorted(filter(_is_page, _files(request.path) if request.path.is_dir() else [request.path]))
    if not pages:
        return None
    root = request.images or request.folder

    def read() -> Entries:
        for path in pages:
            yield from _entries(path, path.relative_to(request.folder).as_posix(), root)

    return Source(format="pages", files=pages, root=root, read=read)


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        asset_folders = {f"{Path(name).stem}_files" for name in names}  # a browser saves frames and photos there
        folders[:] = [name for name in folders if not name.startswith(".") and name not in asset_folders]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _is_page(path: Path) -> bool:
    file = FileHead(path)
    if file.suffix in (".jpg", ".jpeg", ".png") or not path.is_file():  # a failed download may hold HTML
        return False
    return file.suffix in _SUFFIXES or _HTML.match(file.text(2048)) is not None


def _entries(path: Path, name: str, root: Path) -> Entries:
    try:
        with open_bytes(path) as file:
            content = file.read(MAX_RECORD_BYTES + 1)
    except JoganicError as error:
        yield Unusable(name, "page unreadable", str(error).replace(str(path), name), id=name)
        return
    if len(content) > MAX_RECORD_BYTES:
        yield Unusable(name, "record too large", id=name)
        return
    page = parse_page(decode_text(content))
    if page.blocked or not page.paragraphs or not page.figures:
        reason = BLOCKED if page.blocked else "no photo" if page.paragraphs else "no article"
        yield Unusable(name, reason, id=name)
        return
    for number, figure in enumerate(page.figures, 1):
        yield Entry(
            f"{name}, photo {number}",
            article="\n".join(page.paragraphs),
            headline=page.headline,
            date=page.date,
            url=page.url,
            image=_locate(figure.addresses, path, page.url, root),
            position=figure.position,
            caption=figure.caption,
            credit=figure.credit,
        )


def _locate(addresses: tuple[str, ...], page: Path, page_url: str | None, root: Path) -> str:
    """The saved copy of a photo if there is one, else its URL."""
    for address in addresses:
        with suppress(ValueError, OSError):
            parts = urlsplit(address)
            relative = unquote(parts.path)
            for candidate in (page.parent / relative, root / relative.lstrip("/")):
                copy = Path(os.path.normpath(candidate))
                if not parts.netloc and copy.is_relative_to(root) and copy.is_file():
                    return copy.relative_to(root).as_posix()
    return absolute_url(addresses[0], page_url)


def absolute_url(address: str, page_url: str | None) -> str:
    try:
        return urljoin(page_url or ("https:" if address.startswith("//") else ""), address)
    except ValueError:
        return address  # DownloadImages rejects it, with the reason
