"""Rows of cells, from a spreadsheet or a delimited file: the header is found under any title, blank rows skipped."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from pipeline.sources.base import Entry, Unusable
from pipeline.sources.columns import Columns

HEADER_ROWS = 50  # how far down the header may stand
EXCEL_CELL = 32_767
Row = tuple[int, Sequence[Any]]  # its number in the file, and its cells


def _names(cells: Sequence[Any]) -> tuple[str, ...]:
    return tuple("" if cell is None else str(cell).strip() for cell in cells)


def header_score(cells: Sequence[Any], columns: Columns) -> tuple[bool, int, int]:
    """Higher for a likelier header. The first item says whether it has a column of article text."""
    names = _names(cells)
    found = columns.match(tuple(name for name in names if len(name) < 100))
    return "article" in found, len(found), 0 if found else sum(map(bool, names))


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(name.strip("\x1a") for name in _names(row[1])))


def grid_entries(rows: Iterable[Row], columns: Columns, where: str, unit: str) -> Iterator[Entry | Unusable]:
    rows = filled(rows)
    top = list(islice(rows, HEADER_ROWS))
    if not top:
        return
    at = max(range(len(top)), key=lambda index: header_score(top[index][1], columns))
    header = _names(top[at][1])
    columns.check_header(header, where)
    width = max(index for index, name in enumerate(header, 1) if name)
    for number, cells in chain(top[at + 1 :], rows):
        place, names = f"{unit} {number}", _names(cells)
        if names == header:
            yield Unusable(place=place, reason="repeated header")
        elif any(names[len(header) :]):
            yield Unusable(place=place, reason="more cells than the header", detail=" | ".join(names)[:80])
        else:
            notices = []
            if len(cells) < width:
                notices.append(("fewer cells than the header", f"no {', '.join(header[len(cells) : width])}"))
            if any(isinstance(cell, str) and len(cell) == EXCEL_CELL for cell in cells):
                notices.append(("text cut by Excel", f"a cell holds at most {EXCEL_CELL:,} characters"))
            yield from columns.entries(dict(zip(header, cells, strict=False)), place, *notices)
