"""Writes a captioned copy of each photo that an editor has approved, and a table of the captions (`joganic finish`)."""

import itertools
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.desk.embedding import Wording, publishable_copy
from pipeline.desk.spreadsheet import (
    DESK_ID,
    STATE_FOLDER,
    Outcome,
    Sheet,
    check_caption,
    csv_content,
    image_path,
    story_key,
)
from pipeline.photos.originals import Original, exiftool, is_raw
from pipeline.reading.tables import Row
from warehouse.atomic import flush, locked, replacing
from warehouse.errors import JoganicError
from warehouse.hashing import digest_bytes, digest_file
from warehouse.layout import DataDir

_TABLE_COLUMNS = ("file", "caption", "credit", "alt_text", "story")


def finish(
    csv: str | Path,
    out: str | Path,
    *,
    images: str | Path = "",
    data_dir: str | Path = "data",
    encoding: str = "",
    keep_private: bool = False,
    drop_credentials: bool = False,
) -> list[Outcome]:
    """Copy each photo that has a `caption` into `out`, with that caption embedded. Return what became of each row.

    If `images` is given, every photo is taken from that folder, and may have been edited since it was checked.
    """
    sheet = Sheet(csv, DataDir.at(data_dir), encoding)
    out = Path(out).expanduser()
    folder = Path(images).expanduser() if images else None
    if folder and not folder.is_dir():
        raise JoganicError(f"--images {images} is not a folder. Give the folder of the photos.")
    originals_folders = {path.parent.resolve() for row in sheet.rows for path in sheet.files_of(row)}
    if out.is_file() or out.resolve() in originals_folders or (folder and out.resolve() == folder.resolve()):
        raise JoganicError(f"{out} is a file, or holds the originals, which are never written to. Give another --out.")
    if not (out / STATE_FOLDER).exists():  # Otherwise a sheet without captions may still take copies back.
        sheet.require_captions()
    exiftool()  # It raises if ExifTool is missing, before anything is written.

    with locked(out / STATE_FOLDER / "lock", f"writing to {out}"):
        ledger = _Ledger(out)
        finisher = _Finisher(sheet, ledger, folder, keep_private, drop_credentials)
        # The rows without a caption go first, since taking back a copy frees its name.
        outcomes = [finisher.finish(row) for row in sorted(sheet.rows, key=lambda row: bool(row.cells["caption"]))]
        if not any(outcome.withdrawn for outcome in outcomes):
            sheet.require_captions()
        try:
            ledger.write_table()
        except OSError:
            if not any(outcome.failed for outcome in outcomes):  # On a full disk, say which rows were written.
                raise
    return sorted(outcomes, key=lambda outcome: outcome.row)


class _Entry(NamedTuple):
    """A file that `finish` has written. For the table of captions, only the first two fields are set."""

    file: str  # under `--out`
    digest: str
    story_key: str = ""
    story: str = ""  # its title
    id: str = ""  # the row's
    photo_name: str = ""
    picture: str = ""  # the key of the pixels that were checked
    is_edited: bool = False  # whether another version of the picture was used, from `--images`
    caption: str = ""
    alt_text: str = ""
    credit: str = ""


class _Ledger:
    """Records the files that `finish` has written into a folder, so that it never replaces or deletes any other.

    An entry is appended before its file is put in place. After a crash, the file's digest shows which entry holds.
    """

    def __init__(self, out: Path) -> None:
        self.out = out
        self._path = out / STATE_FOLDER / "finished.jsonl"
        self._temporary = out / STATE_FOLDER / "copy.tmp"
        self._temporary.unlink(missing_ok=True)
        self.entries: dict[str, _Entry] = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            with suppress(ValueError, TypeError):  # A crash may have cut a line short.
                entry = _Entry(**json.loads(line))
                if entry.file not in self.entries or self.is_unchanged(entry):
                    self.entries[entry.file] = entry

    def is_unchanged(self, entry: _Entry) -> bool:
        path = self.out / entry.file
        return path.is_file() and digest_file(path) == entry.digest

    def exists(self, file: str) -> bool:
        return os.path.lexists(self.out / file)

    def put(self, entry: _Entry, content: bytes) -> None:
        target = self.out / entry.file
        try:
            self._temporary.write_bytes(content)
            flush(self._temporary)
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(entry._asdict()))
            flush(self._path)
            target.parent.mkdir(exist_ok=True)
            self._temporary.replace(target)
        finally:
            self._temporary.unlink(missing_ok=True)
        self.entries[entry.file] = entry

    def write_table(self) -> None:
        """List the folder's copies in `captions.csv`, or under the next free name if that file is not ours."""
        if not self.entries:
            return
        copies = [entry for entry in self.entries.values() if entry.caption and self.exists(entry.file)]
        content = csv_content([entry._asdict() for entry in copies], _TABLE_COLUMNS)
        for number in itertools.count(1):
            name = "captions.csv" if number == 1 else f"captions-{number}.csv"
            if not self.exists(name) or (name in self.entries and self.is_unchanged(self.entries[name])):
                self.put(_Entry(name, digest_bytes(content)), content)
                break
        # Drop the entries of deleted files. That of an edited version stays without its words, for `_write` to see.
        kept = [entry for entry in self.entries.values() if self.exists(entry.file)]
        for entry in self.entries.values():
            if entry.is_edited and not self.exists(entry.file):
                kept.append(entry._replace(caption="", alt_text=""))
        with replacing(self._path) as temporary:
            temporary.write_text("\n".join(json.dumps(entry._asdict()) for entry in kept), encoding="utf-8")


class _Finisher:
    """Finishes the rows of one sheet."""

    def __init__(
        self, sheet: Sheet, ledger: _Ledger, images: Path | None, keep_private: bool, drop_credentials: bool
    ) -> None:
        self._sheet = sheet
        self._ledger = ledger
        self._images = images
        self._flags = {"keep_private": keep_private, "drop_credentials": drop_credentials}
        self._written: dict[str, Row] = {}  # by the copy's name in lower case, which is all that a Mac tells apart

    def finish(self, row: Row) -> Outcome:
        """Write a row's copy. Delete its earlier copies if they have another caption, or if a new one was written."""
        outcome = Outcome.of(row)
        earlier = [entry for entry in self._ledger.entries.values() if self._is_copy_of(row, entry)]
        try:
            check_caption(row.cells["caption"])
            outcome = self._write(row, earlier, outcome)
        except JoganicError as error:
            outcome = outcome._replace(reason=str(error).rstrip("."))
        except OSError as error:
            outcome = outcome._replace(reason=f"its copy cannot be written: {error.strerror}")

        for entry in earlier:
            path = self._ledger.out / entry.file
            is_outdated = outcome.path is not None or entry.caption != row.cells["caption"]
            if not is_outdated or entry.file.casefold() in self._written or not path.exists():
                continue
            if self._ledger.is_unchanged(entry):
                path.unlink()
                outcome = outcome._replace(withdrawn=(*outcome.withdrawn, path))
            elif not outcome.failed:
                reason = f"{path} has its earlier caption, but was changed after it was written; delete it yourself"
                outcome = outcome._replace(reason=reason)
        return outcome

    def _is_copy_of(self, row: Row, entry: _Entry) -> bool:
        if entry.story_key != story_key(row):
            return False
        if row.cells["id"].startswith(DESK_ID):
            return bool(entry.id == row.cells["id"])
        return entry.photo_name == image_path(row).name and entry.picture == self._checked_picture(row)

    def _checked_picture(self, row: Row) -> str:
        """Return the key of the picture that was checked. In a sheet without keys, that is the file as it is now."""
        if row.cells["picture_key"]:
            return str(row.cells["picture_key"])
        try:
            return self._sheet.checked_photo(row, [self._images] if self._images else []).picture()
        except JoganicError:
            return ""

    def _write(self, row: Row, earlier: list[_Entry], outcome: Outcome) -> Outcome:
        picture = self._checked_picture(row)
        if self._images:
            original = self._sheet.named_photo(row, self._images)
        elif any(entry.is_edited and entry.picture == picture for entry in earlier):
            raise JoganicError("its last copy was of an edited version, so name the folder to use with --images")
        else:
            original = self._sheet.checked_photo(row)

        name = self._name_of_copy(row, original)
        first = self._written.get(name.casefold())
        if first and (first.cells["image"], first.cells["caption"]) != (row.cells["image"], row.cells["caption"]):
            raise JoganicError(f"row {first.number} is already written as {name}")
        wording = Wording(row.cells["caption"], row.cells["alt_text"], row.cells["credit"])
        copy = publishable_copy(original, wording, **self._flags)
        self._check_replaceable(name, row, earlier)
        entry = _Entry(
            file=name,
            digest=digest_bytes(copy.content),
            story_key=story_key(row),
            story=outcome.story,
            id=row.cells["id"],
            photo_name=image_path(row).name,
            picture=picture,
            is_edited=self._images is not None and original.picture() != picture,
            caption=wording.caption,
            alt_text=wording.alt_text,
            credit=wording.credit or original.metadata.credit_line,
        )
        self._ledger.put(entry, copy.content)
        self._written[name.casefold()] = row
        return outcome._replace(path=self._ledger.out / name, left_out=tuple(copy.left_out))

    def _name_of_copy(self, row: Row, original: Original) -> str:
        """Return the photo's own name. Two cameras may give one name, and each then keeps its folder's name too."""
        name = f"{original.path.stem}.xmp" if is_raw(original.path) else original.path.name
        if len(self._sheet.namesakes(row)) > 1:
            return f"{original.path.absolute().parent.name}/{name}"
        return name

    def _check_replaceable(self, name: str, row: Row, earlier: list[_Entry]) -> None:
        """Raise JoganicError unless the name is free, or is that of an unchanged earlier copy of this row."""
        if not self._ledger.exists(name):
            return
        entry = self._ledger.entries.get(name)
        if entry is None:
            problem = "is another picture, or a file that `finish` did not write"
        elif entry.story_key != story_key(row):
            problem = f"was written for another story ({entry.story or 'untitled'})"
        elif entry not in earlier:
            problem = "is another picture"
        elif not self._ledger.is_unchanged(entry):
            problem = "was changed after `finish` wrote it"
        else:
            return
        raise JoganicError(f"{self._ledger.out / name} {problem}; move it, or give another --out")
