"""What DownloadImages hands to the later stages."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from warehouse.hashing import digest
from warehouse.parquet import Table
from warehouse.records import RECORDS

if TYPE_CHECKING:
    import numpy as np

    from warehouse.items import ItemStore

OK = "ok"


@dataclass(frozen=True, kw_only=True, slots=True)
class Download:
    """What became of each distinct path or URL of the current build."""

    image: Annotated[str, "The path or URL, as in `samples`"]
    status: Annotated[str, "`ok`, or the reason given in `rejects`"]
    detail: Annotated[str | None, "The HTTP status, path or error behind a failure"] = None
    download_key: Annotated[str | None, "Key of the stored photo"] = None
    photo_key: Annotated[str | None, "Digest of the stored JPEG, which keys its features"] = None
    taken: Annotated[str | None, "When the photo's EXIF or IPTC says it was taken, as YYYY-MM-DD"] = None
    place: Annotated[str | None, "Where its IPTC or XMP says it was taken"] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Photo:
    """An upright RGB JPEG whose shorter side is at most 256 pixels, and what the original said of itself."""

    jpeg: bytes
    taken: str | None = None
    place: str | None = None

    def pack(self) -> bytes:
        return json.dumps([self.taken, self.place]).encode() + b"\n" + self.jpeg

    @classmethod
    def unpack(cls, item: bytes) -> "Photo":
        header, _, jpeg = item.partition(b"\n")
        taken, place = json.loads(header)
        return cls(jpeg=jpeg, taken=taken, place=place)


@dataclass(frozen=True, kw_only=True, slots=True)
class Receipt:
    """How the last attempt at a photo ended. Kept beside the photos, it spares reading them and repeating failures."""

    status: str
    detail: str | None = None
    download_key: str | None = None
    photo_key: str | None = None
    taken: str | None = None
    place: str | None = None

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


DOWNLOADS = Table("downloads", Download)


def wanted_receipts(store: "ItemStore[bytes]", photos: "np.ndarray") -> Iterator[str]:
    """Keys of the receipts of these `photos` and of failures, which spare asking again."""
    wanted = {key.decode() for key in photos}
    for key in store.keys():  # noqa: SIM118
        if key not in wanted and (item := store[key]).startswith(b"{"):
            download_key = Receipt.unpack(item).download_key
            if download_key is None or download_key in wanted:
                yield key


def record_images(folder: Path) -> Iterator[str | None]:
    """Each record's `image`, without the cost of its other columns."""
    import pyarrow.parquet as pq

    for path in RECORDS.parts(folder):
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                yield from file.read_row_group(group, ["image"], use_threads=False).column(0).to_pylist()
