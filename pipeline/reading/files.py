"""Opens a user's file, which may be packed, and turns its bytes into text."""

import bz2
import codecs
import gzip
import io
import logging
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
MAX_RECORD_BYTES = 16 * 2**20  # as in MongoDB
MAX_BLANK_LINES = 2**21  # twice the rows of an Excel sheet
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".tif", ".tiff", ".bmp", ".heic", ".heif", ".avif"}
_DETECTION_BYTES = 4 * 2**20
# Among all encodings, a short "Muñoz" may be taken for "Muńoz". So only these are found without being named.
_USUAL_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_THROUGH_FIRST_ACCENT = re.compile(rb"[\x00-\x7f]*+[^\n]*+")  # "id,name\n1,Zoë Li" of "id,name\n1,Zoë Li\n2,Bo"


def encoding_of(start: bytes, given: str = "", name: object = None) -> str:
    """Return the encoding of a file that begins with `start`: the one given as `--encoding`, or else chardet's choice.

    The first line with an accent decides, so that a stray byte further on is an error and does not garble the rest.
    A page or an XML file may declare any encoding. If the choice is a guess, a warning gives the file's `name`.
    """
    import chardet

    encoding = given
    if not given:
        opening = next(_THROUGH_FIRST_ACCENT.finditer(start))[0]
        may_declare = opening[:200].lstrip().lower().startswith((b"<!", b"<?", b"<html"))
        candidates = None if may_declare else _USUAL_ENCODINGS
        choice = chardet.detect(opening, max_bytes=_DETECTION_BYTES, include_encodings=candidates, compat_names=False)
        encoding = choice["encoding"] or "utf-8"
        is_guess = choice["mime_type"] == "text/plain" and not encoding.startswith(("ascii", "utf"))
        if is_guess or encoding == "iso8859-1":  # browsers too take a declared Latin-1 for Windows-1252
            encoding = "cp1252"
        if is_guess and name:
            log.warning("%s is not UTF-8, and was read as Windows-1252. If accents look wrong, set --encoding.", name)
    try:
        b"test".decode(encoding, "ignore")  # This raises unless it names a text encoding.
    except (LookupError, UnicodeError):
        raise JoganicError(f"--encoding {given!r} is unknown. Give a name such as cp1250 or mac-roman.") from None
    return "utf-8-sig" if codecs.lookup(encoding).name in ("ascii", "utf-8") else encoding


def decode_text(content: bytes, name: object = "The file", encoding: str = "") -> str:
    """Return a text file's content with Unix line ends. `name` is for messages, and `encoding` is `--encoding`."""
    with _decoding(name):
        return io.TextIOWrapper(io.BytesIO(content), encoding_of(content, encoding, name)).read()


@contextmanager
def _decoding(name: object) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 10] if isinstance(error, UnicodeDecodeError) else b""
        raise JoganicError(
            f"{name} cannot be decoded near {near!r}: it is damaged, mixes encodings, or is in another encoding. "
            "Save it as UTF-8, or name its encoding with --encoding."
        ) from None


def too_many_blanks(where: object) -> JoganicError:
    return JoganicError(f"{where} has over {MAX_BLANK_LINES:,} blank lines. Remove them, or export it again.")


@contextmanager
def unpacking(file: io.BufferedReader) -> Iterator[Any]:
    """Yield an open file's content, which may be packed with gzip or bzip2. `file.tell()` shows the progress."""
    try:
        if file.peek(3).startswith(b"\x1f\x8b"):
            yield gzip.GzipFile(fileobj=file)
        elif file.peek(3).startswith(b"BZh"):
            yield bz2.BZ2File(file)
        else:
            yield file
    except EOFError:
        raise JoganicError(f"{file.name} is cut off at byte {file.tell():,}. Copy or download it again.") from None
    except (OSError, zlib.error) as error:
        if getattr(error, "errno", None):  # a full disk, for example, is not the file's fault
            raise
        raise JoganicError(f"{file.name} is damaged ({error}). Copy or download it again.") from None


@dataclass(frozen=True)
class InputFile:
    """A user's file. Its content is never cached, since a source can have many thousands of files."""

    path: Path
    encoding: str = ""  # as given with --encoding

    @property
    def suffix(self) -> str:
        """Return the suffix in lower case, without any `.gz` or `.bz2`."""
        return Path(self.path.name.lower().removesuffix(".gz").removesuffix(".bz2")).suffix

    def start(self, size: int = 2**18) -> bytes:
        """Return the first bytes, from which a format is recognised. Any damage is left for the full read to report."""
        content = b""
        with suppress(JoganicError), self.open_bytes() as file:
            while chunk := file.read1(size - len(content)):
                content += chunk
        return content

    def start_text(self, size: int = 2**18) -> str:
        return io.TextIOWrapper(io.BytesIO(self.start(size)), self._quick_encoding, "replace").read()

    @cached_property
    def _quick_encoding(self) -> str:
        return encoding_of(self.start(2**12), self.encoding)

    @cached_property
    def _chosen_encoding(self) -> str:
        with self.open_bytes() as file:
            return encoding_of(file.read(_DETECTION_BYTES), self.encoding, self.path)

    @contextmanager
    def open_bytes(self) -> Iterator[Any]:
        try:
            with self.path.open("rb") as file, unpacking(file) as content:
                yield content
        except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
            raise JoganicError(f"{self.path} cannot be read: {error.strerror}.") from None

    @contextmanager
    def open_text(self, newline: str | None = None, errors: str = "strict") -> Iterator[IO[str]]:
        with self.open_bytes() as file, _decoding(self.path):
            yield io.TextIOWrapper(file, self._chosen_encoding, errors, newline)

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Open a file whose format is read from its end. A packed one is first unpacked to scratch space."""
        with self.open_bytes() as file:
            if isinstance(file, io.BufferedReader):
                yield file
            else:
                with tempfile.TemporaryFile() as unpacked:
                    shutil.copyfileobj(file, unpacked)
                    yield unpacked
