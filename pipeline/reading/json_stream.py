"""The items of a JSON file of any size, one at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from pipeline.reading.opening import MAX_RECORD_BYTES, open_text
from warehouse.errors import JoganicError

_NAN = re.compile(r'(?<!\\)":\s*NaN(?=\s*[,}])')  # not JSON, but how Python writes a missing value
# A lone half of a surrogate pair, which Python writes and ijson refuses. The group holds the escapes to keep.
_HALF_PAIR = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
_MAX_NAMES = 1000
MAX_DEPTH = 200  # of lists and objects; the parser's memory grows with its square
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class _LimitedReader:
    """Gives ijson the text as UTF-8, and raises if a single item grows too large."""

    def __init__(self, path: Path, file: IO[str]) -> None:
        self._path, self._file = path, file
        self._rest = ""
        self.item_bytes = 0
        self._depth, self._in_string, self._escape = 0, 0, b""

    def _check_depth(self, chunk: bytes) -> None:
        text = (self._escape + chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape, parts = b"\\" * text.endswith(b"\\"), text.split(b'"')
        for bracket in b"".join(parts[self._in_string :: 2]).translate(None, _NOT_BRACKETS):
            self._depth += 1 if bracket in b"[{" else -1
            if self._depth > MAX_DEPTH:
                raise JoganicError(f"{self._path} nests lists or objects over {MAX_DEPTH} deep. Remove that record.")
        self._in_string = (self._in_string + len(parts) - 1) % 2

    def read(self, size: int) -> bytes:
        more = self._file.read(size)
        text = self._rest + more
        end = (text.rfind(",") + 1 if more else 0) or len(text)  # so that no NaN is cut in two
        text, self._rest = text[:end], text[end:]
        text = _HALF_PAIR.sub(r"\1", text) if "\\ud" in text or "\\uD" in text else text
        chunk = (_NAN.sub('":null', text) if "NaN" in text else text).encode()
        self.item_bytes += len(chunk)
        if self.item_bytes > MAX_RECORD_BYTES:
            raise JoganicError(f"{self._path} has a record of over {MAX_RECORD_BYTES >> 20} MiB. Remove or shorten it.")
        self._check_depth(chunk)
        return chunk


def _stream(path: Path, parser: str, *prefix: str) -> Iterator[Any]:
    import ijson

    with open_text(path) as file:
        reader = _LimitedReader(path, file)
        try:
            for item in getattr(ijson, parser)(reader, *prefix, multiple_values=True):
                reader.item_bytes = 0
                yield item
        except ijson.JSONError as error:
            cause = re.sub(r"\s+|\(right here\) -+\^", " ", str(error)).strip()
            problem = "is cut off" if "premature EOF" in cause else "is not valid JSON"
            raise JoganicError(f"{path} {problem} ({cause}). Fix or replace it.") from None


def items(path: Path, prefix: str = "item") -> Iterator[Any]:
    """The values at an ijson `prefix`: by default, the items of a list."""
    return _stream(path, "items", prefix)


def items_among_others(path: Path, prefix: str) -> Iterator[Any]:
    """As `items`, but slower, for a file whose other parts are too large to count towards an item's size."""
    import ijson

    return cast(Iterator[Any], ijson.items(_stream(path, "parse"), prefix))


def members(path: Path) -> Iterator[tuple[str, Any]]:
    """The keys and values of an object."""
    return _stream(path, "kvitems", "")


def lists_of_objects(path: Path) -> dict[str, dict[str, None]]:
    """For each top-level key that holds a list of objects, the field names of those objects, as an ordered set."""
    found: dict[str, dict[str, None]] = {}
    key = ""
    for prefix, event, name in _stream(path, "parse"):
        if event == "map_key" and not prefix:
            key = name
        elif event == "map_key" and prefix == f"{key}.item" and len(found.setdefault(key, {})) < _MAX_NAMES:
            found[key][name] = None
    return found


def dig(value: Any, *keys: str) -> Any:
    """`value[key][key]...`, or None if a level is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str | None:
    found = dig(value, *keys)
    return found if isinstance(found, str) and found.strip() else None


def objects_at(value: Any, *keys: str) -> list[dict[str, Any]]:
    found = dig(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []
