"""Excel workbooks. Every visible sheet that has a column of article text is read."""

import logging
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError

from pipeline.ingest.source import Entries, ImportRequest, Source, in_split
from pipeline.reading.columns import Columns
from pipeline.reading.head import FileHead
from pipeline.reading.header_rows import HEADER_ROWS, Row, grid_entries, header_score, non_blank
from pipeline.reading.opening import MAX_RECORD_BYTES, open_seekable
from pipeline.reading.sheet_extras import SheetExtras
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
MAX_UNPACKED_BYTES = 2**30
MAX_ROWS = 2**20
_STRICT = b"purl.oclc.org/ooxml"


def recognise(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)
    file = request.only_file(_matches)
    if file is None:
        return None
    return Source(
        format="xlsx", files=[file.path], root=request.folder, columns=columns, read=lambda: _read(file.path, columns)
    )


def _matches(file: FileHead) -> bool:
    return file.start(2) == b"PK" and (file.suffix == ".xlsx" or b"xl/work" in file.start())


def _check_size(file: IO[bytes], path: Path) -> None:
    """openpyxl holds each cell, and all shared texts, in memory."""
    with zipfile.ZipFile(file) as archive:
        members = [each for each in archive.infolist() if not each.filename.startswith("xl/media/")]
        if sum(each.file_size for each in members) > MAX_UNPACKED_BYTES:
            raise JoganicError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Split it, or save it as CSV.")
        if "xl/workbook.xml" in archive.namelist() and _STRICT in archive.read("xl/workbook.xml")[:4096]:
            raise JoganicError(f'{path} is in Strict Open XML. Save it as "Excel Workbook (.xlsx)", or as CSV.')
        if len(members) < len(archive.infolist()):
            log.warning("Pictures placed in %s are not read. A column must give each photo's path or URL.", path)
        for member in members:
            with archive.open(member) as content:
                while len(piece := content.read(MAX_RECORD_BYTES // 2)) == MAX_RECORD_BYTES // 2:
                    if b"<" not in piece:
                        raise JoganicError(f"{path} has a cell of over {len(piece) >> 20} MiB. Remove or shorten it.")


def _rows(sheet: Any, path: Path) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs state a wrong size, which would hide rows
    width = 0
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > MAX_ROWS:
            raise JoganicError(f"{path} has a row past Excel's last, {MAX_ROWS:,}. Save it again, or as CSV.")
        if not cells:
            continue
        width = max(width, len(cells))
        values = [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
        yield number, values + [None] * (width - len(values))


def _read(path: Path, columns: Columns) -> Entries:
    from openpyxl import load_workbook

    def has_articles(sheet: Any) -> bool:
        top = islice(non_blank(_rows(sheet, path), path), HEADER_ROWS)
        return any(header_score(cells, columns)[0] for _, cells in top)

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
    with open_seekable(path) as file:
        try:
            _check_size(file, path)
            sheets = load_workbook(file, read_only=True, data_only=True).worksheets
            wanted = [sheet for sheet in sheets if sheet.sheet_state == "visible" and has_articles(sheet)] or sheets[:1]
            for sheet in sheets:
                if sheet in wanted:
                    where = f"Sheet {sheet.title!r} of {path}"
                    rows = SheetExtras(sheet.parent._archive, sheet._worksheet_path).applied(_rows(sheet, path))
                    entries = grid_entries(rows, columns, where, f"sheet {sheet.title}, row")
                    yield from in_split(entries, sheet.title if len(wanted) > 1 else "")
                else:
                    log.info("Sheet %r is left out: it is hidden or has no column of article text.", sheet.title)
        except (zipfile.BadZipFile, KeyError, ParseError, OSError, ValueError, zlib.error) as error:
            raise JoganicError(f"{path} is not a whole Excel workbook ({error}). Save it again as .xlsx.") from None
    columns.report(str(path))
