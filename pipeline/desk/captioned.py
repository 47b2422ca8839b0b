"""The rows of a CSV file in which an editor has written a caption, and their photos."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pipeline.desk.spreadsheet import read_rows
from pipeline.drafting.doubts import BLANK
from pipeline.photos.folder import is_url
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild

NO_CAPTION = "it has no caption"


class Outcome(NamedTuple):
    """Of one row."""

    line: int
    image: str
    path: Path | None = None  # what was written
    reason: str | None = None  # or why nothing was

    @property
    def failed(self) -> bool:
        return self.reason not in (None, NO_CAPTION)


class Sheet:
    def __init__(self, path: str | Path, images: str | Path, data: DataDir) -> None:
        self.path, self._data = Path(path).expanduser(), data
        self._images = Path(images).expanduser() if images else None
        if self._images and not self._images.exists():
            raise JoganicError(f"--images {images} does not exist. Give the folder of the photos.")
        self.rows = list(read_rows(self.path))
        if not any(row["caption"] for _, row in self.rows):
            raise JoganicError(
                f"No row of {path} has a `caption`, and an unchecked draft is never used. Check the drafts in "
                "review.html and give the file that it saves, or write under `caption`."
            )

    def _places(self, image: str) -> Iterator[Path]:
        if self._images:
            yield self._images / image
        yield self.path.parent / image
        if Catalog.read(self._data).current:
            yield CurrentBuild(self._data).photo_root / image
        if self._images and (Path(image).is_absolute() or "\\" in image):  # the photos have moved to another machine
            yield self._images / PureWindowsPath(image).name

    def photo(self, image: str) -> Path | None:
        return None if not image or is_url(image) else next(filter(Path.is_file, self._places(image)), None)


def why_unfinished(caption: str) -> str | None:
    if blank := BLANK.search(caption):
        return f"its caption still has the blank {blank.group()}"
    return None if caption else NO_CAPTION


def why_missing(image: str) -> str:
    if is_url(image):
        return "its photo is an address, and only files can be copied"
    return "its photo was not found; give the folder as --images" if image else "it has no photo"
