"""Makes entries of any table's rows: decides which column is which field, and what its cells mean."""

import datetime
import logging
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pipeline.ingest.normalise import Notices, embedded_content
from pipeline.ingest.source import UNPUBLISHED, Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.clean import SPREADSHEET_ERRORS, is_placeholder
from pipeline.reading.files import InputFile
from pipeline.reading.tables import name_key
from warehouse.errors import JoganicError, suggest

log = logging.getLogger(__name__)

# Each field's usual names, best first, without case, spaces or punctuation.
NAMES = {
    "id": "id sampleid recordid photoid imageid",
    "article": "article articletext articlebody body bodytext storytext story fulltext maintext text content",
    "caption": "caption imagecaption photocaption captiontext cutline",
    "image": "image imagepath imagefile imagefilename photo photopath photofile img imgpath picture imageurl photourl "
    "imgurl pictureurl imagelink imagename filename filepath file path images photos",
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
    "status": "poststatus pubstatus status",
    "published": "ispublished published",
    "draft": "isdraft draft",
}
# The three fields left out here only tell whether a row is published, so their columns stay in `extra`.
_ENTRY_FIELDS = [field for field in NAMES if field not in ("status", "published", "draft")]
MAX_EXTRA_COLUMNS = 50
MAX_EXTRA_CHARACTERS = 1_000
UNCOMPUTED = "#FORMULA"  # stands for the address that a formula gives, if the workbook does not store it
_MAX_NAMES_SEEN = 200
_UNPUBLISHED_STATUSES = {
    *("draft", "auto-draft", "pending", "future", "scheduled", "embargoed", "private", "protected"),
    *("trash", "deleted", "withheld", "canceled", "cancelled", "unpublished"),
}
_PHOTO_FIELDS = ("id", "image", "caption", "credit", "position", "who", "when", "where", "extra")
_OPTIONAL_FIELDS = ("date", "credit", "position", "who", "when", "where")  # a bad value gives a notice, not a reject
_SUFFIX = r"\.(?:jpe?g|png|webp|gif|tiff?|hei[cf]|avif)"
_PHOTO_ADDRESS = re.compile(rf"(?i)^https?://|{_SUFFIX}$")  # "https://example.org/1", "a.JPG"
_PHOTO_URL = re.compile(r"(?i)\.(?:jpe?g|png|webp|gif)(?:\?|$)")  # "https://example.org/a.jpg?w=640"
_BETWEEN_PHOTOS = re.compile(rf"(?i)[|\n]|[;,]? (?=https?://)|({_SUFFIX})[;,]")  # in "a.jpg|b.jpg", "a.jpg;b.jpg"
_WHOLE_NUMBER = re.compile(r"\+?(\d{1,9})(?:[.,]0*)?")  # "3", "3.0"
Fields = dict[str, Any]


class Linked(str):
    """A cell's label, with the address that it links to. A label that is itself an address counts as that."""

    address: str

    def __new__(cls, label: str, target: str) -> "Linked":
        cell = super().__new__(cls, label or target)
        cell.address = label if _PHOTO_ADDRESS.search(label) else target
        return cell


class Columns:
    """Matches a table's names to fields, by the user's `--columns` and then by the usual names."""

    def __init__(self, mapping: str) -> None:
        self.given: dict[str, str] = {}
        for pair in filter(str.strip, mapping.split(",")):
            field, equals, name = map(str.strip, pair.partition("="))
            if not equals:
                raise JoganicError(f"--columns takes pairs such as article=Story,caption=Cutline, not {pair!r}.")
            if field not in NAMES:
                raise JoganicError(f"--columns names no field {field!r}. {suggest(field, NAMES)}")
            self.given[field] = name
        self.taken: dict[str, str] = {}  # for each field, the column that it was first read from
        self._is_used: dict[str, bool] = {}  # for each column seen
        self._left_out: set[str] = set()  # other columns with a value that `extra` cannot take
        self._match_cached = lru_cache(256)(self._match)

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """Return the column's name for each field that is among `names`."""
        return self._match_cached(tuple(names))

    def _match(self, names: tuple[str, ...]) -> dict[str, str]:
        free = {name_key(name): name for name in reversed(names) if name_key(name)}
        matched = {field: free.pop(name_key(name)) for field, name in self.given.items() if name_key(name) in free}
        for field in NAMES.keys() - self.given.keys():
            if present := [key for key in NAMES[field].split() if key in free]:
                matched[field] = free[present[0]]
        return matched

    def header_score(self, cells: Sequence[str]) -> int:
        """Return how many fields a row names. The score is negative unless the article is one of them."""
        matched = self._match(tuple(cells))
        return len(matched) if "article" in matched else len(matched) - len(NAMES)

    def check_header(self, names: Sequence[str], where: object) -> None:
        """Raise if the article's column or one named by the user is missing, or a column in use appears twice."""
        matched = self.match(names)
        for field, name in self.given.items():
            if name and field not in matched:
                raise JoganicError(f"{where} has no column {name!r}. {suggest(name, filter(None, names))}")
        if "article" not in matched:
            listed = ", ".join(name[:30] for name in names[:20] if name) or "none"
            raise JoganicError(
                f"{where} has no column of article text (found: {listed}). Name it with --columns article=NAME."
            )
        keys = [name_key(name) for name in names]
        for name in matched.values():
            if keys.count(name_key(name)) > 1:
                raise JoganicError(f"{where} has two columns named {name!r}. Rename or delete one.")

    def source(
        self, request: ImportRequest, files: Sequence[InputFile], read: Callable[[InputFile], Entries]
    ) -> Source:
        """Return a table as a source. After its last row, the columns are checked, and the unused ones are logged."""

        def read_all() -> Entries:
            for file in files:
                yield from read(file)
            self._check_and_log(files[0].path)

        return Source(files=[file.path for file in files], root=request.folder, read=read_all, columns=self.taken)

    def _check_and_log(self, where: object) -> None:
        if self._is_used:
            self.check_header(list({name_key(name): name for name in self._is_used}.values()), where)
        if unused := [name for name, is_used in self._is_used.items() if name and name[0] != "_" and not is_used]:
            log.info("Columns not used, but kept in `extra`: %s. To use one, see --columns.", ", ".join(unused))
        if self._left_out:
            limits = f"over {MAX_EXTRA_CHARACTERS} characters, or past a row's {MAX_EXTRA_COLUMNS}th column"
            log.info("`extra` lacks values of %s, which are nested, %s.", ", ".join(sorted(self._left_out)), limits)

    def entries(self, row: Mapping[str, Any], location: str, notices: Iterable[tuple[str, str]] = ()) -> Entries:
        """Yield a row's entry, or one for each photo if it lists several."""
        notices = list(notices)
        fields = self._fields(row)
        image = fields.get("image")
        if isinstance(image, list) and all(isinstance(photo, dict) for photo in image):
            photos = [self._photo_fields(photo, fields["extra"]) for photo in image]
        else:
            photos = _photos_in_cells(fields, notices)
        if not photos:
            yield _entry(fields, location, notices)
        shared = fields | {"article_id": fields.get("article_id") or fields.get("id"), "id": None}
        for number, photo in enumerate(photos, 1):
            yield _entry(shared | photo, f"{location}, photo {number}", notices)
            shared |= dict.fromkeys(("caption", "position", "who"))  # on the article, these mean the first photo

    def _fields(self, row: Mapping[str, Any]) -> Fields:
        """Return a row's cells by field, with the rest as `extra`, and note which columns are in use.

        A column whose name starts with `_` is not kept in `extra`.
        """
        matched = self.match(row)
        if len(self._is_used) < _MAX_NAMES_SEEN:
            self._is_used = dict.fromkeys(row, False) | self._is_used | dict.fromkeys(matched.values(), True)
            self.taken.update(matched | self.taken)  # A field's first column stays.
        fields = {field: row[name] for field, name in matched.items()}
        url_may_be_photo = "image" not in fields and not self.given.keys() & {"image", "url"}
        if url_may_be_photo and _PHOTO_URL.search(str(fields.get("url"))):
            fields["image"] = fields.pop("url")
        used = {name for field, name in matched.items() if field in _ENTRY_FIELDS}
        others = [name for name in row if name and name[0] != "_" and name not in used]
        return fields | {"extra": self._extra(row, others)}

    def _photo_fields(self, photo: Mapping[str, Any], articles_extra: dict[str, str]) -> Fields:
        """Return the fields of one object in a row's list of photos. One with `bytes` is the photo itself."""
        if "bytes" in photo:
            return {"image": photo}
        fields = self._fields(photo)
        fields["image"] = fields.get("image") or fields.get("url") or photo.get("src")
        fields["extra"] = articles_extra | fields["extra"]
        return {name: fields[name] for name in _PHOTO_FIELDS if name in fields}

    def _extra(self, row: Mapping[str, Any], names: list[str]) -> dict[str, str]:
        extra: dict[str, str] = {}
        for name in names:
            try:
                text = str(row[name]).lower() if isinstance(row[name], bool) else _text("extra", row[name]) or ""
                fits = len(text) <= MAX_EXTRA_CHARACTERS and len(extra) < MAX_EXTRA_COLUMNS
            except TypeError:
                fits = False
            if fits and text:
                extra[name] = text
            elif not fits and name in self._is_used:
                self._left_out.add(name)
        return extra


def _photos_in_cells(fields: Fields, notices: Notices) -> list[Fields]:
    """Return the fields of each photo, if the image's cell lists several. Other cells may list a value for each."""
    images = fields.get("image")
    if isinstance(images, str) and not isinstance(images, Linked) and not images.startswith("data:"):
        lines = _BETWEEN_PHOTOS.sub("\\1\n", images).split("\n")  # Group 1 is a suffix, which stays with its name.
        images = [line.strip() for line in lines if line.strip()]
        if not all(map(_PHOTO_ADDRESS.search, images)):
            return []
    if not isinstance(images, list) or len(images) < 2 or not all(isinstance(image, str) for image in images):
        return []
    photos: list[Fields] = [{"image": image} for image in images]
    for name in ("caption", "credit", "position"):
        for photo, value in zip(photos, _values_in(fields.get(name), len(photos)), strict=False):
            photo[name] = value
    if fields.get("caption") and "caption" not in photos[0]:
        notices.append(
            ("captions do not match the photos", f"{len(photos)} photos; a single caption goes to the first")
        )
        if not isinstance(fields["caption"], str) or "|" in fields["caption"]:
            photos[0]["caption"] = None
    return photos


def _values_in(cell: object, count: int) -> list[Any]:
    """Return the values that a cell lists, if there are just `count` of them."""
    readings = [cell] if isinstance(cell, list) else [str(cell).split("|"), str(cell).split("\n")]
    return next((values for values in readings if len(values) == count), [])


def _embedded(cell: object) -> bytes | None:
    """Return a photo's content, as Parquet, Hugging Face's data sets or a `data:` address hold it."""
    if isinstance(cell, str):
        return embedded_content(cell)
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else None


def _text(field: str, cell: object) -> str | None:
    """Return a cell as text, or None if it is empty. Raise TypeError if the field cannot hold it."""
    if isinstance(cell, Linked) and field in ("image", "url"):
        if cell.address == UNCOMPUTED:
            raise TypeError(f"{field} is a formula with no stored value. Paste the addresses as values")
        return cell.address
    if cell is None or isinstance(cell, bool) or cell == []:
        return None
    if isinstance(cell, str) and cell not in SPREADSHEET_ERRORS:
        return None if is_placeholder(cell) else cell
    if isinstance(cell, float | Decimal) and not math.isfinite(cell):
        return None
    if isinstance(cell, int | float | Decimal):
        return str(int(cell)) if cell == int(cell) else str(cell)
    if isinstance(cell, datetime.date):
        return cell.isoformat()[:10]
    if isinstance(cell, list) and all(isinstance(item, str) for item in cell):
        if field == "article":
            return "\n".join(cell)
        if field in ("who", "where", "extra") or len(cell) == 1:
            return ", ".join(cell)
    for key in ("main", "rendered", "url", "path"):  # as the NYT and WordPress wrap their texts
        if isinstance(cell, dict) and key in cell:
            return _text(field, cell[key])
    raise TypeError(f"{field} holds {str(cell)[:60]}")


def _unpublished_status(fields: Fields) -> str | None:
    status, published, draft = (str(fields.get(name)).strip().lower() for name in ("status", "published", "draft"))
    if published == "false" or draft == "true":
        return "draft"
    return status if status in _UNPUBLISHED_STATUSES else None


def _entry(fields: Fields, location: str, row_notices: Notices) -> Entry | Unusable:
    """Return the entry of one photo's fields, or a reject if it is unpublished or a needed cell is not text."""
    notices = list(row_notices)
    values: Fields = {"image": _embedded(fields.get("image"))}
    for field in _ENTRY_FIELDS:
        try:
            values[field] = values.get(field) or _text(field, fields.get(field))
        except TypeError as error:
            if field not in _OPTIONAL_FIELDS:
                return Unusable(location, "a value is not text", str(error), id=values.get("id"))
            notices.append(("a value is not text", str(error)))
    if status := _unpublished_status(fields):
        return Unusable(location, UNPUBLISHED, status, id=values["id"], article_id=values["article_id"])
    for field in ("who", "when", "where"):
        if (values.get(field) or "").strip().lower() in ("true", "false"):  # a component's flag, as in `samples`
            values[field] = None
    if position := values.pop("position", None):
        if number := _WHOLE_NUMBER.fullmatch(position.strip()):
            values["position"] = int(number[1])
        else:
            notices.append(("unreadable position", position))
    return Entry(location, extra=tuple(fields["extra"].items()), notices=tuple(notices), **values)
