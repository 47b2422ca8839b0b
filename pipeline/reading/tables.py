"""Reads tables as people and spreadsheets save them. Start at `read_table`."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.reading import json_files
from pipeline.reading.files import MAX_BLANK_LINES, MAX_RECORD_BYTES, InputFile, too_many_blanks
from warehouse.errors import JoganicError

EXCEL_MAX_CHARACTERS = 32_767  # that Excel keeps in a cell
_DELIMITERS = ",;\t|"
_LONGEST_NAME = 100
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")  # "=SUM(A1)", "-5 degrees", "'@ada"
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")  # the space in "Photo Caption"

# Says how much a row's cells look like the header. Only a score above zero means that they can be it.
HeaderScore = Callable[[Sequence[str]], int]


class MissingHeader(JoganicError):
    """No row of a table names the columns that are needed."""


class Row(NamedTuple):
    """A record of a table."""

    number: int  # the row that a spreadsheet shows it in, or its number in a JSON file
    line: int  # the line that a text editor shows it at, or its number in a JSON list
    cells: dict[str, Any]  # by column; a short row lacks its last columns
    has_extra_cells: bool = False  # to the right of the header, as when a comma is not in quotes


def read_table(
    path: Path, known: Collection[str], is_header: Callable[[Collection[str]], bool], encoding: str = ""
) -> Iterator[Row]:
    """Yield the records of a CSV or TSV file, with their cells stripped.

    A column that differs from a `known` name only in case, spaces or punctuation gets that name. The header is the
    first row whose known names satisfy `is_header`. Titles, blank rows and repeats of the header are left out.
    """
    spellings = {name_key(name): name for name in known}

    def score(cells: Sequence[str]) -> bool:
        return is_header({spellings[key] for key in map(name_key, cells) if key in spellings})

    table = delimited_table(InputFile(path, encoding), score)
    if not score(table.names):
        raise MissingHeader(f"{path} has no row that names the columns.")
    names = [spellings.get(name_key(name), name) for name in table.names]
    for name in known:
        if names.count(name) > 1:
            raise JoganicError(f"{path} has two columns named {name!r}. Rename or delete one.")
    for row in table.records():
        if not table.repeats_header(row):
            cells = {name: text for name, text in zip(names, row.texts, strict=False) if name}
            yield Row(row.number, row.line, cells, any(row.texts[len(names) :]))


def read_records(
    path: Path, known: Collection[str], is_header: Callable[[Collection[str]], bool], encoding: str = ""
) -> Iterator[Row]:
    """Yield the records of a JSON or JSON Lines file, or else those of `read_table`.

    A JSON record keeps only its `known` fields, and one that is no valid object has no cells.
    """
    file = InputFile(path, encoding)
    spellings = {name_key(name): name for name in known}

    def known_fields(record: object) -> dict[str, Any]:
        fields = record.items() if isinstance(record, dict) else ()
        return {spellings[name_key(name)]: value for name, value in fields if name_key(name) in spellings}

    start = file.start_text().lstrip()
    first_objects = [json_files.parse_line(line).value for line in start.split("\n")[:50] if line.startswith("{")]
    if any(map(known_fields, first_objects)) and not start.startswith("[") and file.suffix not in (".csv", ".tsv"):
        for line in json_files.json_lines(file):
            yield Row(line.number, line.number, known_fields(line.value))
    elif start.startswith(("{", "[")):
        for number, record in enumerate(json_files.items(file, "item" if start.startswith("[") else ""), 1):
            yield Row(number, number, known_fields(record))
    else:
        yield from read_table(path, known, is_header, encoding)


def name_key(name: object) -> str:
    """Return a column's name without case, spaces or punctuation. A text too long to be a name gives nothing."""
    return _NOT_ALPHANUMERIC.sub("", str(name).casefold()) if len(str(name)) < _LONGEST_NAME else ""


def guarded(text: str) -> str:
    """Return a cell that a spreadsheet will show as text, and never run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    """Undo `guarded`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


class GridRow(NamedTuple):
    """A row of a delimited file or of a workbook's sheet, before the header is known."""

    number: int
    line: int
    cells: Sequence[Any]

    @property
    def texts(self) -> list[str]:
        return ["" if cell is None else str(cell).strip().strip("\x1a") for cell in self.cells]


class Table:
    """A grid of cells, and the row of it that is the header: the best of the first `header_rows`, or of all."""

    def __init__(
        self, grid: Callable[[], Iterable[GridRow]], where: object, score: HeaderScore, header_rows: int | None = None
    ) -> None:
        self.where = where
        self._grid = grid
        self._score = score
        candidates = islice(self._filled_rows(), header_rows)
        self.header = max(candidates, key=lambda row: _header_rank(row.texts, score), default=GridRow(0, 0, ()))
        self.names = self.header.texts
        self._keys = [name_key(name) for name in self.names if name]

    def _filled_rows(self) -> Iterator[GridRow]:
        blanks = 0
        for row in self._grid():
            if any(row.texts):
                yield row
            else:
                blanks += 1
                if blanks > MAX_BLANK_LINES:
                    raise too_many_blanks(self.where)

    def records(self) -> Iterator[GridRow]:
        """Yield the rows below the header, and those that sorting the sheet has put above it."""
        for row in self._filled_rows():
            if row.number > self.header.number or (row.number < self.header.number and not self._is_title(row)):
                yield row

    def _is_title(self, row: GridRow) -> bool:
        """Return whether a row is a title: it fills one column, or two that are not enough for a record."""
        filled_columns = [name for name, text in zip(self.names, row.texts, strict=False) if text]
        return len(filled_columns) < 2 or (len(filled_columns) == 2 and self._score(filled_columns) <= 0)

    def repeats_header(self, row: GridRow) -> bool:
        """Return whether a row is the header again, as in files that were joined. Raise if it is another header."""
        keys = [name_key(text) for text in row.texts if text]
        if keys == self._keys:
            return True
        shared_names = set(keys) & set(self._keys) - {""}
        if len(shared_names) > max(1, len(keys) / 2):
            raise JoganicError(
                f"{self.where} has different headers at line {row.line} and line {self.header.line}. "
                "If tables were joined, give them the same columns in the same order."
            )
        return False


def delimited_table(file: InputFile, score: HeaderScore, header_rows: int | None = None) -> Table:
    """Return the table in a file that has commas, semicolons, tabs or bars between its cells."""
    with file.open_text() as text:
        delimiter, _ = likeliest_header(islice(_lines(text), header_rows), score)
    is_quoted = delimiter != "\t" or _is_quoted_tsv(file)
    return Table(lambda: _delimited_rows(file, delimiter, is_quoted), file.path, score, header_rows)


def likeliest_header(lines: Iterable[str], score: HeaderScore) -> tuple[str, list[str]]:
    """Return the delimiter that makes the best header of any line, and that header's cells."""
    candidates = ((delimiter, line.split(delimiter)) for line in lines for delimiter in _DELIMITERS)
    return max(candidates, key=lambda candidate: _header_rank(candidate[1], score), default=(",", []))


def _header_rank(cells: Sequence[str], score: HeaderScore) -> tuple[int, int]:
    """Of two rows with the same score, the one with more names is likelier."""
    return score(cells), len(list(filter(name_key, cells)))


def _lines(text: Any) -> Iterator[str]:
    """Yield a file's lines, but never hold more of an endless one than shows that it is too long."""
    return iter(lambda: text.readline(2 * MAX_RECORD_BYTES), "")


def _delimited_rows(file: InputFile, delimiter: str, is_quoted: bool) -> Iterator[GridRow]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    with file.open_text(newline="") as text:
        quote = '"' if is_quoted else None
        # Without `strict`, one stray quote would swallow the rows after it.
        reader = csv.reader(_lines(text), delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True)
        line = 1
        try:
            for number, cells in enumerate(reader, 1):
                yield GridRow(number, line, [unguarded(cell) for cell in cells])
                line = reader.line_num + 1
        except csv.Error as error:
            raise JoganicError(
                f"{file.path} cannot be read from line {line} ({error}). The file is cut off, or a cell has a stray "
                'quote: put that cell in quotes and write each " in it as "".'
            ) from None


def _is_quoted_tsv(file: InputFile) -> bool:
    """Return whether a TSV file quotes its cells. Spreadsheets do. Databases do not, and a cell may start with `"`."""
    widths = {len(row.cells) for row in _delimited_rows(file, "\t", is_quoted=False) if row.cells}
    if len(widths) > 1:
        return True
    try:
        # A cell with both a tab and a line break has swallowed its neighbours.
        rows = _delimited_rows(file, "\t", is_quoted=True)
        return not any("\t" in cell and "\n" in cell for row in rows for cell in row.cells)
    except JoganicError:
        return False
