"""Reads NYTimes800k and GoodNews as Transform and Tell distributes them, in mongodump archives, without MongoDB.

An archive is a prelude that lists its collections, then blocks of BSON documents. A terminator ends each of these.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from pipeline.ingest.formats import benchmarks
from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.files import MAX_RECORD_BYTES, InputFile
from pipeline.reading.json_files import objects_at, text_at
from warehouse.errors import JoganicError
from warehouse.scratch import scratch_database

_MAGIC = bytes.fromhex("6de29981")
_TERMINATOR = b"\xff" * 4
_MAX_DOCUMENT_BYTES = MAX_RECORD_BYTES + 2**14  # MongoDB's own limit
_DATABASE_NAME = re.compile(rb"(?s)\x02db\0....(\w+)\0")  # the BSON of {"db": "nytimes"}
_COLLECTIONS = ("articles", "splits")
_GOODNEWS_FIELDS = ("article", "headline", "images", "article_url", "web_url")


def recognise(request: ImportRequest) -> Source | None:
    file = request.only_file(lambda file: file.start(len(_MAGIC)) == _MAGIC)
    if file is None:
        return None
    database = _DATABASE_NAME.search(file.start())
    name = database[1].decode() if database else ""
    # Transform and Tell keeps archives in data/mongobackups and photos in data/<database>.
    photo_folders = [request.folder / name, request.folder.parent / name] if name else []
    local = benchmarks.benchmark_photos(request, *photo_folders)
    return Source(
        benchmark={"goodnews": "GoodNews", "nytimes": "NYTimes800k"}.get(name, ""),
        files=[file.path],
        root=local or request.folder,
        read=lambda: _read(file, has_photos=local is not None),
        prepared=True,
    )


def _read(file: InputFile, has_photos: bool) -> Entries:
    with closing(scratch_database()) as database:
        # GoodNews keeps its splits in a collection of their own, which may come after the articles.
        database.executescript("""
            CREATE TABLE articles (article_id, content);
            CREATE TABLE splits (name PRIMARY KEY, article_id, split, used DEFAULT 0) WITHOUT ROWID;
        """)
        for collection, document in _documents(file):
            name = str(document.get("_id"))
            if collection == "splits":
                row = (name, str(document.get("article_id")), text_at(document, "split"))
                database.execute("INSERT OR IGNORE INTO splits VALUES (?, ?, ?, 0)", row)
            elif isinstance(document.get("images"), dict):  # It is an article of GoodNews.
                content = json.dumps({field: document.get(field) for field in _GOODNEWS_FIELDS}, default=str)
                database.execute("INSERT INTO articles VALUES (?, ?)", (name, content))
            else:
                yield from _nytimes_entries(name, document, has_photos)

        def split_of(name: str) -> str | None:
            rows = database.execute("UPDATE splits SET used = 1 WHERE name = ? RETURNING split", [name]).fetchall()
            return rows[0][0] if rows else None

        has_splits = database.execute("SELECT 1 FROM splits LIMIT 1").fetchall()
        for name, content in database.execute("SELECT * FROM articles"):
            article = json.loads(content)
            photos = {}
            for number in benchmarks.caption_numbers(article):
                photos[number] = benchmarks.CaptionsPhoto(number, f"{name}_{number}.jpg" if has_photos else None)
            yield from benchmarks.goodnews_article_entries(name, article, photos, split_of if has_splits else None)
        for name, article_id in database.execute("SELECT name, article_id FROM splits WHERE NOT used"):
            yield Unusable(name, "in the splits but not the articles", id=name, article_id=article_id)


def _nytimes_entries(article_id: str, article: dict[str, Any], has_photos: bool) -> Entries:
    paragraphs: list[str] = []
    photos = []
    for index, section in enumerate(objects_at(article, "parsed_section")):
        if section.get("type") == "caption":
            photos.append((f"{article_id}_{index}", len(paragraphs), section))
        elif section.get("type") == "paragraph" and (text := text_at(section, "text")):
            paragraphs.append(" ".join(text.split()))
    if not photos:
        yield Unusable(article_id, "no photo", id=article_id, article_id=article_id)
    split = text_at(article, "split")
    for name, position, section in photos:
        caption = text_at(section, "text")
        image = text_at(section, "url")
        if has_photos:  # a file is named after the hash of its URL
            stem = text_at(section, "hash") or (image and hashlib.sha256(image.encode()).hexdigest())
            image = f"{stem}.jpg" if stem else None
        needed = {"empty caption": caption, "no official split": split, "no photo": image}
        if reasons := [reason for reason, value in needed.items() if not value]:
            yield Unusable(name, reasons[0], id=name, article_id=article_id)
            continue
        yield Entry(
            name,
            id=name,
            article_id=article_id,
            article="\n".join(paragraphs),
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
        self._path = path
        self._file = file
        self.offset = 0

    def take(self, size: int) -> bytes:
        content = self._file.read(size)
        self.offset += len(content)
        if len(content) < size:
            raise JoganicError(f"{self._path} is cut off at byte {self.offset:,}. Copy or download it again.")
        return content

    def block(self) -> Iterator[bytes]:
        """Yield the documents up to the next terminator, undecoded."""
        while (start := self.take(4)) != _TERMINATOR:
            size = int.from_bytes(start, "little")  # A document has these four bytes, its fields, and a zero byte.
            if not 5 <= size <= _MAX_DOCUMENT_BYTES:
                raise self.damaged()
            document = start + self.take(size - 4)
            if not document.endswith(b"\0"):
                raise self.damaged()
            yield document

    def damaged(self) -> JoganicError:
        return JoganicError(f"{self._path} is damaged before byte {self.offset:,}. Copy or download it again.")


def _documents(file: InputFile) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each article and split, with its collection's name. Other collections are never decoded."""
    import bson

    options: Any = bson.CodecOptions(
        unicode_decode_error_handler="replace", datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
    )
    with file.open_bytes() as content:
        reader = _ArchiveReader(file.path, content)
        try:
            reader.take(len(_MAGIC))
            prelude = [bson.decode(document) for document in reader.block()][1:]  # The first is the archive's header.
            unfinished = {(item["db"], item["collection"]) for item in prelude if item.get("type") != "view"}
            if not any(collection in _COLLECTIONS for _, collection in unfinished):
                names = ", ".join(sorted(map(".".join, unfinished))) or "nothing"
                raise JoganicError(f"{file.path} is a dump of {names}. NYTimes800k and GoodNews have `articles`.")
            # An archive has no end marker. It is complete once every collection has had its EOF block.
            while unfinished or content.peek(1):
                block = reader.block()
                header = bson.decode(next(block, b""))
                for document in block:
                    if header["collection"] in _COLLECTIONS:
                        yield header["collection"], bson.decode(document, options)
                if header.get("EOF"):
                    unfinished.discard((header["db"], header["collection"]))
        except (bson.InvalidBSON, KeyError):
            raise reader.damaged() from None
