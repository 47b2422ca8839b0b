"""The items of an XML file of any size, one at a time. Entities are never expanded."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from pipeline.reading.json_stream import MAX_DEPTH
from pipeline.reading.opening import MAX_RECORD_BYTES, open_text
from warehouse.errors import JoganicError

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # not XML, but WordPress exports them
_ROOT = re.compile(
    r"\s*+(?:<\?[^>]*+>\s*+|<!--.*?-->\s*+|<![A-Z][^<>]*+(?:>\s*+)?|\]>\s*+)*+<(?:\w++:)?(\w++)", re.DOTALL
)


def root_name(start: str) -> str | None:
    """Of the XML document that begins so, without its prefix."""
    found = _ROOT.match(start)
    return found[1] if found else None


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


class _LimitedReader:
    def __init__(self, path: Path, file: IO[str]) -> None:
        self._path, self._file, self._has_begun = path, file, False
        self.item_size = 0

    def read(self, size: int) -> str:
        while text := self._file.read(size):
            self.item_size += len(text)
            if self.item_size > MAX_RECORD_BYTES:
                raise JoganicError(f"{self._path} has an item of over {MAX_RECORD_BYTES >> 20} MiB. Remove it.")
            if text := _FORBIDDEN.sub("", text if self._has_begun else text.lstrip()):
                self._has_begun = True
                break
        return text


def elements(path: Path, names: Collection[str]) -> Iterator[Element]:
    """The outermost elements with one of these local names."""
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import iterparse

    around: list[Element] = []
    item = None
    with open_text(path) as file:
        reader = _LimitedReader(path, file)
        try:
            for event, element in iterparse(reader, ("start", "end")):
                if event == "start":
                    around.append(element)
                    item = element if item is None and local_name(element) in names else item
                    if len(around) > MAX_DEPTH:
                        raise JoganicError(f"{path} nests elements over {MAX_DEPTH} deep. Remove that item.")
                    continue
                around.pop()
                if item is not None and element is item:
                    yield item
                    item = None
                if item is None and around:
                    around[-1].remove(element)
                    reader.item_size = 0
        except DefusedXmlException:
            raise JoganicError(f"{path} declares XML entities, which are never expanded. Remove its DOCTYPE.") from None
        except ParseError as error:
            problem = "is cut off" if re.match("no element|unclosed", str(error)) else "is not valid XML"
            raise JoganicError(f"{path} {problem} ({error}). Fix it, or export it again.") from None
