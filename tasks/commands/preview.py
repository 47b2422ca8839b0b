"""`joganic preview`."""

import json
import logging
from pathlib import Path
from typing import Any

from pipeline.settings import resolve
from tasks.commands.base import Arguments, command, options_of
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
_RECORDS = 2_000
_SETTINGS = ("format", "columns", "encoding", "date_order", "keep_credits", "post_types", "images")


def _preview(arguments: Arguments) -> None:
    """Show how a source will be read, before any build."""
    from pipeline.ingest.preview import preview
    from pipeline.ingest.stage import TEXT_ONLY

    if arguments.records < 0:
        raise JoganicError(f"--records must be at least 0, not {arguments.records}.")
    settings = resolve(options_of(arguments) | {"source": arguments.path})
    shown = preview(Path(arguments.path).expanduser().resolve(), settings, arguments.records)
    lines = map(json.dumps, shown.records + shown.rejects) if arguments.json else shown.lines()
    for line in lines:
        print(line)
    if arguments.json and not shown.is_whole:
        log.warning("These are the first %s records. `--records 0` gives them all.", f"{arguments.records:,}")
    if not shown.records:
        raise JoganicError(f"{arguments.path}, read as {shown.source.format}, has no usable records.")
    if not shown.count("image") and not shown.count("caption"):
        log.warning(TEXT_ONLY)


def register(commands: Any) -> None:
    add = command(commands, _preview, *_SETTINGS, json=True)
    add("path", metavar="source", help="A file or a folder, as for --source")
    add("--records", type=int, default=_RECORDS, metavar="N", help=f"Read only so many ({_RECORDS:,}); 0 reads all")
