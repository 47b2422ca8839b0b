"""The source formats. To add one, write a module with a `recognise` function and list it in FORMATS."""

import dataclasses

from pipeline.ingest.added import added_records
from pipeline.ingest.formats import (
    delimited,
    goodnews,
    json_records,
    jsonl,
    mongodump,
    nyt_api,
    nyt_replies,
    parquet,
    saved_pages,
    visualnews,
    xlsx,
)
from pipeline.ingest.source import ImportRequest, Source
from pipeline.support.files.opening import open_bytes
from warehouse.errors import JoganicError

# The first to recognise a source reads it, so specific formats come before general ones.
_TABLES = (jsonl, json_records, parquet, xlsx, delimited)
FORMATS = (nyt_api, mongodump, goodnews, visualnews, nyt_replies, *_TABLES, saved_pages)

_ADVICE = {
    b"\xd0\xcf\x11\xe0": "It is an old or encrypted Office file: save it as .xlsx or CSV.",
    b"PK": "It is a zip archive: unpack it, or if it is a spreadsheet, save it as .xlsx or CSV.",
    b"BZh": "It is packed with bzip2: unpack it. A Wikipedia dump belongs after --wikipedia.",
    b"\xfd7zXZ": "It is packed with xz: unpack it.",
    b"\x28\xb5\x2f\xfd": "It is packed with zstd: unpack it.",
}


def recognise(request: ImportRequest) -> Source:
    if not request.path.exists() and request.settings.source != nyt_api.NAME:
        raise JoganicError(f"--source {request.path} does not exist.")
    native = next((request.path / name for name in jsonl.NATIVE_NAMES if (request.path / name).is_file()), None)
    if native:  # records.jsonl wins over anything else in its folder
        request = dataclasses.replace(request, path=native)
    for index, module in enumerate(FORMATS):
        if source := module.recognise(request):
            if module in _TABLES and request.path.is_dir():  # it must be the folder's only table
                tables = (other.recognise(request) for other in FORMATS[index + 1 :] if other in _TABLES)
                if others := sorted({file for table in tables if table for file in table.files} - set(source.files)):
                    raise request.several_sources_error([source.files[0], *others])
            added = added_records(request, source) if source.files else None
            return dataclasses.replace(
                source, root=request.images or source.root, added=added if added and added.is_file() else None
            )
    raise JoganicError(f"{_unrecognised(request)} The formats are listed in docs/sources.md.")


def _unrecognised(request: ImportRequest) -> str:
    if request.path.is_dir():
        expected = request.path / jsonl.NATIVE_NAMES[0]
        return f"{request.path} holds no source. Expected {expected}, another table of articles, or saved pages."
    with open_bytes(request.path) as file:
        start = file.read(512)
    advice = next((advice for magic, advice in _ADVICE.items() if start.startswith(magic)), None)
    if start[257:262] == b"ustar":
        advice = "It is a tar archive: unpack it, or if it holds only photos, give it as --images."
    advice = advice or ("If it is a table, name its text with --columns article=NAME." if start else "It is empty.")
    return f"{request.path} is in no known format. {advice}"
