"""Writes and reads the sheet `drafts.csv`, and finds the photo of each of its rows.

A row's `image` is a path relative to the desk's folder, and its `picture_key` is a key of the pixels that were drafted.
The sheet is also a source, so what an editor writes in it can be trained on.
"""

import csv
import io
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from pipeline.drafting.trace import BLANK
from pipeline.photos.folder import is_url
from pipeline.photos.originals import Original, read_original
from pipeline.reading.credits import why_no_caption
from pipeline.reading.files import PHOTO_SUFFIXES
from pipeline.reading.tables import EXCEL_MAX_CHARACTERS, MissingHeader, Row, guarded, read_table
from warehouse.atomic import replacing
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild

log = logging.getLogger(__name__)
COLUMNS = (
    *("id", "image", "draft", "check", "caption", "alt_text", "confidence", "headline", "date", "url", "credit"),
    *("position", "article_id", "split", "who", "when", "where", "run", "picture_key", "article"),
)
DESK_ID = "desk-"  # An id that starts so was given by the desk, and means one photo. Any other may be used again.
STORY_ID = "story-"  # The same holds for an `article_id` that starts so.
STATE_FOLDER = ".joganic"  # in an `--out` folder
NO_CAPTION = "it has no caption"
# The stretches of a caption in which square brackets are no blank. The review page uses this as well.
MAY_HAVE_BRACKETS = re.compile(r'\[sic\]|“[^“”]{0,999}”|"[^"]{0,999}"')  # a quotation, such as “We thank [the mayor]”


def cells(row: Mapping[str, object]) -> dict[str, str]:
    """Return a row's values as text, leaving out those that are None."""
    texts = {}
    for name, value in row.items():
        if value is not None:
            text = f"{value:.2f}" if isinstance(value, float) else str(value)
            texts[name] = text.encode(errors="replace").decode()  # A file's name may hold any bytes.
    return texts


def csv_content(rows: Iterable[Mapping[str, object]], columns: Sequence[str] = COLUMNS) -> bytes:
    """Return a CSV file in which no cell can run as a formula."""
    text = io.StringIO(newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    for row in map(cells, rows):
        writer.writerow([guarded(row.get(name, "")) for name in columns])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the byte-order mark to see that this is UTF-8.


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write a sheet. Any columns that the editor has added come last."""
    columns = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
    with replacing(path) as temporary:
        temporary.write_bytes(csv_content(rows, list(columns)))
    too_long = [row for row in rows if len(str(row["article"])) > EXCEL_MAX_CHARACTERS]
    if too_long:
        limit = f"{EXCEL_MAX_CHARACTERS:,}"
        log.warning("%d rows have an article of over %s characters, which Excel would cut", len(too_long), limit)


def read_rows(path: Path, encoding: str = "") -> Iterator[Row]:
    """Yield a sheet's rows. A column that the sheet lacks is empty."""
    if not path.is_file():
        raise JoganicError(f"{path} is not a file. Give the CSV file of the drafts.")
    try:
        for row in read_table(path, COLUMNS, {"image", "caption"}.issubset, encoding):
            if row.has_extra_cells:
                raise JoganicError(
                    f"Row {row.number} of {path} has more cells than its header. Put a cell with a comma in quotes."
                )
            yield row._replace(cells=dict.fromkeys(COLUMNS, "") | row.cells)
    except MissingHeader:
        raise JoganicError(
            f"{path} is not a CSV file with the columns `image` and `caption`. Save it as CSV UTF-8."
        ) from None


def check_caption(caption: str) -> None:
    """Raise JoganicError unless a cell holds a finished caption. A stray bracket is a blank that was half filled."""
    if not caption:
        raise JoganicError(NO_CAPTION)
    blank = BLANK.search(caption)
    if blank:
        raise JoganicError(f"its caption still has the blank {blank.group()}")
    if set("[]") & set(MAY_HAVE_BRACKETS.sub("", caption)):
        raise JoganicError("its caption still has the square bracket of a blank")
    reason = why_no_caption(caption)
    if reason:
        raise JoganicError(f"its caption {reason}")


def story_key(row: Row) -> str:
    return str(row.cells["article_id"] or digest(row.cells["article"]))


def story_title(headline: str | None, article: str) -> str:
    """Return what to call a story: its headline, or else its first words."""
    words = article.split()
    return headline or " ".join(words[:12]) + ("…" if len(words) > 12 else "")


def is_same_story(first: str, second: str) -> bool:
    """Return whether two texts are versions of one story, in that most of the shorter one's word pairs are in both."""
    pairs = []
    for text in (first, second):
        words = re.findall(r"\w+", text.casefold())
        pairs.append(set(pairwise(words)))
    return first == second or len(pairs[0] & pairs[1]) > min(map(len, pairs)) / 2


def _folder_list(story: str) -> Path:
    """Return the file that lists the folders in which the story with this id was drafted, separated by NUL."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "joganic", digest(story))


def remember_folder(story: str, folder: Path) -> None:
    """Note where a story was drafted. Its sheet can then be saved anywhere, and yet holds no full path."""
    folders = dict.fromkeys([folder.resolve(), *_remembered_folders(story)])
    try:
        with replacing(_folder_list(story)) as temporary:
            temporary.write_bytes(b"\0".join(map(os.fsencode, folders)))
    except (OSError, RuntimeError) as error:
        log.warning("If you keep the sheet outside %s, `joganic finish` will need --images (%s)", folder, error)


def _remembered_folders(story: str) -> list[Path]:
    with suppress(OSError, RuntimeError):
        return [Path(os.fsdecode(folder)) for folder in _folder_list(story).read_bytes().split(b"\0")]
    return []


class Outcome(NamedTuple):
    """What `finish` or `add` did with one row."""

    line: int  # in a text editor
    image: str
    row: int  # in a spreadsheet
    story: str
    withdrawn: tuple[Path, ...] = ()  # the earlier copies that `finish` took back
    left_out: tuple[str, ...] = ()  # the kinds of metadata that `finish` removed
    replaced: bool = False  # whether `add` replaced an earlier caption
    path: Path | None = None  # what was written
    reason: str | None = None  # why nothing was written

    @classmethod
    def of(cls, row: Row) -> "Outcome":
        return cls(row.line, row.cells["image"], row.number, story_title(row.cells["headline"], row.cells["article"]))

    @property
    def failed(self) -> bool:
        return self.reason not in (None, NO_CAPTION)


class Sheet:
    """A sheet in which an editor has written captions."""

    def __init__(self, path: str | Path, data: DataDir, encoding: str = "") -> None:
        self.path = Path(path).expanduser()
        self.rows = list(read_rows(self.path, encoding))
        self._data = data
        self._pictures = {row.cells["picture_key"] for row in self.rows}
        self._images_by_stem = defaultdict(set)
        for row in self.rows:
            image = image_path(row)
            self._images_by_stem[image.stem.casefold()].add(image)

    def require_captions(self) -> None:
        if not any(row.cells["caption"] for row in self.rows):
            raise JoganicError(
                f"No row of {self.path} has a `caption`, and an unchecked draft is never used. Approve the drafts in "
                "review.html and give the file that it saves, or write under `caption`."
            )

    def namesakes(self, row: Row) -> list[PureWindowsPath]:
        """Return the sheet's distinct images that have this row's file name, as those of two cameras may."""
        image = image_path(row)
        suffix = image.suffix.lower()
        return [other for other in self._images_by_stem[image.stem.casefold()] if other.suffix.lower() == suffix]

    @cached_property
    def _build_folders(self) -> list[Path]:
        return [CurrentBuild(self._data).photo_root] if Catalog.read(self._data).current else []

    def files_of(self, row: Row) -> list[Path]:
        """Return the files that a row may mean: from the sheet's folder, the desk's, or the current build's."""
        folders = [self.path.parent.resolve(), *_remembered_folders(row.cells["article_id"]), *self._build_folders]
        paths = [Path(os.path.normpath(folder / row.cells["image"])) for folder in folders]
        return list(filter(os.path.isfile, dict.fromkeys(paths)))

    def checked_photo(self, row: Row, other_folders: Sequence[Path] = ()) -> Original:
        """Return the picture that the row's caption was written for. Raise JoganicError if it cannot be found."""
        _check_is_file(row)
        paths = self.files_of(row)
        for folder in other_folders:
            for path, is_certain in self._files_under(folder, row):
                if is_certain or row.cells["picture_key"]:  # A key will show below whether it is the right file.
                    paths.append(path)
        for path in paths:
            original = read_original(path)
            if row.cells["picture_key"] in ("", original.picture()):
                return original
        if paths:
            raise JoganicError(
                f"{paths[0]} is no longer the picture that was checked; run `joganic desk` again and check it, "
                "or give the right folder as --images"
            )
        raise JoganicError("its photo was not found; give the folder as --images")

    def named_photo(self, row: Row, folder: Path) -> Original:
        """Return the row's photo in a folder that the editor has named, where it may be an edited version.

        A file with other pixels counts only if its path leaves no doubt, and if it is no other row's picture.
        """
        _check_is_file(row)
        for path, is_certain in self._files_under(folder, row):
            original = read_original(path)
            picture = original.picture()
            if picture == row.cells["picture_key"] or (is_certain and picture not in self._pictures):
                return original
        raise JoganicError(f"its photo was not found in {folder}, and with --images no other folder is used")

    def _files_under(self, folder: Path, row: Row) -> Iterator[tuple[Path, bool]]:
        """Yield the files under a folder whose paths end as the row's image does, the longest match first.

        With each comes whether the match is long enough to tell the image from its namesakes.
        """
        image = image_path(row)
        namesakes = self.namesakes(row)
        shared = [parent for parent in image.parents if all(other.is_relative_to(parent) for other in namesakes)]
        shared_depth = len(shared[0].parts) if shared else 0  # of the deepest folder that holds them all
        for start in range(len(image.parts)):
            ending = image.parts[start:]
            if ".." not in ending and ending[0] != image.anchor and os.path.isfile(folder.joinpath(*ending)):  # noqa: PTH113
                yield folder.joinpath(*ending), start <= shared_depth
        if len(self._images_by_stem[image.stem.casefold()]) == 1:  # An edit may have been saved in another format.
            exports = [folder / f"{image.stem}{suffix}" for suffix in sorted(PHOTO_SUFFIXES - {image.suffix.lower()})]
            yield from ((path, True) for path in exports if os.path.isfile(path))  # noqa: PTH113


def relative_image(photo: Path, folder: Path) -> str:
    """Return the `image` of a photo in a folder's sheet. A full path would tell the sheet's readers too much."""
    return os.path.relpath(photo.parent.resolve() / photo.name, folder.resolve()).encode(errors="replace").decode()


def image_path(row: Row) -> PureWindowsPath:
    """Return a row's image as a path with either kind of slash, since a sheet may come from another machine."""
    return PureWindowsPath(row.cells["image"])


def _check_is_file(row: Row) -> None:
    if not row.cells["image"]:
        raise JoganicError("it has no photo")
    if is_url(row.cells["image"]):
        raise JoganicError("its photo is an address, and only files can be copied")
