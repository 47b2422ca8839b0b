"""Reads GoodNews and VisualNews as their authors released them.

GoodNews is a file of captions, a list of URLs and a file of splits, which are told apart by their content, with any
photos beside them. VisualNews is `data.json`, whose records name an article's file and a photo under its folder.
"""

import os
import posixpath
import re
import sqlite3
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pipeline.ingest.source import SPLIT_NAMES, Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.clean import without_markup
from pipeline.reading.files import MAX_RECORD_BYTES, InputFile, decode_text
from pipeline.reading.json_files import dig, items, json_start, members, text_at
from warehouse.errors import JoganicError
from warehouse.scratch import scratch_database

_PHOTO_NAME = re.compile(r"(.+)_(\d+)\.jpg")  # "4fd2_3.jpg" is photo 3 of article 4fd2
_DATE_IN_URL = re.compile(r"/(\d{4}/\d\d/\d\d)/")  # "/2015/07/26/"
_EDITORS_NOTE = re.compile(r"\[[^\]\n]{0,5000}\]")  # "[Page A1]"


class CaptionsPhoto(NamedTuple):
    """The photo that one of a GoodNews article's captions is paired with."""

    number: str
    image: str | None


def benchmark_photos(request: ImportRequest, *other_folders: Path) -> Path | None:
    """Return the folder or tar archive of photos that comes with GoodNews or NYTimes800k, originals first."""
    suffixes = ("", ".tar", ".tar.gz", ".tgz")
    names = [stem + suffix for stem in ("images", "images_processed", "resized") for suffix in suffixes]
    paths = [folder / name for folder in (request.folder, *other_folders) for name in names]
    return request.images or next((path for path in paths if path.is_file() or any(path.glob("[!.]*"))), None)


def recognise_goodnews(request: ImportRequest) -> Source | None:
    captions = request.only_file(lambda file: isinstance(dig(_first_value(file), "images"), dict))
    if captions is None:
        return None
    beside = [file for file in replace(request, path=request.folder).files if file.suffix == ".json"]
    url_lists = list(filter(_is_url_list, beside))
    split_files = list(filter(_is_split_file, beside))
    local = benchmark_photos(request)
    files = [file.path for file in (captions, *url_lists, *split_files)]
    return Source(
        benchmark="GoodNews",
        files=[*files, local] if local and local.is_file() else files,
        listed_folder=local if local and local.is_dir() else None,
        root=local or request.folder,
        read=lambda: _goodnews_entries(captions, url_lists, split_files, local),
        prepared=True,
    )


def _first_value(file: InputFile) -> Any:
    """Return the first value that is not empty, if the file is a JSON object."""
    document = json_start(file)
    return next(filter(None, document.values()), None) if isinstance(document, dict) else None


def _first_item(file: InputFile) -> Any:
    document = json_start(file)
    return document[0] if document and isinstance(document, list) else None


def _is_url_list(file: InputFile) -> bool:
    urls = _first_value(file)
    if not isinstance(urls, dict):
        return False
    return all(map(str.isdecimal, urls)) and any(str(url).startswith("http") for url in urls.values())


def _is_split_file(file: InputFile) -> bool:
    """img_splits.json maps photos to splits, and news_dataset.json and its subsets are lists."""
    row = _first_item(file)
    return str(_first_value(file)) in SPLIT_NAMES or (isinstance(row, dict) and {"imgid", "split"} <= row.keys())


def _photo_names(local: Path) -> Iterator[str]:
    if local.is_dir():
        with os.scandir(local) as files:
            yield from (file.name for file in files)
        return
    try:
        with tarfile.open(local, "r|*") as archive:
            while member := archive.next():
                yield PurePosixPath(member.name).name
                archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep them all
    except (tarfile.TarError, EOFError) as error:
        raise JoganicError(f"{local} is not a whole tar archive ({error}). Copy or download it again.") from None


def _index_goodnews(url_lists: list[InputFile], split_files: list[InputFile], local: Path | None) -> sqlite3.Connection:
    """Return a database of the photos' URLs, files and splits. `local` is the photos' folder or tar archive."""
    database = scratch_database()
    database.executescript("""
        CREATE TABLE urls (article_id, number, url, PRIMARY KEY (article_id, number)) WITHOUT ROWID;
        CREATE TABLE files (article_id, number, PRIMARY KEY (article_id, number)) WITHOUT ROWID;
        CREATE TABLE splits (name PRIMARY KEY, split) WITHOUT ROWID;
    """)
    for name in _photo_names(local) if local else ():
        if parts := _PHOTO_NAME.fullmatch(name):
            database.execute("INSERT OR IGNORE INTO files VALUES (?, ?)", parts.groups())
    for file in url_lists:
        for article_id, urls in members(file):
            if isinstance(urls, dict):
                rows = [(article_id, number, text_at(urls, number)) for number in urls]
                database.executemany("INSERT OR IGNORE INTO urls VALUES (?, ?, ?)", rows)
    for file in sorted(split_files, key=lambda file: _first_item(file) is not None):  # img_splits.json wins
        is_list = _first_item(file) is not None
        pairs = ((dig(row, "imgid"), dig(row, "split")) for row in items(file)) if is_list else members(file)
        for name, split in pairs:
            database.execute("INSERT OR IGNORE INTO splits VALUES (?, ?)", (str(name), str(split)))
    return database


def _goodnews_entries(
    captions: InputFile, url_lists: list[InputFile], split_files: list[InputFile], local: Path | None
) -> Entries:
    """Pair each article's captions with its photos in order. If their counts differ, reject all of its captions."""

    def split_of(name: str) -> str | None:
        return database.execute("SELECT max(split) FROM splits WHERE name = ?", [name]).fetchone()[0]

    with closing(_index_goodnews(url_lists, split_files, local)) as database:
        for article_id, article in members(captions):
            urls = dict(database.execute("SELECT number, url FROM urls WHERE article_id = ?", [article_id]))
            files = {row[0] for row in database.execute("SELECT number FROM files WHERE article_id = ?", [article_id])}
            numbers = caption_numbers(article)
            is_unlisted = url_lists and not urls and not files
            paired = [] if is_unlisted else _photo_numbers(numbers, _by_number(urls), files)
            if numbers and len(paired) != len(numbers):
                reason = "caption and photo indices disagree" if paired else "not in the URL list"
                detail = _describe_numbers(numbers, paired)
                for number in numbers:
                    yield Unusable(article_id, reason, detail, id=f"{article_id}_{number}", article_id=article_id)
                continue
            photos = {}
            for number, photo_number in zip(numbers, paired, strict=False):
                image = f"{article_id}_{photo_number}.jpg" if local else urls.get(photo_number)
                photos[number] = CaptionsPhoto(photo_number, image)
            yield from goodnews_article_entries(article_id, article, photos, split_of if split_files else None)


def _photo_numbers(captions: list[str], listed: list[str], files: set[str]) -> list[str]:
    """Return the number of each caption's photo, or a list of another length if that cannot be told.

    The arguments are the numbers that one article has in the captions' file, in the URL list and in its files' names.
    The authors' scraper names a file after its caption's number, and their downloader after its number in the URL list.
    """
    if not files <= set(captions) or (listed and not files):  # no file was named by the scraper
        return listed or _by_number(files)
    if len(listed) != len(captions) or not files <= set(listed):  # no file was named by the downloader
        return captions
    both_agree = all(captions[listed.index(number)] == number for number in files)
    return listed if both_agree else _by_number(files)


def _by_number(numbers: Iterable[str]) -> list[str]:
    return sorted(numbers, key=lambda number: (len(number), number))


def _describe_numbers(captions: list[str], photos: list[str]) -> str:
    return f"captions {', '.join(captions)}; photos {', '.join(photos) or 'none'}"


def caption_numbers(article: Any) -> list[str]:
    captions = dig(article, "images")
    return _by_number(captions) if isinstance(captions, dict) else []


def goodnews_article_entries(
    article_id: str, article: Any, photos: dict[str, CaptionsPhoto], split_of: Callable[[str], str | None] | None
) -> Entries:
    """Yield an article's captions as Transform and Tell prepares them, without tags or notes in brackets."""
    if not photos:
        yield Unusable(article_id, "no photo", id=article_id, article_id=article_id)
    url = text_at(article, "article_url") or text_at(article, "web_url")
    date = _DATE_IN_URL.search(url or "")
    photo_numbers = [photo.number for photo in photos.values()]
    for number, photo in photos.items():
        name = f"{article_id}_{number}"
        caption = _EDITORS_NOTE.sub("", without_markup(text_at(article, "images", number) or ""))
        split = (split_of(name) or split_of(f"{article_id}_{photo.number}")) if split_of else None
        if not caption.strip() or (split_of and not split):
            reason = "no official split" if caption.strip() else "empty caption"
            yield Unusable(name, reason, id=name, article_id=article_id)
            continue
        notices = []
        if photo_numbers != list(photos):
            notices.append(("paired by rank", _describe_numbers(list(photos), photo_numbers)))
        if photo.image is None:
            notices.append(("imported without its photo", "give --images"))
        yield Entry(
            name,
            id=name,
            article_id=article_id,
            article=text_at(article, "article"),
            headline=text_at(article, "headline", "main") or text_at(article, "headline"),
            url=url,
            date=date[1] if date else None,
            split=split,
            image=photo.image,
            caption=caption,
            notices=tuple(notices),
        )


def recognise_visualnews(request: ImportRequest) -> Source | None:
    if (request.path / "origin").is_dir():
        request = replace(request, path=request.path / "origin")
    file = request.only_file(lambda file: text_at(_first_item(file), "article_path") is not None)
    if file is None:
        return None

    def read() -> Entries:
        root = request.folder.resolve()
        for number, record in enumerate(items(file), 1):
            yield _visualnews_entry(record, f"record {number}", root, file.encoding)

    files = [file.path, *sorted(request.folder.glob("*/articles"))]
    return Source(files=files, root=request.folder, read=read, prepared=True)


def _visualnews_entry(record: Any, location: str, root: Path, encoding: str) -> Entry | Unusable:
    sample_id = None if dig(record, "id") is None else str(record["id"])
    relative = text_at(record, "article_path")
    if relative is None or "\0" in relative:
        return Unusable(location, "no article", id=sample_id)
    relative = posixpath.normpath(relative.replace("\\", "/"))
    article_id = relative.removesuffix(".txt")
    unusable = partial(Unusable, location, id=sample_id, article_id=article_id)
    try:
        if not (root / relative).resolve().is_relative_to(root):
            return unusable("article file outside the source's folder", relative)
        with (root / relative).open("rb") as file:
            article = decode_text(file.read(MAX_RECORD_BYTES), relative, encoding)
    except JoganicError as error:
        return unusable("article file unreadable", str(error))
    except OSError as error:
        return unusable("article file unreadable", f"{relative} ({error.strerror})")
    image, caption = text_at(record, "image_path"), text_at(record, "caption")
    return Entry(location, id=sample_id, article_id=article_id, article=article, image=image, caption=caption)
