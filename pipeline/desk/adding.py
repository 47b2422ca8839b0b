"""Adds the checked captions of a sheet to an archive, each with a copy of its picture (`joganic add`).

They go into the folder `added/` beside the archive's own files, which are never written to.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

from pipeline.desk.embedding import is_named_in
from pipeline.desk.spreadsheet import COLUMNS, DESK_ID, STORY_ID, Outcome, Sheet, check_caption, is_same_story
from pipeline.ingest.added import FOLDER, added_folder
from pipeline.ingest.formats import recognise
from pipeline.ingest.normalise import Usable, record_of
from pipeline.ingest.source import NYT_API, Entry, ImportRequest, Source, Unusable
from pipeline.ingest.stage import results_of
from pipeline.photos.folder import is_url
from pipeline.photos.originals import Original
from pipeline.photos.prepare import MAX_BYTES, full_size_jpeg
from pipeline.reading.tables import EXCEL_MAX_CHARACTERS, Row
from pipeline.settings import Settings, resolve
from pipeline.settings.source import SourceSettings
from warehouse.atomic import locked, replacing
from warehouse.errors import JoganicError
from warehouse.formats import parsing
from warehouse.hashing import DIGEST_GLOB, digest, digest_bytes
from warehouse.layout import DataDir
from warehouse.tables.records import Record
from warehouse.upkeep.usage import forgotten_articles

Line = dict[str, Any]  # one line of added/records.jsonl
_TEXT_FIELDS = "article article_id caption headline date url credit split who when where".split()

_NOT_RECORDED = set(COLUMNS) - {*_TEXT_FIELDS, "position"}  # Every other column is kept, even one of the editor's.


def add(
    csv: str | Path,
    source: str | Path,
    *,
    images: str | Path = "",
    data_dir: str | Path = "data",
    columns: str = "",
    encoding: str = "",
    format: str = "",
    post_types: str = SourceSettings.post_types,
) -> list[Outcome]:
    """Add each row that has a `caption` to the archive `source`, and return what became of each row.

    A caption replaces only an earlier one of the same photo in the same story. A new or empty folder becomes an
    archive. `images` is a further place to look for the pictures that were checked.
    """
    data = DataDir.at(data_dir)
    source = Path(source).expanduser().resolve()
    if source.name == NYT_API:
        raise JoganicError("Captions cannot be added to an API. Give a file or a folder as --source.")
    sheet = Sheet(csv, data, encoding)
    sheet.require_captions()
    reading = {"columns": columns, "encoding": encoding, "format": format, "post_types": post_types}
    settings = resolve({"source": source, "images": images, **reading})
    request = ImportRequest(path=source, settings=settings.source, download=settings.download, fetched=data.fetched)
    folders = [request.images] if request.images else []
    archive = None
    if _has_own_files(source):
        archive = recognise(request)
        folders.append(archive.root)

    folder = added_folder(source)
    with locked(folder / ".lock", "adding captions"):
        own = _own_records(archive, settings, sheet)
        adder = _Adder(sheet, folder, folders, settings, own, forgotten_articles(data))
        outcomes = [adder.add(row) for row in sheet.rows]
        adder.save()
    return outcomes


def _has_own_files(source: Path) -> bool:
    """Return False for a folder that is new, empty, or holds only what was added."""
    if source.is_dir():
        return any(path.name != FOLDER for path in source.glob("[!.]*"))
    return source.exists() or bool(source.suffix)  # A file that is missing is a mistake, and no new folder.


def _own_records(archive: Source | None, settings: Settings, sheet: Sheet) -> list[Usable]:
    """Return the archive's own records that a row may be about. The desk's own rows need no search."""
    rows = [row for row in sheet.rows if not (row.cells["id"].startswith(DESK_ID) and row.cells["picture_key"])]
    if archive is None or not rows:
        return []
    names = {row.cells[column] for row in rows for column in ("id", "image")}
    results = results_of(dataclasses.replace(archive, added=None), settings.source)
    usable = (result for result in results if isinstance(result, Usable))
    return [result for result in usable if result.record.image in names or result.record.sample_id in names]


class _Adder:
    """Adds the rows of one sheet. Hold the folder's lock from making one until it is saved."""

    def __init__(
        self,
        sheet: Sheet,
        folder: Path,
        photo_folders: list[Path],
        settings: Settings,
        own: list[Usable],  # the archive's own records, as against those that were added
        forgotten: set[str],  # digests of article ids
    ) -> None:
        self._sheet = sheet
        self._folder = folder
        self._path = folder / "records.jsonl"
        self._photo_folders = photo_folders
        self._settings = settings
        self._own = own
        self._forgotten = forgotten
        texts = self._path.read_bytes().splitlines() if self._path.exists() else []
        with parsing(self._path):
            self._lines = {line["id"]: line for line in map(json.loads, filter(bytes.strip, texts))}
        self._rows_by_id: dict[str, Row] = {}

    def add(self, row: Row) -> Outcome:
        try:
            self._check(row)
            is_replacement = self._add(row)
        except JoganicError as error:
            return Outcome.of(row)._replace(reason=str(error).rstrip("."))
        except OSError as error:
            return Outcome.of(row)._replace(reason=f"its photo cannot be copied: {error.strerror}")
        return Outcome.of(row)._replace(path=self._path, replaced=is_replacement)

    def _check(self, row: Row) -> None:
        """Raise JoganicError unless a build would take the row as a record with a caption."""
        check_caption(row.cells["caption"])
        if len(row.cells["article"]) == EXCEL_MAX_CHARACTERS:
            raise JoganicError("its article was cut by Excel")
        fields: Line = {name: row.cells[name] or None for name in _TEXT_FIELDS}
        result = record_of(Entry(f"row {row.number}", **fields), self._settings.source, prepared=False)
        if isinstance(result, Unusable):
            raise JoganicError(f"a build would reject it: {result.reason}")
        if digest(result.record.article_id) in self._forgotten:
            raise JoganicError("its article was taken down with `joganic forget`")

    def _add(self, row: Row) -> bool:
        """Add a row, under the id of any record of the same photo and story. Return whether it replaces a caption."""
        cells = row.cells
        line = {name: text for name, text in cells.items() if name not in _NOT_RECORDED}
        own = self._own_record(row)
        original = None
        if own and (is_url(cells["image"]) or not self._has_file(row)):  # The archive alone has its photo.
            line["image"] = own.image
        elif is_url(cells["image"]):
            line["image"] = cells["image"]
        else:
            original = self._sheet.checked_photo(row, self._photo_folders)
            line["picture_key"] = original.picture()

        earlier = self._earlier_line(row, line)
        if own:
            line["id"] = own.sample_id
        elif earlier:
            line["id"] = earlier["id"]
        else:
            line["id"] = self._new_id(row, line)
        first = self._rows_by_id.get(line["id"])
        if first and first.cells["caption"] != cells["caption"]:
            raise JoganicError(f"row {first.number} has another caption for the same picture")
        if original:
            line["image"] = self._copy(original, cells["caption"])
        line = {name: text for name, text in line.items() if text}
        if own:
            line["replaces_caption"] = own.caption or ""
        self._lines[line["id"]] = line
        self._rows_by_id[line["id"]] = row
        return bool(earlier or (own and own.caption))

    def _has_file(self, row: Row) -> bool:
        """Return False for a photo that is in a tar archive, or embedded in the archive's own files."""
        in_folders = [folder / row.cells["image"] for folder in self._photo_folders]
        return bool(self._sheet.files_of(row)) or any(path.is_file() for path in in_folders)

    def _own_record(self, row: Row) -> Record | None:
        """Return the archive's own record of this photo in this story. An id alone may be another day's."""
        cells = row.cells
        for own in sorted(self._own, key=lambda own: own.record.sample_id != cells["id"]):  # The same id goes first.
            has_desk_id = cells["id"].startswith(DESK_ID) and own.record.sample_id == cells["id"]
            if (has_desk_id or own.record.image == cells["image"]) and is_same_story(own.text, cells["article"]):
                return own.record
        return None

    def _earlier_line(self, row: Row, line: Line) -> Line | None:
        """Return the added record of the same story whose picture is this one, or an earlier toning of it."""
        for earlier in self._lines.values():
            has_same_id = row.cells["id"].startswith(DESK_ID) and earlier["id"] == row.cells["id"]
            if not has_same_id and _photo_of(earlier) != _photo_of(line):
                continue
            story = row.cells["article_id"]
            has_same_story_id = story.startswith(STORY_ID) and story == earlier.get("article_id")
            if has_same_story_id or is_same_story(earlier.get("article", ""), row.cells["article"]):
                return earlier
        return None

    def _new_id(self, row: Row, line: Line) -> str:
        """Return the desk's id, unless another story has it, or else a new one. Any other might hide a record."""
        if row.cells["id"].startswith(DESK_ID) and row.cells["id"] not in self._lines:
            return str(row.cells["id"])
        return DESK_ID + digest(_photo_of(line), row.cells["article"])[:12]

    def _copy(self, original: Original, caption: str) -> str:
        """Copy a picture with only the tags that a build reads, and return its path from the archive's folder."""
        metadata = original.metadata
        names = [name for name in (metadata.people.names if metadata.people else ()) if is_named_in(caption, name)]
        tags = {
            "photoshop:DateCreated": metadata.taken,
            "iptcCore:Location": metadata.place,
            "iptcExt:PersonInImage": names,
        }
        content = full_size_jpeg(original.content, original.tags, tags)
        if len(content) > MAX_BYTES:
            raise JoganicError(f"its copy would be over the limit of {MAX_BYTES:,} bytes")
        path = self._folder / "photos" / f"{digest_bytes(content)}.jpg"
        with replacing(path) as temporary:
            temporary.write_bytes(content)
        return path.relative_to(self._folder.parent).as_posix()

    def save(self) -> None:
        """Write the records. Then delete the copies that none of them uses, with whatever a killed `add` has left."""
        if self._lines:
            with replacing(self._path) as temporary:
                temporary.write_text("".join(json.dumps(line) + "\n" for line in self._lines.values()))
        used = {line.get("image") for line in self._lines.values()}
        for pattern in (f"photos/{DIGEST_GLOB}.jpg", "photos/.*.tmp", ".*.tmp"):
            for path in list(self._folder.glob(pattern)):
                if path.relative_to(self._folder.parent).as_posix() not in used:
                    path.unlink()


def _photo_of(line: Line) -> str:
    return str(line.get("picture_key") or line.get("image"))
