"""VisualNews: `data.json`, whose records name an article file and a photo under the same folder."""

import dataclasses
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.ingest.source import Entry, Request, Source, Unusable
from pipeline.support.files.json_stream import dig, items, text_at
from pipeline.support.files.opening import MAX_RECORD_BYTES, decode_text
from pipeline.support.files.peek import Peek


def recognise(request: Request) -> Source | None:
    if (request.path / "origin").is_dir():
        request = dataclasses.replace(request, path=request.path / "origin")
    file = request.one(_matches)
    if file is None:
        return None
    # A million article files are too many to stamp, but their folders show when any is added or removed.
    files = [file.path, *sorted(request.folder.glob("*/articles"))]
    return Source(format="visualnews", files=files, root=request.folder, read=lambda: _read(file.path), prepared=True)


def _matches(file: Peek) -> bool:
    return text_at(file.first_item(), "article_path") is not None and isinstance(file.json(), list)


def _read(path: Path) -> Iterator[Entry | Unusable]:
    return (_entry(record, f"record {number}", path.parent.resolve()) for number, record in enumerate(items(path), 1))


def _entry(record: Any, location: str, root: Path) -> Entry | Unusable:
    name = None if dig(record, "id") is None else str(record["id"])
    relative = text_at(record, "article_path")
    if relative is None or "\0" in relative:
        return Unusable(location_in_source=location, id=name, reason="no article")
    relative = posixpath.normpath(relative.replace("\\", "/"))
    article_id = relative.removesuffix(".txt")

    def unusable(reason: str, detail: str) -> Unusable:
        return Unusable(location_in_source=location, id=name, article_id=article_id, reason=reason, detail=detail)

    try:
        if not (root / relative).resolve().is_relative_to(root):
            return unusable("article file outside the source's folder", relative)
        with (root / relative).open("rb") as file:
            content = file.read(MAX_RECORD_BYTES)
    except OSError as error:
        return unusable("article file unreadable", f"{relative} ({error.strerror})")
    return Entry(
        location_in_source=location,
        id=name,
        article_id=article_id,
        article=decode_text(content),
        image=text_at(record, "image_path"),
        caption=text_at(record, "caption"),
    )
