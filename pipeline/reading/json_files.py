"""Reads JSON and JSON Lines files of any size, one record at a time."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

import ijson

from pipeline.reading.files import MAX_BLANK_LINES, MAX_RECORD_BYTES, InputFile, too_many_blanks
from warehouse.errors import JoganicError

MAX_DEPTH = 200  # of lists and objects; the parser's memory grows with its square
CUT_OFF = "cut off"
TOO_LARGE = "record too large"
_START_EVENTS = 500
# Python writes these two, and ijson refuses them.
_NAN = re.compile(r'(?<!\\)":\s*NaN(?=\s*[,}])')  # {"credit": NaN}
# "\ud83d" without its other half. The group holds what must stay: an escaped backslash, or a whole pair.
_HALF_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


class JsonLine(NamedTuple):
    number: int
    text: str
    value: Any = None
    problem: str | None = None  # why it has no value


def json_lines(file: InputFile) -> Iterator[JsonLine]:
    """Yield each line of a JSON Lines file that is not blank."""
    blanks = 0
    with file.open_text() as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_BYTES), ""), 1):
            if len(line) == MAX_RECORD_BYTES and not line.endswith("\n"):
                yield JsonLine(number, line, problem=TOO_LARGE)
                while line and not line.endswith("\n"):
                    line = text.readline(MAX_RECORD_BYTES)
            elif line.strip(" \t\n\ufeff\x1a"):
                yield parse_line(line, number)
            else:
                blanks += 1
                if blanks > MAX_BLANK_LINES:
                    raise too_many_blanks(file.path)


def parse_line(line: str, number: int = 1) -> JsonLine:
    text = line.strip(" \t\n\ufeff\x1a")  # files that were joined have byte-order and end-of-file marks inside
    try:
        return JsonLine(number, text, json.loads(text.removesuffix(","), strict=False, parse_constant=lambda _: None))
    except (ValueError, RecursionError):
        is_cut_off = not line.endswith("\n") and text.startswith(("{", "\0"))
        return JsonLine(number, text, problem=CUT_OFF if is_cut_off else "not valid JSON")


class _LimitedReader:
    """Gives ijson a file's text as UTF-8, and raises if one record grows too large or too deep."""

    def __init__(self, file: InputFile, text: IO[str]) -> None:
        self._path = file.path
        self._text = text
        self._held_back = ""
        self._depth = 0
        self._is_in_string = False
        self._ends_in_escape = False
        self.record_bytes = 0

    def read(self, size: int) -> bytes:
        more = self._text.read(size)
        text = self._held_back + more
        end = text.rfind(",") + 1 if more and "," in text else len(text)  # so that no NaN is cut in two
        self._held_back = text[end:]
        chunk = _NAN.sub('":null', _HALF_SURROGATE.sub(r"\1", text[:end])).encode()
        self.record_bytes += len(chunk)
        if self.record_bytes > MAX_RECORD_BYTES:
            raise JoganicError(f"{self._path} has a record of over {MAX_RECORD_BYTES >> 20} MiB. Remove or shorten it.")
        self._check_depth(chunk)
        return chunk

    def _check_depth(self, chunk: bytes) -> None:
        """Count the brackets outside strings. Once escapes are removed, each quotation mark opens or closes one."""
        if self._ends_in_escape:
            chunk = b"\\" + chunk
        chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._ends_in_escape = chunk.endswith(b"\\")
        pieces = chunk.split(b'"')
        outside_strings = pieces[1::2] if self._is_in_string else pieces[::2]
        if len(pieces) % 2 == 0:
            self._is_in_string = not self._is_in_string
        for bracket in re.findall(rb"[][{}]", b"".join(outside_strings)):
            self._depth += 1 if bracket in b"[{" else -1
            if self._depth > MAX_DEPTH:
                raise JoganicError(f"{self._path} nests lists or objects over {MAX_DEPTH} deep. Remove that record.")


def _stream(file: InputFile, parser: Any, *prefix: str) -> Iterator[Any]:
    """Yield what an ijson `parser` reads from a file, within the limits on each value's size and depth."""
    with file.open_text() as text:
        reader = _LimitedReader(file, text)
        try:
            for item in parser(reader, *prefix, multiple_values=True):
                reader.record_bytes = 0
                yield item
        except ijson.JSONError as error:
            cause = " ".join(str(error).partition("(right here)")[0].split())
            problem = "is cut off" if "premature EOF" in cause else "is not valid JSON"
            raise JoganicError(f"{file.path} {problem} ({cause}). Fix or replace it.") from None


def items(file: InputFile, prefix: str = "item") -> Iterator[Any]:
    """Yield the values at an ijson `prefix`. By default they are a list's items, and with "" the top values."""
    return _stream(file, ijson.items, prefix)


def members(file: InputFile) -> Iterator[tuple[str, Any]]:
    """Yield the keys and values of an object."""
    return _stream(file, ijson.kvitems, "")


def events(file: InputFile) -> Iterator[tuple[str, str, Any]]:
    """Yield ijson's (prefix, event, value) for each token. The limit on size then applies to single values."""
    return _stream(file, ijson.parse)


def json_start(file: InputFile) -> Any:
    """Return as much of the file's first object or list as its start holds, or None if it begins with neither."""
    if not file.start_text(1024).lstrip().startswith(("{", "[")):
        return None
    builder = ijson.ObjectBuilder()
    with suppress(ijson.JSONError, UnicodeError):
        for event in islice(ijson.basic_parse(io.BytesIO(file.start_text().encode())), _START_EVENTS):
            builder.event(*event)
    return getattr(builder, "value", None)


def dig(value: Any, *keys: str) -> Any:
    """Return `value[key][key]...`, or None if a level is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str | None:
    """Return the text under these keys, or None if it is missing, blank or of another type."""
    text = dig(value, *keys)
    return text if isinstance(text, str) and text.strip() else None


def objects_at(value: Any, *keys: str) -> list[dict[str, Any]]:
    """Return the objects in the list under these keys."""
    listed = dig(value, *keys)
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
