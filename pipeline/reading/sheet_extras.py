"""What openpyxl's streaming reader leaves out of a sheet: merged cells, links and formulas that show a photo."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote
from zipfile import ZipFile

from pipeline.reading.cells import NO_VALUE, Linked
from pipeline.reading.header_rows import Row

_ADDRESS_FORMULA = re.compile(r'(?:_xl\w{1,9}\.){0,3}(?:IMAGE|HYPERLINK)\( ?(?:"([^"]*+)" ?[,;)])?', re.IGNORECASE)


class SheetExtras:
    def __init__(self, archive: ZipFile, member: str) -> None:
        from defusedxml.ElementTree import iterparse
        from openpyxl.packaging.relationship import get_dependents, get_rels_path
        from openpyxl.utils.cell import range_boundaries

        has_links = get_rels_path(member) in archive.namelist()
        targets = {each.id: each.Target for each in get_dependents(archive, get_rels_path(member))} if has_links else {}
        # By row, then by column from 0. A link or a merged cell reaches down to a last row.
        self._links: dict[int, dict[int, tuple[int, str]]] = defaultdict(dict)
        self._merged: dict[int, dict[int, int]] = defaultdict(dict)
        with archive.open(member) as content:
            for _, element in iterparse(content):
                name, place = element.tag.rpartition("}")[2], element.get("ref") or element.get("r") or ""
                address = None
                if name == "hyperlink":
                    address = targets.get(next((value for key, value in element.items() if key.endswith("}id")), ""))
                elif name == "c" and (formula := _ADDRESS_FORMULA.match(element.findtext("{*}f") or "")):
                    address = formula[1] or (None if element.findtext("{*}v") else NO_VALUE)
                if (address or name == "mergeCell") and re.fullmatch(
                    r"[A-Z]{1,3}\d{1,7}(?::[A-Z]{1,3}\d{1,7})?", place
                ):
                    column, row, _, last = range_boundaries(place)
                    if address:
                        self._links[row][column - 1] = last, unquote(address) if "://" not in address else address
                    else:
                        self._merged[row][column - 1] = last
                if name == "row":
                    element.clear()

    def applied(self, rows: Iterable[Row]) -> Iterator[Row]:
        links: dict[int, tuple[int, str]] = {}
        merged: dict[int, tuple[int, Any]] = {}
        for number, given in rows:
            cells = list(given)
            links = {at: link for at, link in links.items() if link[0] >= number} | self._links.get(number, {})
            merged = {at: span for at, span in merged.items() if span[0] >= number}
            cells += [None] * (max((*links, *merged, *self._merged.get(number, ()), -1)) + 1 - len(cells))
            for at, (_, address) in links.items():
                if cells[at] is None or isinstance(cells[at], str):
                    cells[at] = Linked("" if str(cells[at]).startswith("#") else cells[at] or "", address)
            for at, (_, value) in merged.items() if any(cells) else ():  # an empty row only pads a merged one
                cells[at] = value
            merged |= {at: (last, cells[at]) for at, last in self._merged.get(number, {}).items()}
            yield number, cells
