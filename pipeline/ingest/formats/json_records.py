"""Reads tables in JSON Lines, which is the native format, and in JSON.

A JSON file may be a list of records, an object that holds such lists, an object of records by id, or records one after
another. A record may also be a publishing system's story, which `publishing` turns into a row.
"""

import logging
import re
from collections import defaultdict
from typing import Any

from pipeline.ingest.columns import Columns
from pipeline.ingest.formats.publishing import converter_of
from pipeline.ingest.source import SPLIT_NAMES, Entries, ImportRequest, Source, Unusable, in_split
from pipeline.reading.files import InputFile
from pipeline.reading.json_files import events, items, json_lines, json_start, members, objects_at
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
_MAX_NAMES = 1000  # that are remembered of a list's records
_OBJECT_ON_ONE_LINE = re.compile(r"\s*+\{.*\}\s*(\n|$)")  # '{"id": 1}\n'


def _converter(record: object, columns: Columns) -> Any:
    """Return the function that makes a row of a publishing system's story. The user's `--columns` come first."""
    return converter_of(record) if isinstance(record, dict) and not columns.given else None


def _has_article(record: object, columns: Columns) -> bool:
    return isinstance(record, dict) and bool("article" in columns.match(record) or _converter(record, columns))


def _entries(record: object, location: str, columns: Columns) -> Entries:
    if not isinstance(record, dict):
        yield Unusable(location, "not a JSON object", str(record)[:80])
    elif convert := _converter(record, columns):
        row, notices = convert(record)
        yield from columns.entries(row, location, notices)
    else:
        yield from columns.entries(record, location)


def recognise_jsonl(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)

    def matches(file: InputFile) -> bool:
        if file.suffix in (".jsonl", ".ndjson"):
            return not re.match(r"\s*+(?:\[\s*\{|\{\n)", file.start_text())  # "[{" is JSON under the wrong suffix
        first = json_start(file)
        if not _has_article(first, columns) or not _OBJECT_ON_ONE_LINE.match(file.start_text()):
            return False
        if file.suffix == ".json" and _converter(first, columns):
            return False  # a publishing system's story on one line may be one file of many
        return not all(isinstance(value, dict) for value in first.values())  # Those would be records by id.

    file = request.only_file(matches)
    return columns.source(request, [file], lambda file: _jsonl_entries(file, columns)) if file else None


def _jsonl_entries(file: InputFile, columns: Columns) -> Entries:
    for line in json_lines(file):
        if line.problem:
            yield Unusable(f"line {line.number}", line.problem, line.text[:80])
        else:
            yield from _entries(line.value, f"line {line.number}", columns)


def recognise_json(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)

    def matches(file: InputFile) -> bool:
        if request.path.is_dir():  # a folder may hold unrelated JSON files
            return _has_article(_first_record(json_start(file), columns), columns)
        return bool(json_start(file) or (file.suffix == ".json" and file.start()))

    def read(file: InputFile) -> Entries:
        return _json_entries(file, columns, f" of {file.path.name}" if len(files) > 1 else "")

    files = request.matching(matches)
    if len(files) > 1:  # a publishing system gives a file for each story or page, but a table is one file
        converters = {_converter(_first_record(json_start(file), columns), columns) for file in files}
        if len(converters) > 1 or None in converters:
            raise request.several_sources_error([file.path for file in files])
    return columns.source(request, files, read) if files else None


def _is_record(document: dict[str, Any], columns: Columns) -> bool:
    """Return whether an object is one record and not a wrapper. A list of objects, as under `photos`, may be either."""
    fields = columns.match(name for name in document if not objects_at(document, name))
    return bool(_converter(document, columns) or fields.keys() & {"article", "caption", "image"})


def _first_record(document: Any, columns: Columns) -> Any:
    """Return the first record in the start of a file."""
    if not isinstance(document, dict):
        return document[0] if document else None
    if _is_record(document, columns):
        return document
    listed = [record for key in document for record in objects_at(document, key)]
    candidates = [*listed, next(iter(document.values()), None)]
    return next((record for record in candidates if _has_article(record, columns)), document)


def _json_entries(file: InputFile, columns: Columns, of_file: str) -> Entries:
    """Yield the entries of a file in any of the layouts above. `of_file` ends each location, as in " of a.json"."""
    document = json_start(file)
    prefix = "item"  # To ijson, this means a list's items, and "" means the values at the top.
    if isinstance(document, dict):
        prefix = ""
        if document and all(isinstance(column, dict) and "0" in column for column in document.values()):
            raise JoganicError(f"{file.path} is laid out by column. Save it from pandas with orient='records'.")
        if _first_record(document, columns) is next(iter(document.values()), None):  # the records are keyed by id
            for key, record in members(file):
                lacks_id = isinstance(record, dict) and "id" not in columns.match(record)
                yield from _entries({"id": key, **record} if lacks_id else record, f"record {key}{of_file}", columns)
            return
        if not _is_record(document, columns) and (keys := _keys_of_record_lists(file, columns)):
            for key in keys:
                for number, record in enumerate(items(file, f"{key}.item"), 1):
                    yield from in_split(_entries(record, f"record {number} of {key}{of_file}", columns), key)
            return
    for number, record in enumerate(items(file, prefix), 1):
        yield from _entries(record, f"record {number}{of_file}", columns)


def _keys_of_record_lists(file: InputFile, columns: Columns) -> list[str]:
    """Return the keys of the lists that hold records, as in `{"train": [...], "test": [...]}`."""
    fields: dict[str, dict[str, None]] = defaultdict(dict)  # the names in each list's objects, as a record of blanks
    key = ""
    for prefix, event, name in events(file):
        if event == "map_key" and not prefix:
            key = name
        elif event == "map_key" and prefix == f"{key}.item" and len(fields[key]) < _MAX_NAMES:
            fields[key][name] = None
    wanted = [key for key in fields if _has_article(fields[key], columns)]
    with_photos = [key for key in wanted if columns.match(fields[key]).keys() & {"image", "caption"}]
    if with_photos:  # then leave out lists such as readers' comments, which also have a `text` field
        wanted = [key for key in wanted if key in with_photos or key.lower() in SPLIT_NAMES]
    if wanted and (others := [key for key in fields if key not in wanted]):
        log.info("Lists left out, since they hold no articles with photos: %s.", ", ".join(others[:20]))
    if not wanted and len(fields) == 1:
        return list(fields)  # reading it will say which column it lacks
    return wanted
