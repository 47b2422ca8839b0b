"""From a row of any table to an entry: which column is which, and what its cells mean."""

import datetime
import logging
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pipeline.ingest.source import Entries, Entry, Unusable
from pipeline.reading.addresses import embedded_content
from pipeline.reading.cells import NO_VALUE, Linked, several_photos
from pipeline.reading.row_shapes import as_row, shape_of
from warehouse.errors import JoganicError, suggest

log = logging.getLogger(__name__)

# Each field's usual names, best first, without case, spaces or punctuation.
NAMES = {
    "article": "article articletext articlebody body bodytext storytext story fulltext maintext text content",
    "caption": "caption imagecaption photocaption captiontext cutline",
    "image": "image imagepath imagefile imagefilename photo photopath photofile img imgpath picture imageurl photourl "
    "imgurl pictureurl imagelink imagename filename filepath file path images photos",
    "id": "id sampleid recordid photoid imageid",
    "article_id": "articleid storyid postid docid",
    "split": "split subset partition",
    "headline": "headline title articletitle heading hed",
    "date": "date pubdate publicationdate publishdate publisheddate datepublished published publishedat",
    "url": "articleurl weburl storyurl pageurl permalink url link",
    "position": "position imageposition photoposition",
    "credit": "credit photocredit imagecredit photographer",
    "who": "who givenwho people persons pictured",
    "when": "when givenwhen datetaken taken photodate",
    "where": "where givenwhere location place",
}
_EMPTY = {"", "null", "none", "nan", "n/a", "na", "#n/a", "\\n", "-"}
_SPREADSHEET_ERRORS = {"#REF!", "#VALUE!", "#NAME?", "#DIV/0!"}
_PHOTO_FIELDS = ("id", "image", "caption", "credit", "position", "who", "when", "where")
_OPTIONAL = ("date", "credit", "position", "who", "when", "where")  # a bad value gives a notice, not a reject
MAX_EXTRA_COLUMNS, MAX_EXTRA_CHARACTERS = 50, 1_000
_PHOTO_URL = re.compile(r"\.(jpe?g|png|webp|gif)(\?|$)", re.IGNORECASE)


def _normalised(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold())


class Columns:
    """Matches names to fields, by the user's `--columns` and then by the usual names."""

    def __init__(self, mapping: str) -> None:
        self._given: dict[str, str] = {}
        for pair in filter(str.strip, mapping.split(",")):
            field, equals, name = (part.strip() for part in pair.partition("="))
            if not equals:
                raise JoganicError(f"--columns takes pairs such as article=Story,caption=Cutline, not {pair!r}.")
            if field not in NAMES:
                raise JoganicError(f"--columns names no field {field!r}. {suggest(field, NAMES)}")
            self._given[field] = name
        self._seen: dict[str, None] = {}
        self._used: set[str] = set()
        self._left_out: set[str] = set()  # other columns with a value that `extra` cannot take
        self.taken: dict[str, str] = {}  # for each field, the column that it was first read from
        self.match = lru_cache(256)(self._match)

    def _match(self, names: tuple[str, ...]) -> dict[str, str]:
        """Map each field to its column's name, for the fields that `names` has."""
        free = {_normalised(name): name for name in reversed(names) if _normalised(name)}
        found = {field: free.pop(_normalised(name)) for field, name in self._given.items() if _normalised(name) in free}
        for field in NAMES.keys() - self._given.keys():
            if name := next((name for name in NAMES[field].split() if name in free), None):
                found[field] = free[name]
        return found

    def has_article(self, row: object) -> bool:
        return isinstance(row, dict) and ("article" in self.match(tuple(row)) or self.shape(row) is not None)

    def shape(self, row: object) -> str | None:
        """The publishing system that a row is from. The user's own `--columns` come first."""
        return shape_of(row) if isinstance(row, dict) and not self._given else None

    def check_header(self, names: Iterable[str], where: str) -> None:
        """Raise if the article's column or one named by the user is missing, or a column in use appears twice."""
        names = tuple(names)
        found = self.match(names)
        for field, name in self._given.items():
            if name and field not in found:
                raise JoganicError(f"{where} has no column {name!r}. {suggest(name, filter(None, names))}")
        if "article" not in found:
            listed = ", ".join(name[:30] for name in names[:20] if name) or "none"
            raise JoganicError(
                f"{where} has no column of article text (found: {listed}). Name it with --columns article=NAME."
            )
        for name in found.values():
            if [*map(_normalised, names)].count(_normalised(name)) > 1:
                raise JoganicError(f"{where} has two columns named {name!r}. Rename or delete one.")

    def entries(self, row: object, location: str, *notices: tuple[str, str]) -> Entries:
        """One entry, or one for each photo if the row lists its photos as objects."""
        if not isinstance(row, dict):
            yield Unusable(location, "not a JSON object", str(row)[:80])
            return
        if self.shape(row):
            row = as_row(row)
            notices += (row["_notice"],) if isinstance(row.get("_notice"), tuple) else ()
        cells = self._cells(row) | {"extra": self._extra(row)}
        if found_several := several_photos(cells):
            cells["image"], problems = found_several
            notices += problems
        photos = cells.get("image")
        if not (isinstance(photos, list) and photos and all(isinstance(photo, dict) for photo in photos)):
            yield _entry(cells, location, notices)
            return
        shared = {**cells, "article_id": cells.get("article_id") or cells.get("id"), "id": None, "image": None}
        for number, photo in enumerate(photos, 1):
            found = dict(photo) if found_several else {"image": photo} if "bytes" in photo else self._cells(photo)
            found["image"] = found.get("image") or found.get("url") or photo.get("src")
            photo_cells = {field: found[field] for field in _PHOTO_FIELDS if field in found}
            if not found_several and "bytes" not in photo:
                photo_cells["extra"] = cells["extra"] | self._extra(photo)
            yield _entry(shared | photo_cells, f"{location}, photo {number}", notices)
            shared |= dict.fromkeys(("caption", "position", "who"))  # on the article, these mean the first photo

    def _cells(self, row: Mapping[str, Any]) -> dict[str, Any]:
        found = self.match(tuple(row))
        if len(self._seen) < 200:
            self._seen.update(dict.fromkeys(row))
            self._used.update(found.values())
            self.taken = found | self.taken
        cells = {field: row[name] for field, name in found.items()}
        url_may_be_photo = "image" not in cells and not self._given.keys() & {"image", "url"}
        if url_may_be_photo and _PHOTO_URL.search(str(cells.get("url"))):
            cells["image"] = cells.pop("url")
        return cells

    def _extra(self, row: Mapping[str, Any]) -> dict[str, str]:
        used, extra = self.match(tuple(row)).values(), dict[str, str]()
        for name, cell in row.items():
            if name and name not in used and not str(name).startswith("_"):
                text = _plain_text(cell)
                if text is None or len(text) > MAX_EXTRA_CHARACTERS or len(extra) == MAX_EXTRA_COLUMNS:
                    self._left_out |= {name} & self._seen.keys()
                elif text:
                    extra[str(name)] = text
        return extra

    def report(self, where: str) -> None:
        """Call after the last row. Checks the columns that were seen, and logs those that were not used."""
        if self._seen:
            self.check_header({_normalised(name): name for name in self._seen}.values(), where)
        if unused := [name for name in self._seen if name and name[0] != "_" and name not in self._used]:
            log.info("Columns not used, but kept in `extra`: %s. To use one, see --columns.", ", ".join(unused))
        if self._left_out:
            log.info(
                "`extra` lacks values of %s, which are nested, over %d characters, or past a row's %dth column.",
                *(", ".join(sorted(self._left_out)), MAX_EXTRA_CHARACTERS, MAX_EXTRA_COLUMNS),
            )


def _plain_text(cell: object) -> str | None:
    """Empty for an empty cell, and None for one that is no text, number, date or list of texts."""
    if isinstance(cell, bool):
        return str(cell).lower()
    try:
        return _text("who", cell) or ""
    except TypeError:
        return None


def _embedded(cell: object) -> bytes | None:
    """A photo's content, as Parquet, Hugging Face's data sets or a `data:` address hold it."""
    if isinstance(cell, str) and cell.startswith("data:image/"):
        return embedded_content(cell)
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else None


def _text(field: str, cell: object) -> str | None:
    if isinstance(cell, Linked) and field in ("image", "url"):
        if cell.address == NO_VALUE:
            raise TypeError(f"{field} is a formula with no stored value. Paste the addresses as values")
        return cell.address
    if cell is None or isinstance(cell, bool) or cell == []:
        return None
    if isinstance(cell, str) and cell not in _SPREADSHEET_ERRORS:
        return None if len(cell) < 20 and cell.strip().lower() in _EMPTY else cell
    if isinstance(cell, int | float | Decimal):
        if isinstance(cell, int) or math.isfinite(cell):
            return str(int(cell) if cell == int(cell) else cell)
        return None
    if isinstance(cell, datetime.date):
        return cell.isoformat()[:10]
    if isinstance(cell, list) and all(isinstance(item, str) for item in cell):
        if field in ("article", "who", "where") or len(cell) == 1:
            return ("\n" if field == "article" else ", ").join(cell)
    elif isinstance(cell, dict) and (
        key := next((key for key in ("main", "rendered", "url", "path") if key in cell), None)
    ):
        return _text(field, cell[key])  # as the NYT and WordPress wrap their texts
    raise TypeError(f"{field} holds {str(cell)[:60]}")


def _entry(cells: Mapping[str, Any], location: str, notices: tuple[tuple[str, str], ...]) -> Entry | Unusable:
    values: dict[str, Any] = {"article": None}
    for field in filter(cells.__contains__, ("id", *NAMES)):
        try:
            values[field] = (_embedded(cells[field]) if field == "image" else None) or _text(field, cells[field])
        except TypeError as error:
            if field in _OPTIONAL:
                notices = (*notices, ("a value is not text", str(error)))
                continue
            return Unusable(location, "a value is not text", str(error), id=values.get("id"))
    for field in ("who", "when", "where"):
        if (values.get(field) or "").strip().lower() in ("true", "false"):  # component flags, as in `samples`
            values[field] = None
    if position := values.pop("position", None):
        if whole := re.fullmatch(r"\+?(\d{1,9})([.,]0*)?", position.strip()):
            values["position"] = int(whole[1])
        else:
            notices = (*notices, ("unreadable position", position))
    return Entry(location, extra=tuple(cells["extra"].items()), notices=notices, **values)
