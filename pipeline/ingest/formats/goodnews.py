"""GoodNews as released: captions, URL list and split file, each known by its shape, and any photos beside them."""

import os
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.ingest.clean import SPLIT_NAMES, without_markup
from pipeline.ingest.source import Entry, Request, Source, Unusable
from pipeline.support.files.json_stream import dig, items, members, text_at
from pipeline.support.files.peek import Peek, peek_into
from warehouse.errors import JoganicError
from warehouse.scratch import scratch_database

Photos = dict[str, tuple[str, str | None]]  # a caption's index -> its photo's index, and that photo's path or URL


def recognise(request: Request) -> Source | None:
    captions = request.one(_is_captions)
    if captions is None:
        return None
    beside = [file for file in peek_into(request.folder) if file.suffix == ".json"]
    urls = [file.path for file in beside if _is_urls(file)]
    splits = [file for file in beside if _is_splits(file)]
    local = request.benchmark_photos()
    return Source(
        format="goodnews",
        benchmark="GoodNews",
        files=[captions.path, *urls, *(file.path for file in splits), *([local] if local and not urls else [])],
        root=local or request.folder,
        read=lambda: _read(captions.path, urls, splits, local),
        prepared=True,
    )


def _is_captions(file: Peek) -> bool:
    return isinstance(dig(file.first_item(), "images"), dict) and isinstance(file.json(), dict)


def _is_urls(file: Peek) -> bool:
    document = file.json()
    first = next(filter(None, document.values()), None) if isinstance(document, dict) else None
    if not isinstance(first, dict):
        return False
    return all(map(str.isdecimal, first)) and any(str(url).startswith("http") for url in first.values())


def _is_splits(file: Peek) -> bool:
    first = file.first_item()
    if isinstance(first, str):
        return first in SPLIT_NAMES and isinstance(file.json(), dict)
    return isinstance(first, dict) and {"imgid", "split"} <= first.keys()


def _splits(files: list[Peek]) -> Iterator[tuple[str, str]]:
    """Those of img_splits.json first, then those of news_dataset.json and its subsets."""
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


def _listed_photos(url_lists: list[Path], local: Path | None) -> Iterator[tuple[str, str, str | None]]:
    """Each photo's article, index and URL. Without a URL list, the names of the files give the indices."""
    for path in url_lists:
        for article_id, urls in members(path):
            yield from ((article_id, index, text_at(urls, index)) for index in (urls if isinstance(urls, dict) else ()))
    if local and not url_lists:
        names = (re.fullmatch(r"(.+)_(\d+)\.jpg", name) for name in _photo_names(local))
        yield from ((name[1], name[2], None) for name in names if name)


def _read(captions: Path, url_lists: list[Path], splits: list[Peek], local: Path | None) -> Iterator[Entry | Unusable]:
    with closing(scratch_database()) as database:
        database.executescript("""
            CREATE TABLE photos (article_id, number, url, PRIMARY KEY (article_id, number)) WITHOUT ROWID;
            CREATE TABLE splits (name PRIMARY KEY, split) WITHOUT ROWID;
        """)
        database.executemany("INSERT OR IGNORE INTO photos VALUES (?, ?, ?)", _listed_photos(url_lists, local))
        database.executemany("INSERT OR IGNORE INTO splits VALUES (?, ?)", _splits(splits))

        def split_of(name: str) -> str | None:
            return next(
                (split for (split,) in database.execute("SELECT split FROM splits WHERE name = ?", [name])), None
            )

        for article_id, article in members(captions):
            listed = dict(database.execute("SELECT number, url FROM photos WHERE article_id = ?", [article_id]))
            indices = caption_indices(article)
            if not url_lists and listed.keys() <= set(indices):  # a file that is absent is a failed download
                listed = dict.fromkeys(indices)
            if len(listed) != len(indices) and indices:
                reason = "caption and photo indices disagree" if listed else "not in the URL list"
                yield from (
                    Unusable(
                        location_in_source=article_id,
                        id=f"{article_id}_{index}",
                        article_id=article_id,
                        reason=reason,
                        detail=_compared(indices, _in_order(listed)),
                    )
                    for index in indices
                )
                continue
            # The data set's downloader names each file after its index in the URL list, not its caption's.
            photos: Photos = {
                index: (own, f"{article_id}_{own}.jpg" if local else listed[own])
                for index, own in zip(indices, _in_order(listed), strict=False)
            }
            yield from article_entries(article_id, article, photos, split_of if splits else None)


def _in_order(indices: dict[str, Any]) -> list[str]:
    return sorted(indices, key=lambda index: (len(index), index))


def _compared(captions: list[str], photos: list[str]) -> str:
    return f"captions {', '.join(captions)}; photos {', '.join(photos) or 'none'}"


def caption_indices(article: Any) -> list[str]:
    captions = dig(article, "images")
    return _in_order(captions) if isinstance(captions, dict) else []


def article_entries(
    article_id: str, article: Any, photos: Photos, split_of: Callable[[str], str | None] | None
) -> Iterator[Entry | Unusable]:
    """An article's captions, prepared as in Transform and Tell: tags and [bracketed notes] removed."""
    if not photos:
        yield Unusable(location_in_source=article_id, id=article_id, article_id=article_id, reason="no photo")
    url = text_at(article, "article_url") or text_at(article, "web_url")
    day = re.search(r"/(\d{4}/\d\d/\d\d)/", url or "")
    own_indices = [own for own, _ in photos.values()]
    for index, (own, image) in photos.items():
        name = f"{article_id}_{index}"
        caption = re.sub(r"\[.*?\]", "", without_markup(text_at(article, "images", index) or ""))
        split = split_of and (split_of(name) or split_of(f"{article_id}_{own}"))
        if not caption.strip() or (split_of and not split):
            reason = "no official split" if caption.strip() else "empty caption"
            yield Unusable(location_in_source=name, id=name, article_id=article_id, reason=reason)
            continue
        notices = [("paired by rank", _compared([*photos], own_indices))] if own_indices != [*photos] else []
        if image is None:
            notices.append(("imported without its photo", "give --images"))
        yield Entry(
            location_in_source=name,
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
