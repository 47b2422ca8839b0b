"""NYTimes800k and GoodNews as Transform and Tell distributes them: mongodump archives, read without MongoDB.

An archive is a prelude that lists its collections, then blocks of BSON documents. A terminator ends each of these.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from pipeline.ingest.formats.goodnews import PhotoByCaption, article_entries, caption_indices
from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.json_stream import objects_at, text_at
from pipeline.reading.opening import MAX_RECORD_BYTES, open_bytes
from warehouse.errors import JoganicError
from warehouse.scratch import scratch_database

_MAGIC = bytes.fromhex("6de29981")
_TERMINATOR = b"\xff" * 4
_MAX_DOCUMENT_BYTES = MAX_RECORD_BYTES + 2**14  # MongoDB's own limit
_GOODNEWS_FIELDS = ("article", "headline", "images", "article_url", "web_url")


def recognise(request: ImportRequest) -> Source | None:
    file = request.only_file(lambda file: file.start(len(_MAGIC)) == _MAGIC)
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


def _read(path: Path, local: bool) -> Entries:
    with closing(scratch_database()) as database:
        # GoodNews keeps its splits in a collection of their own, which may come after the articles.
        database.executescript("""
            CREATE TABLE articles (article_id, content);
            CREATE TABLE splits (name PRIMARY KEY, article_id, split, used DEFAULT 0) WITHOUT ROWID;
        """)
        for collection, document in _documents(path, ("articles", "splits")):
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
            photos: PhotoByCaption = {i: (i, f"{name}_{i}.jpg" if local else None) for i in caption_indices(article)}
            yield from article_entries(name, article, photos, split_of if has_splits else None)
        for name, article_id in database.execute("SELECT name, article_id FROM splits WHERE NOT used"):
            yield Unusable(name, "in the splits but not the articles", id=name, article_id=article_id)


def _nytimes_entries(article_id: str, article: dict[str, Any], local: bool) -> Entries:
    paragraphs: list[str] = []
    photos = []
    for index, section in enumerate(objects_at(article, "parsed_section")):
        if section.get("type") == "caption":
            photos.append((f"{article_id}_{index}", len(paragraphs), section))
        elif section.get("type") == "paragraph" and (text := text_at(section, "text")):
            paragraphs.append(" ".join(text.split()))
    if not photos:
        yield Unusable(article_id, "no photo", id=article_id, article_id=article_id)
    body, split = "\n".join(paragraphs), text_at(article, "split")
    for name, position, section in photos:
        caption, image = text_at(section, "text"), text_at(section, "url")
        if local:
            stem = text_at(section, "hash") or (image and hashlib.sha256(image.encode()).hexdigest())
            image = f"{stem}.jpg" if stem else None
        if not (caption and split and image):
            reason = "empty caption" if not caption else "no official split" if not split else "no photo"
            yield Unusable(name, reason, id=name, article_id=article_id)
            continue
        yield Entry(
            name,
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


class _ArchiveReader:
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file
        self.offset = 0

    def take(self, size: int) -> bytes:
        content = self._file.read(size)
        self.offset += len(content)
        if len(content) < size:
            raise JoganicError(f"{self._path} is cut off at byte {self.offset:,}. Copy or download it again.")
        return content

    def block(self) -> Iterator[bytes]:
        """The documents up to the next terminator, undecoded."""
        while (start := self.take(4)) != _TERMINATOR:
            size = int.from_bytes(start, "little")
            if not 5 <= size <= _MAX_DOCUMENT_BYTES or (document := start + self.take(size - 4))[-1] != 0:
                raise self.damaged()
            yield document

    def damaged(self) -> JoganicError:
        return JoganicError(f"{self._path} is damaged before byte {self.offset:,}. Copy or download it again.")


def _documents(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each document of the `wanted` collections, with its collection's name. The others are never decoded."""
    import bson

    options: Any = bson.CodecOptions(
        unicode_decode_error_handler="replace", datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
    )
    with open_bytes(path) as file:
        reader = _ArchiveReader(path, file)
        try:
            reader.take(len(_MAGIC))
            prelude = [bson.decode(document) for document in reader.block()][1:]
            unfinished = {(item["db"], item["collection"]) for item in prelude if item.get("type") != "view"}
            if not any(collection in wanted for _, collection in unfinished):
                found = ", ".join(sorted(map(".".join, unfinished))) or "nothing"
                raise JoganicError(f"{path} is a dump of {found}. NYTimes800k and GoodNews have `articles`.")
            # An archive has no end marker. It is complete once every collection has had its EOF block.
            while unfinished or file.peek(1):
                block = reader.block()
                header = bson.decode(next(block, b""))
                for document in block:
                    if header["collection"] in wanted:
                        yield header["collection"], bson.decode(document, options)
                if header.get("EOF"):
                    unfinished.discard((header["db"], header["collection"]))
        except (bson.InvalidBSON, KeyError):
            raise reader.damaged() from None
