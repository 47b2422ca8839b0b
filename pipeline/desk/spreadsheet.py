"""Drafts as a CSV file that is also a source, so that what an editor writes under `caption` can be trained on."""

import csv
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pipeline.desk.drafts import DeskDraft
from pipeline.drafting.facts import Facts
from pipeline.ingest.formats.delimited import read_table
from pipeline.reading.formula_guard import guarded
from pipeline.reading.head import FileHead
from pipeline.reading.header_rows import EXCEL_MAX_CHARACTERS
from warehouse.atomic import replacing
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
COLUMNS = (
    *("id", "image", "draft", "check", "caption", "confidence", "headline", "date", "url", "credit", "position"),
    *("article_id", "split", "who", "when", "where", "run", "article"),
)


def cells(row: Mapping[str, object]) -> dict[str, str]:
    texts = {name: f"{x:.2f}" if isinstance(x, float) else str(x) for name, x in row.items() if x is not None}
    return {
        name: text.encode(errors="replace").decode() for name, text in texts.items()
    }  # a file's name may be any bytes


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    # Excel needs the byte-order mark to see that this is UTF-8.
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(COLUMNS)
        writer.writerows([guarded(row.get(name, "")) for name in COLUMNS] for row in map(cells, rows))
    if long := sum(len(str(row["article"])) > EXCEL_MAX_CHARACTERS for row in rows):
        log.warning(
            "%d rows have an article of over %s characters, which Excel would cut", long, f"{EXCEL_MAX_CHARACTERS:,}"
        )


def read_rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line's number, however a spreadsheet program has saved them."""

    def names(header: Sequence[str]) -> list[str]:
        return [cell.strip(' "\r').lower() for cell in header]

    if not path.is_file():
        raise JoganicError(f"{path} is not a file. Give the CSV file of the drafts.")
    if not (table := read_table(FileHead(path), lambda header: {"image", "caption"} <= set(names(header)))):
        raise JoganicError(f"{path} is not a CSV file with the columns `image` and `caption`. Save it as CSV UTF-8.")
    header, rows = names(table[0]), table[1]
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise JoganicError(f"{path} has two columns named {twice[0]!r}. Rename or delete one.")
    for line, values in rows:
        if any(map(str.strip, values[len(header) :])):
            raise JoganicError(
                f"Line {line} of {path} has more cells than its header. Put a cell with a comma in quotes."
            )
        yield line, dict.fromkeys(COLUMNS, "") | dict(zip(header, map(str.strip, values), strict=False))


def has_captions(path: Path) -> bool:
    return path.exists() and any(row["caption"] for _, row in read_rows(path))


def _row(each: DeskDraft, body: str) -> dict[str, object]:
    """`caption` is the sample's and never the draft: a model must not learn from its own unchecked words."""
    sample, draft = each.sample, each.draft
    own = {
        "id": sample.sample_id,
        "draft": draft.caption,
        "check": each.check,
        "confidence": draft.confidence,
        **{name: getattr(sample, f"given_{name}") for name in Facts._fields},
        "run": draft.run,
        "article": body,
    }
    return {name: own[name] if name in own else getattr(sample, name) for name in COLUMNS}


def write_spreadsheet(path: Path, drafts: Sequence[DeskDraft], bodies: Mapping[str, str]) -> None:
    if path.exists() or path.is_symlink():
        raise JoganicError(f"{path} exists, and may hold corrections. Choose another name.")
    write_rows(path, [_row(each, bodies[each.sample.sample_id]) for each in drafts])
