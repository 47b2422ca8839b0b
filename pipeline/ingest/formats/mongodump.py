"""NYTimes800k and GoodNews as Transform and Tell gives them out: mongodump archives, read without MongoDB."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from pipeline.ingest.formats.goodnews import Photos, article_entries, caption_indices
from pipeline.ingest.parsers.mongo_archive import MAGIC, documents
from pipeline.ingest.source import Entry, Request, Source, Unusable
from pipeline.support.files.json_stream import objects_at, text_at
from warehouse.scratch import scratch_database

_GOODNEWS_FIELDS = ("article", "headline", "images", "article_url", "web_url")


def recognise(request: Request) -> Source | None:
    file = request.one(lambda file: file.start(len(MAGIC)) == MAGIC)
    if file is None:
        return None
    # Transform and Tell keeps archives in data/mongobackups and photos in data/<database>.
    database = re.search(rb"\x02db\0....(\w+)\0", file.start(), re.DOTALL)
    name = database[1].decode() if database else ""
    local = request.benchmark_photos(*([request.folder / name, request.folder.parent / name] if name else []))
    return Source(
        format="mongodump",
        benchmark={"goodnews": "GoodNews", "nytimes": "NYTimes800k"}.get(name, ""),
        files=[file.path],
        root=local or request.folder,
        read=lambda: _read(file.path, local is not None),
        prepared=True,
    )


def _read(path: Path, local: bool) -> Iterator[Entry | Unusable]:
    with closing(scratch_database()) as database:
        # GoodNews keeps its splits in a collection of their own, which may come after the articles.
        database.executescript("""
            CREATE TABLE articles (article_id, content);
            CREATE TABLE splits (name PRIMARY KEY, article_id, split, used DEFAULT 0) WITHOUT ROWID;
        """)
        for collection, document in documents(path, ("articles", "splits")):
            name = str(document.get("_id"))
            if collection == "splits":
                row = (name, str(document.get("article_id")), text_at(document, "split"))
                database.execute("INSERT OR IGNORE INTO splits VALUES (?, ?, ?, 0)", row)
            elif isinstance(document.get("images"), dict):
                content = json.dumps({field: document.get(field) for field in _GOODNEWS_FIELDS}, default=str)
                database.execute("INSERT INTO articles VALUES (?, ?)", (name, content))
            else:
                yield from _nytimes_entries(name, document, local)

        def split_of(name: str) -> str | None:
            found = database.execute("UPDATE splits SET used = 1 WHERE name = ? RETURNING split", [name]).fetchall()
            return found[0][0] if found else None

        has_splits = database.execute("SELECT 1 FROM splits LIMIT 1").fetchall()
        for name, content in database.execute("SELECT * FROM articles"):
            article = json.loads(content)
            photos: Photos = {i: (i, f"{name}_{i}.jpg" if local else None) for i in caption_indices(article)}
            yield from article_entries(name, article, photos, split_of if has_splits else None)
        for name, article_id in database.execute("SELECT name, article_id FROM splits WHERE NOT used"):
            yield Unusable(
                location_in_source=name, id=name, article_id=article_id, reason="in the splits but not the articles"
            )


def _nytimes_entries(article_id: str, article: dict[str, Any], local: bool) -> Iterator[Entry | Unusable]:
    paragraphs: list[str] = []
    photos = []
    for index, section in enumerate(objects_at(article, "parsed_section")):
        if section.get("type") == "caption":
            photos.append((f"{article_id}_{index}", len(paragraphs), section))
        elif section.get("type") == "paragraph" and (text := text_at(section, "text")):
            paragraphs.append(" ".join(text.split()))
    if not photos:
        yield Unusable(location_in_source=article_id, id=article_id, article_id=article_id, reason="no photo")
    body, split = "\n".join(paragraphs), text_at(article, "split")
    for name, position, section in photos:
        caption, image = text_at(section, "text"), text_at(section, "url")
        if local:
            stem = text_at(section, "hash") or (image and hashlib.sha256(image.encode()).hexdigest())
            image = stem and f"{stem}.jpg"
        if not (caption and split and image):
            reason = "empty caption" if not caption else "no official split" if not split else "no photo"
            yield Unusable(location_in_source=name, id=name, article_id=article_id, reason=reason)
            continue
        yield Entry(
            location_in_source=name,
            id=name,
            article_id=article_id,
            article=body,
            headline=text_at(article, "headline", "main"),
            url=text_at(article, "web_url"),
            date=str(article.get("pub_date") or ""),
            split=split,
            image=image,
            position=position,
            caption=caption,
        )
