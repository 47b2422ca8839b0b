"""A stored photo, and the receipt of an attempt to get one."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from warehouse.hashing import digest
from warehouse.tables.records import Download

if TYPE_CHECKING:
    import numpy as np

    from warehouse.items.store import ItemStore

OK = "ok"
MACHINE_WRITER = "Machine draft (JoGANIC)"  # marks our own sidecars; IPTC's older format allows this field 32 bytes


class People(NamedTuple):
    """Those who are tagged in a photo."""

    names: tuple[str, ...]
    left_to_right: bool = False

    def pack(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False)

    @classmethod
    def unpack(cls, text: str | None) -> "People | None":
        return cls(tuple((values := json.loads(text))["names"]), values["left_to_right"]) if text else None


@dataclass(frozen=True, kw_only=True, slots=True)
class Photo:
    """An upright RGB JPEG whose shorter side is at most `--photo-side`, and what the original said of itself."""

    jpeg: bytes
    taken: str | None = None
    place: str | None = None
    people: str | None = None  # packed `People`

    def pack(self) -> bytes:
        return json.dumps([self.taken, self.place, self.people]).encode() + b"\n" + self.jpeg

    @classmethod
    def unpack(cls, item: bytes) -> "Photo":
        header, _, jpeg = item.partition(b"\n")
        return cls(jpeg=jpeg, **dict(zip(("taken", "place", "people"), json.loads(header), strict=False)))


@dataclass(frozen=True, kw_only=True, slots=True)
class Receipt:
    """How the last attempt at a photo ended. Kept beside the photos, it spares reading them and repeating failures."""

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

    def _values(self) -> dict[str, str | None]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def pack(self) -> bytes:
        return json.dumps(self._values()).encode()

    @classmethod
    def unpack(cls, item: bytes) -> "Receipt":
        return cls(**json.loads(item))

    def row(self, image: str) -> Download:
        return Download(image=image, **self._values())  # type: ignore[arg-type]


def wanted_receipts(store: "ItemStore[bytes]", photos: "np.ndarray") -> Iterator[str]:
    """Keys of the receipts of these `photos` and of failures, which spare asking again."""
    wanted = {key.decode() for key in photos}
    for key in store.keys():  # noqa: SIM118
        if key not in wanted and (item := store[key]).startswith(b"{"):
            download_key = Receipt.unpack(item).download_key
            if download_key is None or download_key in wanted:
                yield key
