"""Entries from the rows of a spreadsheet or delimited file. Titles above the header and blank rows are skipped."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

from pipeline.ingest.source import CUT_OFF, Entries, Unusable
from pipeline.reading.columns import Columns
from pipeline.reading.opening import MAX_BLANK_LINES, too_many_blanks
from warehouse.errors import JoganicError

HEADER_ROWS = 50  # the header must be within this many rows of the top
EXCEL_MAX_CHARACTERS = 32_767  # the most characters that Excel keeps in a cell
_LONGEST_NAME = 100
Row = tuple[int, Sequence[Any]]  # its number in the file, and its cells


def _names(cells: Sequence[Any]) -> tuple[str, ...]:
    return tuple("" if cell is None else str(cell).strip() for cell in cells)


def header_score(cells: Sequence[Any], columns: Columns) -> tuple[bool, int, int]:
    """Higher for a likelier header. The first item says whether it has a column of article text."""
    names = _names(cells)
    found = columns.match(tuple(name for name in names if len(name) < _LONGEST_NAME))
    return "article" in found, len(found), 0 if found else sum(map(bool, names))


def non_blank(rows: Iterable[Row], where: object) -> Iterator[Row]:
    blanks = 0
    for row in rows:
        if row[1] and any(name.strip("\x1a") for name in _names(row[1])):
            yield row
        elif (blanks := blanks + 1) > MAX_BLANK_LINES:
            raise too_many_blanks(where)


def grid_entries(
    rows: Iterable[Row], columns: Columns, where: str, unit: str, is_open_ended: Callable[[], bool] = bool
) -> Entries:
    """`is_open_ended` says whether the last row read lacks its line break."""
    rows = non_blank(rows, where)
    top = list(islice(rows, HEADER_ROWS))
    if not top:
        return
    at = max(range(len(top)), key=lambda index: header_score(top[index][1], columns))
    header = _names(top[at][1])
    columns.check_header(header, where)
    width = max(index for index, name in enumerate(header, 1) if name)
    titles = [name.casefold() for name in header[:width]]

    def repeats_header(number: int, names: Sequence[str]) -> bool:
        folded = [name.casefold() for name in names if len(name) < _LONGEST_NAME]
        if folded[:width] == titles and not any(names[width:]):
            return True
        if len(set(folded) & set(titles) - {""}) > max(1, sum(map(bool, names)) / 2):
            raise JoganicError(
                f"{where} has different headers at {unit} {number} and {unit} {top[at][0]}. "
                "If tables were joined, give them the same columns in the same order."
            )
        return False

    for number, cells in top[:at]:
        if header_score(cells, columns)[0]:  # raise if a second header is above the chosen one
            repeats_header(number, _names(cells))
    all_whole = True
    for (number, cells), following in pairwise(chain(top[at + 1 :], rows, [(0, ())])):
        location, names = f"{unit} {number}", _names(cells)
        was_whole, all_whole = all_whole and number > top[at][0] + 1, all_whole and len(cells) >= width
        if was_whole and not all_whole and not following[0] and is_open_ended():
            yield Unusable(location, CUT_OFF, f"it stops before {header[len(cells)]}")
        elif repeats_header(number, names):
            yield Unusable(location, "repeated header")
        elif any(names[len(header) :]):
            yield Unusable(location, "more cells than the header", " | ".join(names)[:80])
        else:
            notices = []
            if len(cells) < width:
                notices.append(("fewer cells than the header", f"no {', '.join(header[len(cells) : width])}"))
            if any(names[width:]):
                notices.append(("cell under no heading", " | ".join(filter(None, names[width:]))[:80]))
            if any(isinstance(cell, str) and len(cell) == EXCEL_MAX_CHARACTERS for cell in cells):
                notices.append(("text cut by Excel", f"a cell holds at most {EXCEL_MAX_CHARACTERS:,} characters"))
            yield from columns.entries(dict(zip(header, cells, strict=False)), location, *notices)
