"""Opening a user's file, whatever its compression and encoding."""

import codecs
import gzip
import io
import logging
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from warehouse.errors import JoganicError

MAX_RECORD_BYTES = 16 * 2**20  # as in MongoDB
MAX_BLANK_LINES = 2**21  # twice the rows of an Excel sheet
log = logging.getLogger(__name__)
_GZIP = b"\x1f\x8b"
_FALLBACK = "joganic-windows-1252"
_fallbacks = 0  # a codec's error handler is global, so its count is too


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    global _fallbacks
    assert isinstance(error, UnicodeDecodeError)
    _fallbacks += 1
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_FALLBACK, _as_windows_1252)


def _codec(start: bytes) -> tuple[str, str]:
    """The encoding and error handler for a file that begins so."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32", "replace"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16", "replace"
    even, odd = start[0:200:2], start[1:200:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le", "replace"
    if even.count(0) > len(even) / 2 > odd.count(0):
        return "utf-16-be", "replace"
    # Deciding byte by byte needs no second pass, and copes with files pasted together from both encodings.
    return "utf-8-sig", _FALLBACK


def too_many_blanks(where: object) -> JoganicError:
    return JoganicError(f"{where} has over {MAX_BLANK_LINES:,} blank lines. Remove them, or export it again.")


def decode_text(content: bytes) -> str:
    """A text file's content, be it UTF-8, UTF-16 or Windows-1252, with Unix line ends."""
    return io.TextIOWrapper(io.BytesIO(content), *_codec(content)).read()


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """The file's content, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            try:
                yield cast(io.BufferedReader, gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == _GZIP else file
            except EOFError:
                raise JoganicError(f"{path} is cut off at byte {file.tell():,}. Copy or download it again.") from None
            except (gzip.BadGzipFile, zlib.error) as error:
                raise JoganicError(f"{path} is damaged ({error}). Copy or download it again.") from None
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        raise JoganicError(f"{path} cannot be read: {error.strerror}.") from None


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    with open_bytes(path) as file:
        before = _fallbacks
        yield io.TextIOWrapper(file, *_codec(file.peek(200)), newline=newline)
        if _fallbacks > before:
            log.warning("%s is not UTF-8 and was read as Windows-1252. If accents look wrong, save it as UTF-8.", path)


@contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """For formats that are read from their end: a gzipped file is unpacked to scratch space first."""
    with open_bytes(path) as file:
        if not isinstance(file, gzip.GzipFile):
            yield file
            return
        with tempfile.TemporaryFile() as unpacked:
            shutil.copyfileobj(file, unpacked)
            yield unpacked
