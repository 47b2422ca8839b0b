"""The framing of `mongodump --archive`: a prelude, then blocks of BSON documents, each ended by a terminator."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from pipeline.support.files.opening import MAX_RECORD_BYTES, open_bytes
from warehouse.errors import JoganicError

MAGIC = bytes.fromhex("6de29981")
_TERMINATOR = b"\xff" * 4
_LARGEST = MAX_RECORD_BYTES + 2**14  # MongoDB's own allowance
_AGAIN = "Copy or download it again."


class _Frames:
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._file = path, file
        self.offset = 0

    def take(self, size: int) -> bytes:
        content = self._file.read(size)
        self.offset += len(content)
        if len(content) < size:
            raise JoganicError(f"{self._path} is cut off at byte {self.offset:,}. {_AGAIN}")
        return content

    def block(self) -> Iterator[bytes]:
        """The documents up to the next terminator, undecoded."""
        while (start := self.take(4)) != _TERMINATOR:
            size = int.from_bytes(start, "little")
            if not 5 <= size <= _LARGEST or (document := start + self.take(size - 4))[-1] != 0:
                raise self.damaged()
            yield document

    def damaged(self) -> JoganicError:
        return JoganicError(f"{self._path} is damaged before byte {self.offset:,}. {_AGAIN}")


def documents(path: Path, wanted: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each document of the `wanted` collections, with its collection's name. The others are never decoded."""
    import bson

    options: Any = bson.CodecOptions(
        unicode_decode_error_handler="replace", datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
    )
    with open_bytes(path) as file:
        frames = _Frames(path, file)
        try:
            frames.take(len(MAGIC))
            prelude = [bson.decode(document) for document in frames.block()][1:]
            unfinished = {(item["db"], item["collection"]) for item in prelude if item.get("type") != "view"}
            if not any(collection in wanted for _, collection in unfinished):
                found = ", ".join(sorted(map(".".join, unfinished))) or "nothing"
                raise JoganicError(f"{path} is a dump of {found}. NYTimes800k and GoodNews have `articles`.")
            # There is no trailer: the archive is whole once each collection has closed.
            while unfinished or file.peek(1):
                block = frames.block()
                header = bson.decode(next(block, b""))
                for document in block:
                    if header["collection"] in wanted:
                        yield header["collection"], bson.decode(document, options)
                if header.get("EOF"):
                    unfinished.discard((header["db"], header["collection"]))
        except (bson.InvalidBSON, KeyError):
            raise frames.damaged() from None
