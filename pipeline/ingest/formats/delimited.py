"""CSV and TSV, with commas, semicolons, tabs or bars between the cells."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pipeline.ingest.source import Entries, ImportRequest, Source
from pipeline.reading.columns import Columns
from pipeline.reading.formula_guard import unguarded
from pipeline.reading.head import FileHead
from pipeline.reading.header_rows import HEADER_ROWS, Row, grid_entries, header_score, non_blank
from pipeline.reading.opening import MAX_BLANK_LINES, MAX_RECORD_BYTES, open_text, too_many_blanks
from warehouse.errors import JoganicError

_DELIMITERS = ",;\t|"


def recognise(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)

    def matches(file: FileHead) -> bool:
        if file.suffix in (".csv", ".tsv") and not request.path.is_dir():
            return bool(file.text()) or not file.start()
        if file.text(1024).lstrip().startswith("<"):  # HTML
            return False
        (has_article, known, _), _ = _best_header(file, columns)
        return has_article and (known > 1 or file.suffix in (".csv", ".tsv"))

    file = request.only_file(matches)
    if file is None:
        return None
    return Source(
        format="csv", files=[file.path], root=request.folder, columns=columns, read=lambda: _read(file, columns)
    )


def _best_header(file: FileHead, columns: Columns) -> tuple[tuple[bool, int, int], str]:
    """The score of the likeliest header, and the delimiter that gives it."""
    text, scores = file.text(), [((False, 0, 0), ",")]
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            for cells in islice(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), HEADER_ROWS):
                scores.append((header_score(cells, columns), delimiter))
    return max(scores, key=lambda pair: pair[0])


def _cells(path: Path, delimiter: str, quoted: bool) -> Iterator[Row]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    with open_text(path, newline="") as file:
        lines = iter(lambda: file.readline(2 * MAX_RECORD_BYTES), "")
        quote = '"' if quoted else None
        # Without `strict`, one stray quote swallows the rows after it.
        reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True)
        start, blanks = 1, 0
        try:
            for cells in reader:
                if not cells and (blanks := blanks + 1) > MAX_BLANK_LINES:
                    raise too_many_blanks(path)
                yield start, list(map(unguarded, cells))
                start = reader.line_num + 1
        except csv.Error as error:
            raise JoganicError(
                f"{path} cannot be read from line {start} ({error}). The file is cut off, or a cell has a stray "
                'quote: put that cell in quotes and write each " in it as "".'
            ) from None


def _is_quoted_tsv(path: Path) -> bool:
    """Whether a TSV file quotes its cells. Spreadsheets do. Databases do not, and their cells may start with a `"`."""

    def is_rectangular_unquoted() -> bool:
        return len({len(cells) for _, cells in _cells(path, "\t", quoted=False) if cells}) == 1

    try:
        rows = _cells(path, "\t", quoted=True)
        swallowed = sum("\t" in cell and "\n" in cell for _, cells in rows for cell in cells)
    except JoganicError:
        if not is_rectangular_unquoted():
            raise
        return False
    return not (swallowed and is_rectangular_unquoted())


def read_table(
    file: FileHead, is_header: Callable[[Sequence[str]], bool]
) -> tuple[Sequence[str], Iterator[Row]] | None:
    """The first row that `is_header`, and the non-blank rows below it. None if the file's start has no such row."""
    lines = file.text().split("\n")[:HEADER_ROWS]
    delimiter = next((mark for line in lines for mark in _DELIMITERS if is_header(line.split(mark))), None)
    if delimiter is None:
        return None
    rows = non_blank(_rows(file.path, delimiter), file.path)
    header = next((cells for _, cells in rows if is_header(cells)), None)
    return None if header is None else (header, rows)


def _rows(path: Path, delimiter: str) -> Iterator[Row]:
    return _cells(path, delimiter, quoted=delimiter != "\t" or _is_quoted_tsv(path))


def _is_open_ended(path: Path) -> bool:
    with open_text(path) as file:
        (end,) = deque(iter(lambda: file.read(2**20), ""), 1)
    return not end.endswith("\n")


def _read(file: FileHead, columns: Columns) -> Entries:
    _, delimiter = _best_header(file, columns)
    yield from grid_entries(
        _rows(file.path, delimiter), columns, str(file.path), "line", lambda: _is_open_ended(file.path)
    )
    columns.report(str(file.path))
