"""A Markdown post, or a folder of them at any depth, as Hugo and Jekyll keep them."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.ingest.formats.saved_pages import files_under
from pipeline.ingest.source import TOO_LARGE, Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.addresses import locate
from pipeline.reading.columns import Columns
from pipeline.reading.head import FileHead
from pipeline.reading.markdown import split_front_matter
from pipeline.reading.opening import MAX_RECORD_BYTES, decode_text, open_bytes
from warehouse.errors import JoganicError

_NO_POST = ("readme", "license", "changelog", "contributing", "_index")
_LEAD_PHOTO = re.compile(r"(?:featured?|cover|hero|banner)[_-]?(?:image|photo|img)?|thumbnail", re.IGNORECASE)
_BODY = "article"


def recognise(request: ImportRequest) -> Source | None:
    found = files_under(request.path) if request.path.is_dir() else [request.path]
    posts = sorted(p for p in found if FileHead(p).suffix in (".md", ".markdown") and p.stem.lower() not in _NO_POST)
    if not posts:
        return None
    columns, root = Columns(request.settings.columns), request.images or request.folder

    def read() -> Entries:
        for path in posts:
            yield from _entries(path, path.relative_to(request.folder).as_posix(), columns, root)

    return Source(format="Markdown", files=posts, root=root, columns=columns, read=read)


def _row(fields: dict[str, Any], path: Path, columns: Columns) -> dict[str, Any]:
    """Themes name the lead photo in many ways, and some nest its caption with it."""
    row = {name: value for name, value in fields.items() if "article" not in columns.match((name,))}
    if "image" not in (found := columns.match(tuple(row))):
        lead = next((value for name, value in row.items() if _LEAD_PHOTO.fullmatch(name) and value), None)
        row["image"] = lead if isinstance(lead, dict) or "." in str(lead) else None
    if isinstance(row.get(name := found.get("image", "image")), dict):
        row[name] = [row[name]]
    dated = re.match(r"\d{4}-\d\d-\d\d", path.name)
    return ({"date": dated[0]} if dated and "date" not in found else {}) | row


def _entries(path: Path, name: str, columns: Columns, root: Path) -> Entries:
    try:
        with open_bytes(path) as file:
            content = file.read(MAX_RECORD_BYTES + 1)
        if len(content) > MAX_RECORD_BYTES:
            yield Unusable(name, TOO_LARGE, id=name)
            return
        fields, body = split_front_matter(decode_text(content, name))
    except (JoganicError, ValueError) as error:
        yield Unusable(name, "post unreadable", str(error).replace(str(path), name), id=name)
        return
    if str(fields.get("draft")).lower() == "true" or str(fields.get("published")).lower() == "false":
        yield Unusable(name, "not a published post", id=name)
        return
    for entry in columns.entries({_BODY: body} | _row(fields, path, columns), name):
        if isinstance(entry, Entry):
            image = locate((entry.image,), path.parent, None, root) if isinstance(entry.image, str) else entry.image
            position = 0 if image and entry.position is None else entry.position
            entry = replace(entry, image=image, position=position, markdown_in=path.parent)
        yield entry
