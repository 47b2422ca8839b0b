"""What DownloadImages hands to the later stages."""

import json
from dataclasses import dataclass
from typing import Annotated

from warehouse.parquet import Table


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


DOWNLOADS = Table("downloads", Download)
