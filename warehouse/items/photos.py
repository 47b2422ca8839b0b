"""A stored photo, and the receipt of an attempt to get one."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from warehouse.hashing import digest
from warehouse.tables.records import Download

OK = "ok"
MACHINE_WRITER = "Machine draft (JoGANIC)"  # It marks our own XMP sidecars. IPTC's older format allows it 32 bytes.


class People(NamedTuple):
    """Those who are tagged in a photo."""

    names: tuple[str, ...]
    left_to_right: bool = False

    def pack(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False)

    @classmethod
    def unpack(cls, text: str | None) -> "People | None":
        if not text:
            return None
        values = json.loads(text)
        return cls(tuple(values["names"]), values["left_to_right"])


@dataclass(frozen=True, kw_only=True, slots=True)
class Photo:
    """An upright RGB JPEG whose shorter side is at most `--photo-side`, and what the original said of itself."""

    jpeg: bytes
    taken: str | None = None
    place: str | None = None
    people: str | None = None  # This is `People.pack()`.

    def pack(self) -> bytes:
        return json.dumps([self.taken, self.place, self.people]).encode() + b"\n" + self.jpeg

    @classmethod
    def unpack(cls, item: bytes) -> "Photo":
        header, _, jpeg = item.partition(b"\n")
        metadata = dict(zip(("taken", "place", "people"), json.loads(header), strict=False))  # It may end early.
        return cls(jpeg=jpeg, **metadata)


@dataclass(frozen=True, kw_only=True, slots=True)
class Receipt:
    """How the last attempt to get a photo ended, as in `Download`. It spares reading the photo or failing again."""

    status: str
    detail: str | None = None
    download_key: str | None = None
    photo_key: str | None = None
    taken: str | None = None
    place: str | None = None
    people: str | None = None

    @staticmethod
    def key(download_key: str) -> str:
        return digest("receipt", download_key)

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def pack(self) -> bytes:
        return json.dumps(self._values()).encode()

    @classmethod
    def unpack(cls, item: bytes) -> "Receipt":
        return cls(**json.loads(item))

    def row(self, image: str) -> Download:
        return Download(image=image, **self._values())


def is_receipt(item: bytes) -> bool:
    """Tell a receipt, which is a JSON object, from a photo, which starts with a JSON array."""
    return item.startswith(b"{")
