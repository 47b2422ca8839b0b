"""The start of a file, from which its format is recognised."""

import io
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.reading.opening import decode_start, open_bytes
from warehouse.errors import JoganicError

_START_BYTES = 2**18
_JSON_EVENTS = 500
PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".tif", ".tiff", ".bmp", ".heic", ".heif", ".avif"}


@dataclass(frozen=True)
class FileHead:
    """Reads the start of a file on demand. Nothing is cached, since a folder can hold many thousands of files."""

    path: Path

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def start(self, size: int = _START_BYTES) -> bytes:
        content = b""
        with suppress(JoganicError), open_bytes(self.path) as file:  # the full read reports any damage
            while chunk := file.read1(size - len(content)):
                content += chunk
        return content

    def text(self, size: int = _START_BYTES) -> str:
        """Empty if the file is binary."""
        text = decode_start(self.start(size)).lstrip("\ufeff")
        return "" if text[:200].count("\0") > 2 else text

    def json(self) -> Any:
        """As much of the first JSON value as the start holds; None if it is no object or list."""
        if not self.text(1024).lstrip().startswith(("{", "[")):
            return None
        import ijson

        builder = ijson.ObjectBuilder()
        with suppress(ijson.JSONError, UnicodeError):
            for event in islice(ijson.basic_parse(io.BytesIO(self.text().encode())), _JSON_EVENTS):
                builder.event(*event)
        return getattr(builder, "value", None)

    def first_item(self) -> Any:
        """The first item of the file's JSON list, or the first value of its object."""
        document = self.json() or ()
        return next(iter(document.values() if isinstance(document, dict) else document), None)


def file_heads(folder: Path) -> list[FileHead]:
    """A folder's files, except photos, hidden files and the lock files of office programs."""
    paths = (path for path in folder.iterdir() if path.suffix.lower() not in PHOTO_SUFFIXES)
    return [FileHead(path) for path in sorted(paths) if path.is_file() and not path.name.startswith((".", "~$"))]
