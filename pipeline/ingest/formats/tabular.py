"""Reads tables: CSV and TSV files, Excel workbooks and Parquet.

Of a workbook, every visible sheet with article text is read. Parquet may be a folder of parts, as dask and Spark write.
"""

import logging
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from more_itertools import last, mark_ends

from pipeline.ingest.columns import UNCOMPUTED, Columns, Linked
from pipeline.ingest.source import Entries, ImportRequest, Source, Unusable, in_split
from pipeline.reading.files import MAX_RECORD_BYTES, InputFile
from pipeline.reading.json_files import CUT_OFF, TOO_LARGE
from pipeline.reading.tables import EXCEL_MAX_CHARACTERS, GridRow, Table, delimited_table, likeliest_header
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
MAX_UNPACKED_BYTES = 2**30
MAX_ROWS = 2**20
_HEADER_ROWS = 50  # the header must be within this many rows of the top
# 'IMAGE("https://example.org/a.jpg")' or "_xlfn.IMAGE(E2)". Group 1 is the address, if it is written out.
_ADDRESS_FORMULA = re.compile(r'(?i)(?:_xl\w{1,9}\.){0,3}(?:IMAGE|HYPERLINK)\( ?(?:"([^"]*+)" ?[,;)])?')
_CELL_RANGE = re.compile(r"[A-Z]{1,3}\d{1,7}(?::[A-Z]{1,3}\d{1,7})?")  # "B3", "A3:A8"
MAX_SWOLLEN_BYTES = 2**28  # that a Parquet column may unpack to


def recognise_csv(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)

    def matches(file: InputFile) -> bool:
        text = file.start_text()
        has_suffix = file.suffix in (".csv", ".tsv")
        if "\0\0" in text[:200]:  # it is binary
            return False
        if has_suffix and not request.path.is_dir():
            return True
        if text.lstrip().startswith("<"):
            return False
        _, header = likeliest_header(text.split("\n", _HEADER_ROWS)[:_HEADER_ROWS], columns.header_score)
        fields_needed = 1 if has_suffix else 2
        return columns.header_score(header) >= fields_needed

    def read(file: InputFile) -> Entries:
        table = delimited_table(file, columns.header_score, _HEADER_ROWS)
        return _entries(table, columns, "line", lambda: _lacks_last_line_break(file))

    file = request.only_file(matches)
    return columns.source(request, [file], read) if file else None


def _lacks_last_line_break(file: InputFile) -> bool:
    with file.open_text() as text:
        return not last(iter(lambda: text.read(2**20), "")).endswith("\n")


def _entries(table: Table, columns: Columns, unit: str, is_unfinished: Callable[[], bool]) -> Entries:
    """Yield a table's entries. `unit` is the word before a row's number in its location, such as "line".

    The last row is cut off if it is the only one that lacks cells, is not also the first, and `is_unfinished()`.
    """
    if not table.names:
        return
    columns.check_header(table.names, table.where)
    width = max(index for index, name in enumerate(table.names, 1) if name)
    has_short_rows = False
    for is_first, is_last, row in mark_ends(table.records()):
        location = f"{unit} {row.line}"
        missing = table.names[len(row.cells) : width]
        if missing and is_last and not is_first and not has_short_rows and is_unfinished():
            yield Unusable(location, CUT_OFF, f"it stops before {missing[0]}")
        elif table.repeats_header(row):
            yield Unusable(location, "repeated header")
        elif any(row.texts[len(table.names) :]):
            yield Unusable(location, "more cells than the header", " | ".join(row.texts)[:80])
        else:
            notices = []
            if row.number < table.header.number:
                notices.append(("row above the header", "it is read as a record; delete it if it is a title"))
            if missing:
                notices.append(("fewer cells than the header", f"no {', '.join(missing)}"))
            if stray := list(filter(None, row.texts[width:])):
                notices.append(("cell under no heading", " | ".join(stray)[:80]))
            if any(isinstance(cell, str) and len(cell) == EXCEL_MAX_CHARACTERS for cell in row.cells):
                notices.append(("text cut by Excel", f"a cell holds at most {EXCEL_MAX_CHARACTERS:,} characters"))
            yield from columns.entries(dict(zip(table.names, row.cells, strict=False)), location, notices)
        has_short_rows = has_short_rows or bool(missing)


def recognise_xlsx(request: ImportRequest) -> Source | None:
    def matches(file: InputFile) -> bool:
        return file.start(2) == b"PK" and (file.suffix == ".xlsx" or b"xl/work" in file.start())

    columns = Columns(request.settings.columns)
    file = request.only_file(matches)
    return columns.source(request, [file], lambda file: _workbook_entries(file, columns)) if file else None


def _workbook_entries(file: InputFile, columns: Columns) -> Entries:
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module="openpyxl")  # they are about styles, which are not read
    with file.open_seekable() as content:
        try:
            _check_workbook(content, file.path)
            sheets = load_workbook(content, read_only=True, data_only=True).worksheets
            tables = {}
            for sheet in sheets:
                if sheet.sheet_state == "visible":
                    where = f"Sheet {sheet.title!r} of {file.path}"
                    tables[sheet.title] = Table(_Sheet(sheet, where).rows, where, columns.header_score, _HEADER_ROWS)
            with_articles = [title for title, table in tables.items() if columns.header_score(table.names) > 0]
            wanted = with_articles or list(tables)[:1]  # reading the first will say what it lacks
            for sheet in sheets:
                if sheet.title in wanted:
                    entries = _entries(tables[sheet.title], columns, f"sheet {sheet.title}, row", lambda: False)
                    yield from in_split(entries, sheet.title if len(wanted) > 1 else "")
                else:
                    log.info("Sheet %r is left out: it is hidden or has no column of article text.", sheet.title)
        except (zipfile.BadZipFile, KeyError, ParseError, OSError, ValueError, zlib.error) as error:
            raise JoganicError(
                f"{file.path} is not a whole Excel workbook ({error}). Save it again as .xlsx."
            ) from None


def _check_workbook(content: IO[bytes], path: Path) -> None:
    """Check the sizes first, since openpyxl holds each cell, and all shared texts, in memory."""
    with zipfile.ZipFile(content) as archive:
        members = [member for member in archive.infolist() if not member.filename.startswith("xl/media/")]
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise JoganicError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Split it, or save it as CSV.")
        if "xl/workbook.xml" in archive.namelist() and b"purl.oclc.org/ooxml" in archive.read("xl/workbook.xml")[:4096]:
            raise JoganicError(f'{path} is in Strict Open XML. Save it as "Excel Workbook (.xlsx)", or as CSV.')
        if pictures := len(archive.infolist()) - len(members):
            log.warning(
                "%d pictures placed in %s are not read. A column must give their paths or URLs.", pictures, path
            )
        for member in members:
            with archive.open(member) as xml:
                while len(piece := xml.read(MAX_RECORD_BYTES // 2)) == MAX_RECORD_BYTES // 2:
                    if b"<" not in piece:  # So long a stretch without a tag is all one cell.
                        raise JoganicError(f"{path} has a cell of over {len(piece) >> 20} MiB. Remove or shorten it.")


class _Sheet:
    """A sheet's rows, with what openpyxl's streaming reader leaves out: merged cells, links and formulas of photos."""

    def __init__(self, sheet: Any, where: str) -> None:
        from defusedxml.ElementTree import iterparse
        from openpyxl.packaging.relationship import get_dependents, get_rels_path
        from openpyxl.utils.cell import range_boundaries

        self._sheet = sheet
        self._where = where
        archive = sheet.parent._archive
        links_path = get_rels_path(sheet._worksheet_path)
        links = get_dependents(archive, links_path) if links_path in archive.namelist() else []
        targets = {link.id: link.Target for link in links}
        # Both are by first row and then by column, and give the last row that the link or the merged cell covers.
        self._links: dict[int, dict[int, tuple[int, str]]] = defaultdict(dict)
        self._merged: dict[int, dict[int, int]] = defaultdict(dict)
        with archive.open(sheet._worksheet_path) as xml:
            for _, element in iterparse(xml):
                address = _address_in(element, targets)
                cell_range = element.get("ref") or element.get("r") or ""
                if (address or element.tag.endswith("}mergeCell")) and _CELL_RANGE.fullmatch(cell_range):
                    column, first_row, _, last_row = range_boundaries(cell_range)
                    if address:
                        self._links[first_row][column - 1] = last_row, address if "://" in address else unquote(address)
                    else:
                        self._merged[first_row][column - 1] = last_row
                if element.tag.endswith("}row"):
                    element.clear()

    def rows(self) -> Iterator[GridRow]:
        from openpyxl.utils.escape import unescape

        self._sheet.reset_dimensions()  # some programs state a wrong size, which would hide rows
        width = 0
        links: dict[int, tuple[int, str]] = {}  # by column: the last row, and the address
        merged: dict[int, tuple[int, Any]] = {}  # by column: the last row, and the value
        for number, values in enumerate(self._sheet.iter_rows(values_only=True), 1):
            if number > MAX_ROWS:
                raise JoganicError(
                    f"{self._where} has a row past Excel's last, {MAX_ROWS:,}. Save it again, or as CSV."
                )
            if not values:
                continue
            links |= self._links.get(number, {})
            merges_from_here = self._merged.get(number, {})
            width = max(width, len(values), *(column + 1 for column in (*links, *merges_from_here)))
            cells = [unescape(value) if isinstance(value, str) else value for value in values]
            cells += [None] * (width - len(cells))
            for column, (last_row, address) in links.items():
                label = cells[column] or ""
                if number <= last_row and isinstance(label, str):
                    cells[column] = Linked("" if label.startswith("#") else label, address)  # "#NAME?" is no label
            for column, (last_row, value) in merged.items():
                if number <= last_row and any(cells):  # an empty row only pads a merged one
                    cells[column] = value
            merged |= {column: (last_row, cells[column]) for column, last_row in merges_from_here.items()}
            yield GridRow(number, number, cells)


def _address_in(element: Element, targets: dict[str, str]) -> str | None:
    """Return the address of a link's element, or of a cell whose formula shows a photo or a link."""
    if element.tag.endswith("}hyperlink"):
        return next((targets.get(value) for name, value in element.items() if name.endswith("}id")), None)
    if element.tag.endswith("}c") and (formula := _ADDRESS_FORMULA.match(element.findtext("{*}f") or "")):
        has_stored_value = element.findtext("{*}v")
        return formula[1] or (None if has_stored_value else UNCOMPUTED)
    return None


def recognise_parquet(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)
    parts = request.matching(lambda file: file.start(4) == b"PAR1" and not file.path.name.startswith("_"))

    def read(part: InputFile) -> Entries:
        name = part.path.name.partition(".")[0] if len(parts) > 1 else ""  # a lone `test.parquet` names no split
        return in_split(_parquet_entries(part, columns), name)

    return columns.source(request, parts, read) if parts else None


def _parquet_entries(part: InputFile, columns: Columns) -> Entries:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with part.open_seekable() as content:
        try:
            table = pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
            columns.check_header(table.schema_arrow.names, part.path)
            for number, row in enumerate(_parquet_rows(table, part.path), 1):
                location = f"row {number} of {part.path.name}"
                yield from [Unusable(location, TOO_LARGE)] if row is None else columns.entries(row, location)
        except OverflowError:
            raise JoganicError(f"{part.path} has a time past the year 9999. Check its timestamps' unit.") from None
        except (pa.ArrowException, OSError) as error:
            raise JoganicError(f"{part.path} is cut off or damaged ({error}). Copy or write it again.") from None


def _parquet_rows(table: Any, path: Path) -> Iterator[dict[str, Any] | None]:
    """Yield each row, or None for one that is too large.

    A column that unpacks to far more than text does may have rows that share a huge value. They are read one at a time.
    """
    swollen_bytes = 0
    for group in map(table.metadata.row_group, range(table.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.total_uncompressed_size > 100 * chunk.total_compressed_size:
                swollen_bytes = max(swollen_bytes, chunk.total_uncompressed_size)
    if swollen_bytes > MAX_SWOLLEN_BYTES:
        raise JoganicError(
            f"{path} has a column that unpacks a hundredfold, to over {MAX_SWOLLEN_BYTES >> 20} MiB. "
            "Shorten its values, or write the file with smaller row groups."
        )
    for batch in table.iter_batches(batch_size=1 if swollen_bytes > 2**20 else 32, use_threads=False):
        for index in range(len(batch)):
            row = batch.slice(index, 1)
            yield None if row.nbytes > MAX_RECORD_BYTES else row.to_pylist()[0]
