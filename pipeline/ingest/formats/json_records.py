"""JSON: a list of records, an object that holds one, an object of records by id, or records one after another."""

import logging
from dataclasses import replace
from itertools import chain
from typing import Any

from pipeline.ingest.source import Entries, ImportRequest, Source, in_split
from pipeline.reading.clean import SPLIT_NAMES
from pipeline.reading.columns import Columns
from pipeline.reading.head import FileHead
from pipeline.reading.json_stream import items, lists_of_objects, members, objects_at
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)


def recognise(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)

    def matches(file: FileHead) -> bool:
        document = file.json()
        if request.path.is_dir():  # a folder may hold unrelated JSON files
            return columns.has_article(_layout(document, columns)[1])
        return bool(document) or (file.suffix == ".json" and bool(file.start()))

    files = [file for file in request.files if matches(file)]
    if not files:
        return None
    shapes = {columns.shape(_layout(file.json(), columns)[1]) for file in files}
    if len(files) > 1 and (
        len(shapes) > 1 or None in shapes
    ):  # a publishing system gives a file for each story or page
        raise request.several_sources_error([file.path for file in files])
    return Source(
        format=shapes.pop() or "json",
        files=[file.path for file in files],
        root=request.folder,
        columns=columns,
        read=lambda: _read_all(files, columns),
    )


def _read_all(files: list[FileHead], columns: Columns) -> Entries:
    for file in files:
        for entry in _read(file, columns):
            where = f"{entry.location_in_source} of {file.path.name}"
            yield replace(entry, location_in_source=where) if len(files) > 1 else entry
    columns.report(str(files[0].path))


def _is_record(document: dict[str, Any], columns: Columns) -> bool:
    """Whether this is one record rather than a wrapper. A list of objects, as under `photos`, is no evidence."""
    names = (name for name in document if not objects_at(document, name))
    return bool(columns.shape(document) or columns.match(tuple(names)).keys() & {"article", "caption", "image"})


def _layout(document: Any, columns: Columns) -> tuple[str | None, Any]:
    """The ijson prefix of the records (None if they are keyed by id), and the first record."""
    if not isinstance(document, dict):
        return "item", next(iter(document or ()), None)
    if not _is_record(document, columns):
        lists = {key: rows for key in document if (rows := objects_at(document, key))}
        for key, rows in lists.items():
            if first := next(filter(columns.has_article, rows), None):
                return f"{key}.item", first
        first = next(iter(document.values()), None)
        if columns.has_article(first):
            return None, first
        if len(lists) == 1:
            key, rows = lists.popitem()
            return f"{key}.item", rows[0]
    return "", document


def _read(file: FileHead, columns: Columns) -> Entries:
    prefix, first = _layout(file.json(), columns)
    if prefix == "" and first and all(isinstance(column, dict) and "0" in column for column in first.values()):
        raise JoganicError(f"{file.path} is laid out by column. Save it from pandas with orient='records'.")
    if prefix is None:
        for key, row in members(file.path):
            has_id = not isinstance(row, dict) or "id" in columns.match(tuple(row))
            yield from columns.entries(row if has_id else {"id": key, **row}, f"record {key}")
    elif prefix == "item" or (prefix == "" and _is_record(first, columns)) or not (keys := _list_keys(file, columns)):
        for number, row in enumerate(items(file.path, prefix), 1):
            yield from columns.entries(row, f"record {number}")
    else:
        for key in keys:
            rows = enumerate(items(file.path, f"{key}.item"), 1)
            entries = (columns.entries(row, f"record {number} of {key}") for number, row in rows)
            yield from in_split(chain.from_iterable(entries), key)


def _list_keys(file: FileHead, columns: Columns) -> list[str]:
    """The keys of the lists that hold records, as in `{"train": [...], "test": [...]}`."""
    lists = lists_of_objects(file.path)
    wanted = [key for key, names in lists.items() if columns.has_article(names)]
    with_photos = [key for key in wanted if columns.match(tuple(lists[key])).keys() & {"image", "caption"}]
    if with_photos:  # then leave out lists such as readers' comments, which also have a `text` field
        wanted = [key for key in wanted if key in with_photos or key.lower() in SPLIT_NAMES]
    if wanted and (others := [key for key in lists if key not in wanted]):
        log.info("Lists left out, since they hold no articles with photos: %s.", ", ".join(others[:20]))
    return wanted
