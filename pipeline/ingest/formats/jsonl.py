"""JSON Lines, the native format."""

import json
import re
from pathlib import Path
from typing import Any

from pipeline.ingest.parsers.columns import Columns
from pipeline.ingest.source import Entries, ImportRequest, Source, Unusable
from pipeline.support.files.head import FileHead
from pipeline.support.files.opening import MAX_RECORD_BYTES, open_text

NATIVE_NAMES = ("records.jsonl", "records.jsonl.gz")


def recognise(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)
    file = request.only_file(lambda file: _matches(file, columns))
    if file is None:
        return None
    return Source(format="jsonl", files=[file.path], root=request.folder, read=lambda: _read(file.path, columns))


def _matches(file: FileHead, columns: Columns) -> bool:
    text = file.text().lstrip()
    if file.suffix in (".jsonl", ".ndjson"):
        return not re.match(r"\[\s*\{|\{\n", text)  # else it is ordinary JSON under the wrong suffix
    first: Any = file.json() if re.match(r"\{.*\}\s*(\n|$)", text) else None
    return columns.has_article(first) and not all(isinstance(value, dict) for value in first.values())


def _read(path: Path, columns: Columns) -> Entries:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), ""), 1):
            location = f"line {number}"
            if len(line) == MAX_RECORD_BYTES and not line.endswith("\n"):
                yield Unusable(location, "record too large", line[:80])
                while line and not line.endswith("\n"):
                    line = file.readline(MAX_RECORD_BYTES)
            elif line := line.strip(" \t\n\ufeff\x1a"):  # concatenated files have byte-order marks inside
                try:
                    row = json.loads(line.removesuffix(","), strict=False)
                except (ValueError, RecursionError):
                    yield Unusable(location, "not valid JSON", line[:80])
                else:
                    yield from columns.entries(row, location)
    columns.report(str(path))
