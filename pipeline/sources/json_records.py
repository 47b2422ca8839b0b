"""JSON: a list of records, an object that holds one, an object of records by id, or records one after another."""

from collections.abc import Iterator
from typing import Any

from pipeline.sources.base import Entry, Request, Source, Unusable
from pipeline.sources.cleaning import SPLIT_NAMES
from pipeline.sources.columns import Columns
from pipeline.sources.json_stream import items, lists_of_objects, members
from pipeline.sources.peek import Peek
from warehouse.errors import JoganicError


def recognise(request: Request) -> Source | None:
    columns = Columns(request.settings.columns)

    def matches(file: Peek) -> bool:
        document = file.json()
        if request.path.is_dir():  # a folder's other JSON files are none of our business
            return columns.has_article(_layout(document, columns)[1])
        return bool(document) or (file.suffix == ".json" and bool(file.start()))

    file = request.one(matches)
    if file is None:
        return None
    return Source(format="json", files=[file.path], root=request.folder, read=lambda: _read(file, columns))


def _layout(document: Any, columns: Columns) -> tuple[str | None, Any]:
    """The ijson prefix of the records, or None if they are keyed by id; and the first of them."""
    if not isinstance(document, dict):
        return "item", next(iter(document or ()), None)
    if not columns.match(tuple(document)).keys() & {"article", "caption", "image"}:
        lists = {key: value[0] for key, value in document.items() if isinstance(value, list) and value}
        for key, first in lists.items():
            if columns.has_article(first):
                return f"{key}.item", first
        first = next(iter(document.values()), None)
        if columns.has_article(first):
            return None, first
        if len(lists) == 1 and isinstance(first := next(iter(lists.values())), dict):
            return f"{next(iter(lists))}.item", first
    return "", document


def _read(file: Peek, columns: Columns) -> Iterator[Entry | Unusable]:
    prefix, first = _layout(file.json(), columns)
    if prefix == "" and first and all(isinstance(column, dict) and "0" in column for column in first.values()):
        raise JoganicError(f"{file.path} is laid out by column. Save it from pandas with orient='records'.")
    if prefix is None:
        for key, row in members(file.path):
            named = not isinstance(row, dict) or "id" in columns.match(tuple(row))
            yield from columns.entries(row if named else {"id": key, **row}, f"record {key}")
    elif prefix in ("", "item"):
        for number, row in enumerate(items(file.path, prefix), 1):
            yield from columns.entries(row, f"record {number}")
    else:
        yield from _read_wrapped(file, prefix, columns)
    columns.report(str(file.path))


def _read_wrapped(file: Peek, prefix: str, columns: Columns) -> Iterator[Entry | Unusable]:
    """The first list of records and any beside it, as in `{"train": [...], "test": [...]}`."""
    for key in lists_of_objects(file.path):
        split = {"split": key} if key.lower() in SPLIT_NAMES else {}
        for number, row in enumerate(items(file.path, f"{key}.item"), 1):
            if number == 1 and f"{key}.item" != prefix and not columns.has_article(row):
                break
            own = not isinstance(row, dict) or "split" in columns.match(tuple(row))
            yield from columns.entries(row if own else {**split, **row}, f"record {number} of {key}")
