"""Where `joganic add` keeps checked captions: beside an archive's own files, which are never written to."""

from pathlib import Path

from pipeline.ingest.source import ImportRequest, Source

FOLDER = "added"


def added_records(request: ImportRequest, source: Source) -> Path:
    """It is named after the source's file, since a folder may hold both the archive and today's photos."""
    is_table = len(source.files) == 1 and source.files[0].suffix.lower() not in (".html", ".htm")
    return request.folder / FOLDER / f"{source.files[0].stem if is_table else 'records'}.jsonl"
