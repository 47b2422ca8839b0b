"""JSON Lines, the native format."""

import json
from collections.abc import Iterator
from pathlib import Path

from pipeline.sources.base import Entry, Request, Source, Unusable
from pipeline.sources.columns import entry_of
from pipeline.sources.files import open_text


def recognise(request: Request) -> Source | None:
    names = (request.path, request.path / "records.jsonl", request.path / "records.jsonl.gz")
    path = next((path for path in names if path.is_file()), None)
    return path and Source(format="jsonl", files=[path], root=path.parent, read=lambda: _read(path))


def _read(path: Path) -> Iterator[Entry | Unusable]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except ValueError:
                row = None
            if isinstance(row, dict):
                yield entry_of(row, f"line {number}")
            else:
                yield Unusable(place=f"line {number}", reason="not a JSON object", detail=line[:80].strip())
