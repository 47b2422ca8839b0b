"""What a photo says of itself, in EXIF, IPTC's IIM and XMP. Unreadable metadata is ignored."""

import datetime
import re
import struct
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import chardet
from PIL import ExifTags, IptcImagePlugin
from PIL.Image import Image, Transpose
from PIL.ImageFile import ImageFile

from pipeline.photos.xmp import properties, tagged_people, values_at
from pipeline.reading.clean import one_line
from warehouse.items.photos import MACHINE_WRITER, People

_TRANSPOSES = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_DATE = re.compile(r"(\d{4})(?:[-:]?(\d\d))?(?:[-:]?(\d\d))?")
_FIELD_CHARACTERS, _NOTE_CHARACTERS = 100, 2000
_UNREADABLE = (OSError, ValueError, SyntaxError, TypeError, LookupError, AttributeError, RecursionError, struct.error)


class Metadata(NamedTuple):
    transpose: Transpose | None  # the flip or rotation that makes the photo upright
    taken: str | None
    place: str | None
    people: People | None
    # Only the desk reads these. An archive's description is often the published caption, so no build may see it.
    description: str | None
    event: str | None
    creator: str | None
    credit: str | None


def read_metadata(image: ImageFile, sidecar: dict[str, Any] | None = None) -> Metadata:
    """Call this once the image is loaded. A sidecar's properties win over XMP's, those over IIM, and that over EXIF."""
    xmp, iim, exif = (_read_or_empty(reader, image) for reader in (_xmp, _iim, _exif))
    xmp |= sidecar if sidecar and sidecar.get("photoshop:CaptionWriter") != MACHINE_WRITER else {}

    def first(*values: Any, limit: int = _FIELD_CHARACTERS) -> str | None:
        return next(filter(None, (_text(each, limit) for each in values)), None)

    places = [
        *map(_location, values_at(xmp, "ext:LocationShown")),
        _place(xmp.get(name) for name in ("core:Location", "photoshop:City", "photoshop:State", "photoshop:Country")),
        _place(iim.get(number) for number in (92, 90, 95, 101)),
        *map(_location, values_at(xmp, "ext:LocationCreated")),
    ]
    written = [xmp.get("photoshop:DateCreated"), iim.get(55)]
    orientation = found if isinstance(found := exif.get(ExifTags.Base.Orientation), int) else 1
    return Metadata(
        _TRANSPOSES.get(orientation),
        _taken(written, [exif.get(ExifTags.Base.DateTimeOriginal), xmp.get("exif:DateTimeOriginal")]),
        first(*places, limit=_NOTE_CHARACTERS),
        tagged_people(xmp, orientation),
        first(
            xmp.get("dc:description"), iim.get(120), exif.get(ExifTags.Base.ImageDescription), limit=_NOTE_CHARACTERS
        ),
        first(xmp.get("ext:Event")),
        first(xmp.get("dc:creator"), iim.get(80), exif.get(ExifTags.Base.Artist)),
        first(xmp.get("photoshop:Credit"), iim.get(110)),
    )


def _read_or_empty(reader: Callable[[ImageFile], dict[Any, Any]], image: ImageFile) -> dict[Any, Any]:
    try:
        return reader(image)
    except _UNREADABLE:
        return {}


def _exif(image: Image) -> dict[int, Any]:
    exif = image.getexif()
    found = {**exif, **_read_or_empty(lambda _: exif.get_ifd(ExifTags.IFD.Exif), image)}  # type: ignore[arg-type]
    # Pillow reads EXIF's texts as Latin-1, and most programs write them in UTF-8.
    return {
        tag: value.encode("latin-1", "replace") if isinstance(value, str) else value for tag, value in found.items()
    }


def _iim(image: ImageFile) -> dict[int, Any]:
    return {
        number: value for (record, number), value in (IptcImagePlugin.getiptcinfo(image) or {}).items() if record == 2
    }


def _xmp(image: Image) -> dict[str, Any]:
    return properties(_decoded(image.info.get("xmp")))


def encoding_of_tags(text: bytes) -> str:
    """Return the encoding of IIM or EXIF text, which seldom declares one. Old Mac programs wrote Mac Roman."""
    candidates = ("utf-8", "cp1252", "mac-roman")
    return chardet.detect(text, include_encodings=candidates, compat_names=False)["encoding"] or "utf-8"


def _decoded(value: object) -> str:
    if isinstance(value, list | tuple):
        value = next(iter(value), "")
    if isinstance(value, bytes):
        text = value.strip(b"\0")
        return text.decode(encoding_of_tags(text), "replace")
    return value if isinstance(value, str) else ""


def _text(value: object, limit: int = _FIELD_CHARACTERS) -> str | None:
    """A placeholder such as a dash is no text."""
    text = (one_line(_decoded(value).replace("\0", " ")) or "")[:limit]
    return text if any(map(str.isalnum, text)) and text.lower() not in ("n/a", "none", "unknown") else None


def _taken(written: list[object], by_camera: list[object]) -> str | None:
    """An editor's date wins, since the camera may have been a scanner.

    So if that has only a year or month, there is no date. Nor is there if it is over a year after the camera's: either
    it is the day on which a file photo was sent out again, or the camera's clock was never set.
    """

    def day(values: list[object]) -> tuple[bool, datetime.date | None]:
        for match in filter(None, (_DATE.match(_decoded(value).strip()) for value in values)):
            if int(match[1]):  # a camera whose clock was never set writes zeros
                try:
                    return True, datetime.date(*map(int, match.groups("0")))
                except ValueError:
                    return True, None
        return False, None

    (is_written, found), (_, shot) = day(written), day(by_camera)
    found = found if is_written else shot
    return None if found is None or (shot and (found - shot).days > 365) else found.isoformat()


def _location(fields: Any) -> str | None:
    names = ("Sublocation", "City", "ProvinceState", "CountryName")
    return _place(values_at(fields, f"ext:{name}") for name in names) or _text(values_at(fields, "ext:LocationName"))


def _place(values: Iterable[object]) -> str | None:
    """Wire services write places in capitals. A short word such as USA is left in them."""
    texts = filter(None, map(_text, values))
    parts = (text.title().replace("'S", "'s") if text.isupper() and len(text) > 3 else text for text in texts)
    return ", ".join(dict.fromkeys(parts)) or None
