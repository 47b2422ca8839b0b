"""Writes and reads the sheet `drafts.csv`. It is also a source, so what an editor writes in it can be trained on."""

import csv
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pipeline.drafting.trace import BLANK
from pipeline.photos.folder import is_url
from pipeline.reading.tables import EXCEL_MAX_CHARACTERS, MissingHeader, guarded, read_table
from warehouse.atomic import replacing
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild

log = logging.getLogger(__name__)
COLUMNS = (
    *("id", "image", "draft", "check", "caption", "confidence", "headline", "date", "url", "credit", "position"),
    *("article_id", "split", "who", "when", "where", "run", "article"),
)
NO_CAPTION = "it has no caption"


def cells(row: Mapping[str, object]) -> dict[str, str]:
    """Return a row's values as text, leaving out those that are None."""
    texts = {}
    for name, value in row.items():
        if value is not None:
            text = f"{value:.2f}" if isinstance(value, float) else str(value)
            texts[name] = text.encode(errors="replace").decode()  # A file's name may hold any bytes.
    return texts


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    # Excel needs the byte-order mark to see that this is UTF-8.
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(COLUMNS)
        for row in map(cells, rows):
            writer.writerow([guarded(row.get(name, "")) for name in COLUMNS])
    too_long = [row for row in rows if len(str(row["article"])) > EXCEL_MAX_CHARACTERS]
    if too_long:
        limit = f"{EXCEL_MAX_CHARACTERS:,}"
        log.warning("%d rows have an article of over %s characters, which Excel would cut", len(too_long), limit)


def read_rows(path: Path, encoding: str = "") -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells of each row. A column that the sheet lacks is empty."""
    if not path.is_file():
        raise JoganicError(f"{path} is not a file. Give the CSV file of the drafts.")
    try:
        for row in read_table(path, COLUMNS, {"image", "caption"}.issubset, encoding):
            if row.has_extra_cells:
                raise JoganicError(
                    f"Line {row.line} of {path} has more cells than its header. Put a cell with a comma in quotes."
                )
            yield row.line, dict.fromkeys(COLUMNS, "") | row.cells
    except MissingHeader:
        raise JoganicError(
            f"{path} is not a CSV file with the columns `image` and `caption`. Save it as CSV UTF-8."
        ) from None


def has_captions(path: Path) -> bool:
    return path.exists() and any(row["caption"] for _, row in read_rows(path))


class Outcome(NamedTuple):
    """What `finish` or `add` did with one row."""

    line: int
    image: str
    path: Path | None = None  # what was written
    reason: str | None = None  # why nothing was written

    @property
    def failed(self) -> bool:
        return self.reason not in (None, NO_CAPTION)


class Sheet:
    """A sheet in which an editor has written captions."""

    def __init__(self, path: str | Path, images: str | Path, data: DataDir, encoding: str = "") -> None:
        self.path = Path(path).expanduser()
        self._data = data
        self._images = Path(images).expanduser() if images else None
        if self._images and not self._images.exists():
            raise JoganicError(f"--images {images} does not exist. Give the folder of the photos.")
        self.rows = list(read_rows(self.path, encoding))
        if not any(row["caption"] for _, row in self.rows):
            raise JoganicError(
                f"No row of {path} has a `caption`, and an unchecked draft is never used. Check the drafts in "
                "review.html and give the file that it saves, or write under `caption`."
            )

    def photo(self, image: str) -> Path | None:
        """Return the file that a row's `image` names, if it can be found."""
        if not image or is_url(image):
            return None
        return next(filter(Path.is_file, self._places(image)), None)

    def _places(self, image: str) -> Iterator[Path]:
        if self._images:
            yield self._images / image
        yield self.path.parent / image
        if Catalog.read(self._data).current:
            yield CurrentBuild(self._data).photo_root / image
        if self._images and (Path(image).is_absolute() or "\\" in image):  # The photos are on another machine now.
            yield self._images / PureWindowsPath(image).name


def why_unfinished(caption: str) -> str | None:
    """Return why a caption cannot be used, or None if it can."""
    blank = BLANK.search(caption)
    if blank:
        return f"its caption still has the blank {blank.group()}"
    return None if caption else NO_CAPTION


def why_missing(image: str) -> str:
    if not image:
        return "it has no photo"
    if is_url(image):
        return "its photo is an address, and only files can be copied"
    return "its photo was not found; give the folder as --images"
