"""The work on each photo, as jobs in the sense of `pipeline.filling`: a failure is a result like any other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.download.places import UNREADABLE
from pipeline.fetching import Fetcher, FetchFailure
from pipeline.photos import MAX_BYTES, BadPhoto, prepare_photo
from warehouse.photos import Photo

Result = Photo | BadPhoto


def prepared(content: bytes, place: object) -> Result:
    try:
        return prepare_photo(content)
    except BadPhoto as error:
        return BadPhoto(error.reason, f"{place}: {error.detail}")


@dataclass(frozen=True)
class FetchPhotos:
    fetcher: Fetcher
    chunk_size: int = 1

    def __call__(self, urls: Sequence[str], /) -> Iterator[Result]:
        for url in urls:
            try:
                yield prepare_photo(self.fetcher.get(url, max_bytes=MAX_BYTES).checked().body)
            except (FetchFailure, BadPhoto) as error:
                yield BadPhoto(error.reason, error.detail)  # without the traceback, which holds the content


@dataclass(frozen=True)
class ReadPhotos:
    chunk_size: int = 8

    def __call__(self, paths: Sequence[str], /) -> Iterator[Result]:
        for path in map(Path, paths):
            try:
                with path.open("rb") as file:
                    yield prepared(file.read(min(path.stat().st_size, MAX_BYTES + 1)), path)
            except OSError as error:
                yield BadPhoto(UNREADABLE, f"{path}: {error.strerror}")
