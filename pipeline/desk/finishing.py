"""Captioned copies of the photos of a checked CSV file."""

import shutil
from collections import Counter
from pathlib import Path

from pipeline.desk.embedding import NotEmbedded, embed, exiftool
from pipeline.desk.spreadsheet import Outcome, Sheet, why_missing, why_unfinished
from pipeline.photos.prepare import MAX_BYTES, BadPhoto, prepare_photo
from pipeline.reading.story import read_file
from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.layout import DataDir


def _is_same_picture(first: Path, second: Path) -> bool:
    try:
        return len({prepare_photo(read_file(path, MAX_BYTES)).jpeg for path in (first, second)}) == 1
    except (BadPhoto, JoganicError):
        return False


def _copy(photo: Path, target: Path, caption: str) -> None:
    """It replaces only an earlier copy of the same picture."""
    if target.exists() and not _is_same_picture(photo, target):
        raise NotEmbedded(f"{target} is another picture; move it, or give another --out")
    with replacing(target) as temporary:
        shutil.copyfile(photo, temporary)
        embed(temporary, caption)


def finish(
    csv: str | Path, out: str | Path, *, images: str | Path = "", data_dir: str | Path = "data", encoding: str = ""
) -> list[Outcome]:
    """Copy each photo that has a `caption` into `out`, with that caption embedded. Return what became of each row.

    A relative path is looked for under `images`, beside the file, and where the current build has its photos.
    """
    sheet, out = Sheet(csv, images, DataDir.at(data_dir), encoding), Path(out).expanduser()
    exiftool()
    photos = {line: photo for line, row in sheet.rows if (photo := sheet.photo(row["image"]))}
    originals = {photo.resolve() for photo in photos.values()}
    if out.is_file() or out.resolve() in {photo.parent.resolve() for photo in photos.values()}:
        raise JoganicError(f"{out} is a file, or holds the originals, which are never written to. Give another --out.")
    names = Counter(photo.name.casefold() for photo in set(photos.values()))
    written, outcomes = dict[str, tuple[int, Path, str]](), []
    for line, row in sheet.rows:
        try:
            if reason := why_unfinished(row["caption"]):
                raise NotEmbedded(reason)
            if not (photo := photos.get(line)):
                raise NotEmbedded(why_missing(row["image"]))
            # Two cameras may give one name. Each then keeps its folder's name too.
            target = out / (photo.absolute().parent.name if names[photo.name.casefold()] > 1 else "") / photo.name
            first, *used = written.setdefault(str(target).casefold(), (line, photo, row["caption"]))
            if used != [photo, row["caption"]]:
                raise NotEmbedded(f"line {first} is already written as {target}")
            if target.resolve() in originals:
                raise NotEmbedded(f"{target} is an original; give another --out")
            _copy(photo, target, row["caption"])
            outcomes.append(Outcome(line, row["image"], target))
        except (NotEmbedded, PermissionError) as error:
            outcomes.append(Outcome(line, row["image"], reason=str(error)))
    return outcomes
