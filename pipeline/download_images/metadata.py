"""A photo's orientation, date and place, from EXIF, IPTC and XMP. Unreadable metadata is ignored."""

import datetime
import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple
from xml.etree import ElementTree

from PIL import ExifTags, IptcImagePlugin
from PIL.Image import Image, Transpose
from PIL.ImageFile import ImageFile

_TRANSPOSES = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_PLACE = ("sublocation", "city", "state", "country")
_IPTC = {"date": (2, 55), "sublocation": (2, 92), "city": (2, 90), "state": (2, 95), "country": (2, 101)}
_XMP = {
    "{http://ns.adobe.com/photoshop/1.0/}DateCreated": "date",
    "{http://ns.adobe.com/exif/1.0/}DateTimeOriginal": "camera_date",
    "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}Location": "sublocation",
    "{http://ns.adobe.com/photoshop/1.0/}City": "city",
    "{http://ns.adobe.com/photoshop/1.0/}State": "state",
    "{http://ns.adobe.com/photoshop/1.0/}Country": "country",
}
_DATE = re.compile(r"(\d{4})[-:]?(\d\d)[-:]?(\d\d)")
_FIELD_CHARACTERS = 100
_UNREADABLE = (OSError, ValueError, SyntaxError, TypeError, LookupError, AttributeError, struct.error)


class Metadata(NamedTuple):
    transpose: Transpose | None  # the flip or rotation that makes the photo upright
    taken: str | None
    place: str | None


def read_metadata(image: ImageFile) -> Metadata:
    """Call this once the image is loaded. A date that an editor wrote (XMP, then IPTC) wins over the camera's."""
    xmp, iptc, exif = (_read_or_empty(reader, image) for reader in (_xmp, _iptc, _exif))
    dates = (_date(value) for value in (xmp.get("date"), iptc.get("date"), exif.get("date"), xmp.get("camera_date")))
    transpose = _read_or_empty(_orientation, image).get("transpose")
    return Metadata(transpose, taken=next(filter(None, dates), None), place=_place(xmp) or _place(iptc))


def _read_or_empty(reader: Callable[[ImageFile], dict[str, Any]], image: ImageFile) -> dict[str, Any]:
    try:
        return reader(image)
    except _UNREADABLE:
        return {}


def _orientation(image: Image) -> dict[str, Any]:
    return {"transpose": _TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))}


def _exif(image: Image) -> dict[str, Any]:
    return {"date": image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)}


def _iptc(image: ImageFile) -> dict[str, Any]:
    found = IptcImagePlugin.getiptcinfo(image) or {}
    return {name: found.get(tag) for name, tag in _IPTC.items()}


def _xmp(image: Image) -> dict[str, Any]:
    packet = _decoded(image.info.get("xmp")).strip("\0 \r\n")
    if not packet or "<!DOCTYPE" in packet:  # valid XMP has no DOCTYPE, and its entities could expand without limit
        return {}
    return {
        _XMP[name]: value
        for element in ElementTree.fromstring(packet).iter()
        for name, value in (*element.attrib.items(), (element.tag, element.text))
        if name in _XMP
    }


def _decoded(value: object) -> str:
    if isinstance(value, list):
        value = value[0]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.decode("cp1252", "replace")
    return value if isinstance(value, str) else ""


def _date(value: object) -> str | None:
    match = _DATE.match(_decoded(value).strip())
    try:
        return datetime.date(*map(int, match.groups())).isoformat() if match else None
    except ValueError:  # a camera whose clock was never set writes zeros
        return None


def _place(fields: dict[str, Any]) -> str | None:
    parts = (" ".join(_decoded(fields.get(name)).replace("\0", " ").split())[:_FIELD_CHARACTERS] for name in _PLACE)
    return ", ".join(dict.fromkeys(filter(None, parts))) or None
