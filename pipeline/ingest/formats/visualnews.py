"""VisualNews: `data.json`, whose records name an article file and a photo under the same folder."""

import dataclasses
import posixpath
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.head import FileHead
from pipeline.reading.json_stream import dig, items, text_at
from pipeline.reading.opening import MAX_RECORD_BYTES, decode_text
from warehouse.errors import JoganicError


def recognise(request: ImportRequest) -> Source | None:
    if (request.path / "origin").is_dir():
        request = dataclasses.replace(request, path=request.path / "origin")
    file = request.only_file(_matches)
    if file is None:
        return None
    files = [file.path, *sorted(request.folder.glob("*/articles"))]
    return Source(format="visualnews", files=files, root=request.folder, read=lambda: _read(file.path), prepared=True)


def _matches(file: FileHead) -> bool:
    return text_at(file.first_item(), "article_path") is not None and isinstance(file.json(), list)


def _read(path: Path) -> Entries:
    return (_entry(record, f"record {number}", path.parent.resolve()) for number, record in enumerate(items(path), 1))


def _entry(record: Any, location: str, root: Path) -> Entry | Unusable:
    name = None if dig(record, "id") is None else str(record["id"])
    relative = text_at(record, "article_path")
    if relative is None or "\0" in relative:
        return Unusable(location, "no article", id=name)
    relative = posixpath.normpath(relative.replace("\\", "/"))
    article_id = relative.removesuffix(".txt")

    unusable = partial(Unusable, location, id=name, article_id=article_id)
    try:
        if not (root / relative).resolve().is_relative_to(root):
            return unusable("article file outside the source's folder", relative)
        with (root / relative).open("rb") as file:
            article = decode_text(file.read(MAX_RECORD_BYTES), relative)
    except JoganicError as error:
        return unusable("article file unreadable", str(error))
    except OSError as error:
        return unusable("article file unreadable", f"{relative} ({error.strerror})")
    return Entry(
        location,
        id=name,
        article_id=article_id,
        article=article,
        image=text_at(record, "image_path"),
        caption=text_at(record, "caption"),
    )
