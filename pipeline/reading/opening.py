"""Opening a user's file, whatever its compression and encoding."""

import codecs
import gzip
import io
import logging
import math
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast

from warehouse.errors import JoganicError

MAX_RECORD_BYTES = 16 * 2**20  # as in MongoDB
MAX_BLANK_LINES = 2**21  # twice the rows of an Excel sheet
log = logging.getLogger(__name__)
_GZIP = b"\x1f\x8b"
_SAMPLE_BYTES, _SAMPLES = 2**16, 2**12
_WESTERN = "cp1252"
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_CUT_CHARACTER = re.compile(rb"[\xc0-\xff][\x80-\xbf]{0,2}\Z")
_UTF8_LETTER = re.compile(rb"\xc3[\xa0-\xbf]|\xe2\x80[\x93-\xa6]")  # accents, dashes and quotation marks
_given: ContextVar[str] = ContextVar("encoding", default="")


@contextmanager
def encoded_as(encoding: str) -> Iterator[None]:
    """Apply `--encoding` to the files that are read inside."""
    try:
        b"test".decode(encoding or "ascii")
    except (LookupError, UnicodeError):
        raise JoganicError(f"--encoding {encoding!r} is unknown. Give a name such as cp1250 or mac-roman.") from None
    before = _given.get()
    _given.set(encoding)
    try:
        yield
    finally:
        _given.set(before)


def _encoding(sample: bytes, declared: str | None = None) -> str:
    """Among all encodings the library would take a short "Muñoz" for "Muńoz", so it chooses among a few."""
    from charset_normalizer import from_bytes

    name = _given.get()
    if not name and sample.count(0, 0, 200) > 2:
        name = getattr(from_bytes(sample, cp_isolation=_WIDE, threshold=math.inf).best(), "encoding", "")
    elif not name and not sample.isascii() and not _UTF8_LETTER.search(sample):  # half UTF-8 must fail, not pass
        found = from_bytes(sample, cp_isolation=["utf_8", declared or _WESTERN], threshold=math.inf)
        name = next((each.encoding for each in found if each.encoding == "utf_8"), declared or _WESTERN)
    return "utf-8-sig" if codecs.lookup(name or "utf-8").name == "utf-8" else name


def _declared(start: bytes) -> str | None:
    """By a page or an XML file. As in a browser, Latin-1 means Windows-1252."""
    from charset_normalizer.utils import any_specified_encoding

    name = any_specified_encoding(start, _SAMPLE_BYTES) if start.lstrip().startswith(b"<") else None
    return None if not name or name in ("ascii", "latin_1") or name.startswith("utf") else name


def _undecodable(name: object, error: UnicodeError) -> JoganicError:
    near = error.object[max(0, error.start - 20) : error.end + 10] if isinstance(error, UnicodeDecodeError) else b""
    return JoganicError(
        f"{name} cannot be decoded near {near!r}: it is damaged, mixes encodings, or is not in "
        f"{_given.get() or 'UTF-8, UTF-16 or Windows-1252'}. Save it as UTF-8, or name its encoding with --encoding."
    )


def too_many_blanks(where: object) -> JoganicError:
    return JoganicError(f"{where} has over {MAX_BLANK_LINES:,} blank lines. Remove them, or export it again.")


def decode_text(content: bytes, name: object = "The file") -> str:
    """A text file's content, with Unix line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), _encoding(content, _declared(content))).read()
    except UnicodeError as error:
        raise _undecodable(name, error) from None


def decode_start(start: bytes) -> str:
    """Good enough to tell a format by: the full read reports what cannot be decoded."""
    return io.TextIOWrapper(io.BytesIO(start), _encoding(_whole_characters(start[:_SAMPLE_BYTES])), "replace").read()


def _whole_characters(sample: bytes) -> bytes:
    return sample if b"\0" in sample else sample[:-3] + _CUT_CHARACTER.sub(b"", sample[-3:])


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
        start = file.read(_SAMPLE_BYTES)
        samples = chain([start], islice(iter(lambda: file.read(_SAMPLE_BYTES), b""), _SAMPLES))
        sample = start if b"\0" in start[:200] else next((each for each in samples if not each.isascii()), b"")
        encoding = _encoding(_whole_characters(sample) if len(sample) == _SAMPLE_BYTES else sample, _declared(start))
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, encoding, newline=newline)
        except UnicodeError as error:
            raise _undecodable(path, error) from None
        if encoding == _WESTERN and not _given.get():
            log.warning("%s is not UTF-8 and was read as Windows-1252. If accents look wrong, set --encoding.", path)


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
