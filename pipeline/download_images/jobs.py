"""Fetching or reading each photo. A failure is a result like any other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.download_images.folder import UNREADABLE
from pipeline.download_images.prepare import MAX_BYTES, BadPhoto, prepare_photo
from pipeline.support.http.fetcher import Fetcher
from pipeline.support.http.replies import FetchFailure
from warehouse.items.photos import Photo

Result = Photo | BadPhoto


def prepared(content: bytes, address: object, side: int) -> Result:
    try:
        return prepare_photo(content, side)
    except BadPhoto as error:
        return BadPhoto(error.reason, f"{address}: {error.detail}")


@dataclass(frozen=True)
class FetchPhotos:
    fetcher: Fetcher
    side: int
    chunk_size: int = 1

    def __call__(self, urls: Sequence[str], /) -> Iterator[Result]:
        for url in urls:
            try:
                yield prepare_photo(self.fetcher.get(url, max_bytes=MAX_BYTES).checked().body, self.side)
            except (FetchFailure, BadPhoto) as error:
                yield BadPhoto(error.reason, error.detail)  # without the traceback, which holds the content


@dataclass(frozen=True)
class ReadPhotos:
    side: int
    chunk_size: int = 8

    def __call__(self, paths: Sequence[str], /) -> Iterator[Result]:
        for path in map(Path, paths):
            try:
                with path.open("rb") as file:
                    yield prepared(file.read(min(path.stat().st_size, MAX_BYTES + 1)), path, self.side)
            except OSError as error:
                yield BadPhoto(UNREADABLE, f"{path}: {error.strerror}")
