"""Adding the checked captions of a CSV file to an archive, with their photos."""

import json
from pathlib import Path

from pipeline.desk.spreadsheet import Outcome, Sheet, why_missing, why_unfinished
from pipeline.ingest.added import FOLDER, added_folder
from pipeline.ingest.formats import recognise
from pipeline.ingest.source import ImportRequest
from pipeline.photos.folder import is_url
from pipeline.reading.tables import EXCEL_MAX_CHARACTERS
from pipeline.settings import resolve
from warehouse.atomic import copy_file, locked, replacing
from warehouse.errors import JoganicError
from warehouse.formats import parsing
from warehouse.hashing import digest, digest_bytes
from warehouse.layout import DataDir

_NOT_RECORDED = ("draft", "check", "confidence", "run")


def _places(source: Path, data: DataDir, options: dict[str, object]) -> tuple[Path, Path]:
    """The file that takes the records, and the folder or tar archive of the archive's photos."""
    if not source.suffix and not (source.exists() and any(source.glob("[!.]*"))):
        return source / "records.jsonl", source
    settings = resolve({**options, "source": source})
    request = ImportRequest(path=source, settings=settings.source, download=settings.download, fetched=data.fetched)
    found = recognise(request)
    return added_folder(source) / "records.jsonl", found.root


def _image(image: str, sheet: Sheet, root: Path) -> str | None:
    """Its path in the archive, into which it is copied if need be."""
    photo = sheet.photo(image)
    if is_url(image) or (image and not photo and root.is_file()):
        return image
    if not photo or photo.resolve().is_relative_to(root.resolve()):
        return str(photo.resolve().relative_to(root.resolve())) if photo else None
    if root.is_file():
        raise JoganicError(f"New photos cannot join those in {root}. Unpack it, and give that folder as --images.")
    copy = Path(FOLDER, digest_bytes(photo.read_bytes())[:12], photo.name)
    copy_file(photo, root / copy)
    return str(copy)


def _why_unusable(row: dict[str, str]) -> str | None:
    if len(row["article"]) == EXCEL_MAX_CHARACTERS:
        return "its article was cut by Excel"
    return None if row["article"] else "it has no article"


def add(
    csv: str | Path,
    source: str | Path,
    *,
    images: str | Path = "",
    data_dir: str | Path = "data",
    columns: str = "",
    encoding: str = "",
) -> list[Outcome]:
    """Add each row that has a `caption` to the archive `source`, in place of any record with the same id.

    A folder that is new or empty becomes an archive. Return what became of each row.
    """
    data, source = DataDir.at(data_dir), Path(source).expanduser().resolve()
    if source.name == "nyt-api":
        raise JoganicError("Captions cannot be added to an API. Give a file or a folder as --source.")
    path, root = _places(source, data, {"images": images, "columns": columns, "encoding": encoding})
    sheet, new, outcomes = Sheet(csv, root if root.exists() else "", data, encoding), {}, []
    for line, row in sheet.rows:
        reason = why_unfinished(row["caption"]) or _why_unusable(row)
        if not reason and (image := _image(row["image"], sheet, root)):
            record = {name: x for name, x in row.items() if x and name not in _NOT_RECORDED} | {"image": image}
            new[record.setdefault("id", digest(row["article"], image)[:16])] = record
            outcomes.append(Outcome(line, row["image"], path))
        else:
            outcomes.append(Outcome(line, row["image"], reason=reason or why_missing(row["image"])))
    if new:
        with locked(path.with_name(".lock"), "adding captions"), replacing(path) as temporary:
            with parsing(path):
                earlier = {x["id"]: x for x in map(json.loads, path.read_bytes().splitlines())} if path.exists() else {}
            temporary.write_text("".join(json.dumps(each) + "\n" for each in (earlier | new).values()))
    return outcomes
