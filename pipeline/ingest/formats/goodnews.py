"""GoodNews as released: captions, URL list and split file (recognised by content), and any photos beside them."""

import os
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.clean import SPLIT_NAMES, without_markup
from pipeline.reading.head import FileHead, file_heads
from pipeline.reading.json_stream import dig, items, members, text_at
from warehouse.errors import JoganicError
from warehouse.scratch import scratch_database

PhotoByCaption = dict[str, tuple[str, str | None]]  # caption index -> (photo index, photo address)


def recognise(request: ImportRequest) -> Source | None:
    captions = request.only_file(_is_captions)
    if captions is None:
        return None
    beside = [file for file in file_heads(request.folder) if file.suffix == ".json"]
    urls = [file.path for file in beside if _is_urls(file)]
    splits = [file for file in beside if _is_splits(file)]
    local = request.benchmark_photos()
    files = [captions.path, *urls, *(file.path for file in splits)]
    if local and local.is_file():
        files.append(local)
    return Source(
        format="goodnews",
        benchmark="GoodNews",
        files=files,
        listed_folder=local if local and local.is_dir() else None,
        root=local or request.folder,
        read=lambda: _read(captions.path, urls, splits, local),
        prepared=True,
    )


def _is_captions(file: FileHead) -> bool:
    return isinstance(dig(file.first_item(), "images"), dict) and isinstance(file.json(), dict)


def _is_urls(file: FileHead) -> bool:
    document = file.json()
    first = next(filter(None, document.values()), None) if isinstance(document, dict) else None
    if not isinstance(first, dict):
        return False
    return all(map(str.isdecimal, first)) and any(str(url).startswith("http") for url in first.values())


def _is_splits(file: FileHead) -> bool:
    first = file.first_item()
    if isinstance(first, str):
        return first in SPLIT_NAMES and isinstance(file.json(), dict)
    return isinstance(first, dict) and {"imgid", "split"} <= first.keys()


def _splits(files: list[FileHead]) -> Iterator[tuple[str, str]]:
    """(photo name, split) pairs: from img_splits.json first, then from news_dataset.json and its subsets."""
    for file in sorted(files, key=lambda file: isinstance(file.json(), list)):
        if isinstance(file.json(), dict):
            yield from ((name, str(split)) for name, split in members(file.path))
        else:
            yield from ((str(dig(row, "imgid")), str(dig(row, "split"))) for row in items(file.path))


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


def _listed_photos(url_lists: list[Path]) -> Iterator[tuple[str, str, str | None]]:
    """Each photo's article, index and URL."""
    for path in url_lists:
        for article_id, urls in members(path):
            yield from ((article_id, index, text_at(urls, index)) for index in (urls if isinstance(urls, dict) else ()))


def _photo_indices(captions: list[str], listed: list[str], files: set[str]) -> list[str]:
    """The index of each caption's photo, or fewer or more if that cannot be told.

    The authors' scraper names a file after its caption's index, and their downloader after its index in the URL list.
    """
    if not files <= set(captions) or (listed and not files):
        return listed or _in_order(files)
    by_list = dict(zip(listed, captions, strict=False))
    if len(listed) != len(captions) or not files <= by_list.keys():
        return captions  # a file that is absent is a failed download
    return listed if all(by_list[index] == index for index in files) else _in_order(files)


def _read(captions: Path, url_lists: list[Path], splits: list[FileHead], local: Path | None) -> Entries:
    with closing(scratch_database()) as database:
        database.executescript("""
            CREATE TABLE photos (article_id, number, url, PRIMARY KEY (article_id, number)) WITHOUT ROWID;
            CREATE TABLE files (article_id, number, PRIMARY KEY (article_id, number)) WITHOUT ROWID;
            CREATE TABLE splits (name PRIMARY KEY, split) WITHOUT ROWID;
        """)
        names = (re.fullmatch(r"(.+)_(\d+)\.jpg", name) for name in (_photo_names(local) if local else ()))
        database.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", (name.groups() for name in names if name))
        database.executemany("INSERT OR IGNORE INTO photos VALUES (?, ?, ?)", _listed_photos(url_lists))
        database.executemany("INSERT OR IGNORE INTO splits VALUES (?, ?)", _splits(splits))

        def split_of(name: str) -> str | None:
            row = database.execute("SELECT split FROM splits WHERE name = ?", [name]).fetchone()
            return row[0] if row else None

        for article_id, article in members(captions):
            listed = dict(database.execute("SELECT number, url FROM photos WHERE article_id = ?", [article_id]))
            files = {row[0] for row in database.execute("SELECT number FROM files WHERE article_id = ?", [article_id])}
            indices = caption_indices(article)
            paired = _photo_indices(indices, _in_order(listed), files) if listed or files or not url_lists else []
            if len(paired) != len(indices) and indices:
                reason = "caption and photo indices disagree" if paired else "not in the URL list"
                for index in indices:
                    detail = _describe_indices(indices, paired)
                    yield Unusable(article_id, reason, detail, id=f"{article_id}_{index}", article_id=article_id)
                continue
            photos: PhotoByCaption = {
                index: (photo_index, f"{article_id}_{photo_index}.jpg" if local else listed.get(photo_index))
                for index, photo_index in zip(indices, paired, strict=False)
            }
            yield from article_entries(article_id, article, photos, split_of if splits else None)


def _in_order(indices: Iterable[str]) -> list[str]:
    return sorted(indices, key=lambda index: (len(index), index))


def _describe_indices(captions: list[str], photos: list[str]) -> str:
    return f"captions {', '.join(captions)}; photos {', '.join(photos) or 'none'}"


def caption_indices(article: Any) -> list[str]:
    captions = dig(article, "images")
    return _in_order(captions) if isinstance(captions, dict) else []


def article_entries(
    article_id: str, article: Any, photos: PhotoByCaption, split_of: Callable[[str], str | None] | None
) -> Entries:
    """An article's captions, prepared as in Transform and Tell: tags and [bracketed notes] removed."""
    if not photos:
        yield Unusable(article_id, "no photo", id=article_id, article_id=article_id)
    url = text_at(article, "article_url") or text_at(article, "web_url")
    day = re.search(r"/(\d{4}/\d\d/\d\d)/", url or "")
    photo_indices = [photo_index for photo_index, _ in photos.values()]
    for index, (photo_index, image) in photos.items():
        name = f"{article_id}_{index}"
        caption = re.sub(r"\[[^\]\n]{0,5000}\]", "", without_markup(text_at(article, "images", index) or ""))
        split = (split_of(name) or split_of(f"{article_id}_{photo_index}")) if split_of else None
        if not caption.strip() or (split_of and not split):
            reason = "no official split" if caption.strip() else "empty caption"
            yield Unusable(name, reason, id=name, article_id=article_id)
            continue
        notices = []
        if photo_indices != [*photos]:
            notices.append(("paired by rank", _describe_indices([*photos], photo_indices)))
        if image is None:
            notices.append(("imported without its photo", "give --images"))
        yield Entry(
            name,
            id=name,
            article_id=article_id,
            article=text_at(article, "article"),
            headline=text_at(article, "headline", "main") or text_at(article, "headline"),
            url=url,
            date=day[1] if day else None,
            split=split,
            image=image,
            caption=caption,
            notices=tuple(notices),
        )
