"""JSON Lines, the native format."""

import json
import re
from pathlib import Path
from typing import Any

from pipeline.ingest.source import CUT_OFF, TOO_LARGE, Entries, ImportRequest, Source, Unusable
from pipeline.reading.columns import Columns
from pipeline.reading.head import FileHead
from pipeline.reading.opening import MAX_BLANK_LINES, MAX_RECORD_BYTES, open_text, too_many_blanks

NATIVE_NAMES = ("records.jsonl", "records.jsonl.gz")


def recognise(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)
    file = request.only_file(lambda file: _matches(file, columns))
    if file is None:
        return None
    return Source(
        format="jsonl", files=[file.path], root=request.folder, columns=columns, read=lambda: read(file.path, columns)
    )


def _matches(file: FileHead, columns: Columns) -> bool:
    text = file.text().lstrip()
    if file.suffix in (".jsonl", ".ndjson"):
        return not re.match(r"\[\s*\{|\{\n", text)  # else it is ordinary JSON under the wrong suffix
    first: Any = file.json() if re.match(r"\{.*\}\s*(\n|$)", text) else None
    if not columns.has_article(first) or (file.suffix == ".json" and columns.shape(first)):
        return False  # a publishing system's story on one line may be one file of many
    return not all(isinstance(value, dict) for value in first.values())


def read(path: Path, columns: Columns) -> Entries:
    with open_text(path) as file:
        blanks = 0
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), ""), 1):
            if len(line) == MAX_RECORD_BYTES and not line.endswith("\n"):
                yield Unusable(f"line {number}", TOO_LARGE, line[:80])
                while line and not line.endswith("\n"):
                    line = file.readline(MAX_RECORD_BYTES)
            elif text := line.strip(" \t\n\ufeff\x1a"):  # concatenated files have byte-order marks inside
                try:
                    row = json.loads(text.removesuffix(","), strict=False)
                except (ValueError, RecursionError):
                    is_cut = not line.endswith("\n") and text.startswith(("{", "\0"))
                    yield Unusable(f"line {number}", CUT_OFF if is_cut else "not valid JSON", text[:80])
                else:
                    yield from columns.entries(row, f"line {number}")
            elif (blanks := blanks + 1) > MAX_BLANK_LINES:
                raise too_many_blanks(path)
    columns.report(str(path))
