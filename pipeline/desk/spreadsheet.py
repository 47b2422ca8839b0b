"""Drafts as a CSV file that is also a source, so that what an editor writes under `caption` can be trained on."""

import csv
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from pipeline.desk.drafts import DeskDraft
from pipeline.drafting.facts import Facts
from pipeline.ingest.parsers.header_rows import EXCEL_MAX_CHARACTERS
from pipeline.support.files.formula_guard import guarded
from warehouse.atomic import replacing
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
COLUMNS = (
    *("id", "image", "draft", "check", "caption", "confidence", "headline", "date", "url", "credit", "position"),
    *("article_id", "split", "who", "when", "where", "run", "article"),
)


def _row(each: DeskDraft, body: str) -> list[object]:
    """`caption` is the sample's and never the draft: a model must not learn from its own unchecked words."""
    sample, draft = each.sample, each.draft
    own = {
        "id": sample.sample_id,
        "draft": draft.caption,
        "check": each.check,
        "confidence": None if draft.confidence is None else f"{draft.confidence:.2f}",
        **{name: getattr(sample, f"given_{name}") for name in Facts._fields},
        "run": draft.run,
        "article": body,
    }
    return [own[name] if name in own else getattr(sample, name) for name in COLUMNS]


def write_spreadsheet(path: Path, drafts: Sequence[DeskDraft], bodies: Mapping[str, str]) -> None:
    if path.exists() or path.is_symlink():
        raise JoganicError(f"{path} exists, and may hold corrections. Choose another name.")
    rows = [_row(each, bodies[each.sample.sample_id]) for each in drafts]
    # Excel needs the byte-order mark to see that this is UTF-8.
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(COLUMNS)
        writer.writerows([guarded("" if cell is None else str(cell)) for cell in row] for row in rows)
    if long := sum(len(body) > EXCEL_MAX_CHARACTERS for body in bodies.values()):
        log.warning(
            "%d rows have an article of over %s characters, which Excel would cut", long, f"{EXCEL_MAX_CHARACTERS:,}"
        )
