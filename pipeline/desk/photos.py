"""The photos that an editor hands over, with what they and their sidecars say."""

import io
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from PIL import Image

from pipeline.photos.metadata import Metadata
from pipeline.photos.prepare import MAX_BYTES, jpeg_and_metadata
from pipeline.photos.xmp import properties
from pipeline.reading.files import PHOTO_SUFFIXES, decode_text
from pipeline.reading.story import read_file
from warehouse.errors import ItemFailure, JoganicError

log = logging.getLogger(__name__)
MAX_PHOTOS = 500
_SIDECAR_BYTES = 8 * 2**20
_PREVIEW_SIDE = 640


class DeskPhoto(NamedTuple):
    jpeg: bytes  # as a build would store it
    preview: bytes
    said: Metadata
    checks: list[str]


def photo_paths(given: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Each once, in the order given. A folder stands for the photos at its top, by name."""
    paths: list[Path] = []
    for path in (Path(os.path.abspath(Path(each).expanduser())) for each in given):  # noqa: PTH100  # a link keeps its name
        if path.is_dir():
            inside = sorted(each for each in path.iterdir() if each.name[0] != "." and each.suffix.lower() != ".xmp")
            paths += [each for each in inside if each.suffix.lower() in PHOTO_SUFFIXES]
            if others := [each.name for each in inside if each.suffix.lower() not in PHOTO_SUFFIXES]:
                log.warning("Not taken for photos in %s: %s", path, ", ".join(others[:10] + ["…"] * (len(others) > 10)))
        elif path.suffix.lower() != ".xmp":  # a shell's * brings the sidecars along
            paths.append(path)
    if not (paths := list(dict.fromkeys(paths))):
        raise JoganicError("No photo was found. Give photos, or the folder that they are in.")
    if len(paths) > MAX_PHOTOS:
        raise JoganicError(f"One story takes at most {MAX_PHOTOS} photos, not {len(paths):,}. Give a selection.")
    return paths


def _sidecar(photo: Path) -> tuple[dict[str, Any] | None, list[str]]:
    """Its properties, and a check if it cannot be read."""
    names = (f"{name}{suffix}" for name in (photo.name, photo.stem) for suffix in (".xmp", ".XMP"))
    if not (path := next(filter(Path.is_file, map(photo.with_name, names)), None)):
        return None, []
    try:
        return properties(decode_text(read_file(path, _SIDECAR_BYTES), path)), []
    except (JoganicError, ParseError, ValueError, RecursionError):
        return None, [f"The sidecar {path.name} cannot be read"]


def read_photo(path: Path, side: int) -> DeskPhoto | str:
    """The photo, or why it cannot be used."""
    if not path.is_file():
        return "The photo cannot be used: there is no such file."
    sidecar, checks = _sidecar(path)
    try:
        content = read_file(path, MAX_BYTES)
        jpeg, said = jpeg_and_metadata(content, side, sidecar)
        preview = Image.open(io.BytesIO(jpeg_and_metadata(content, _PREVIEW_SIDE)[0]))
    except (JoganicError, ItemFailure) as error:
        return str(error)
    preview.thumbnail((2 * _PREVIEW_SIDE, 2 * _PREVIEW_SIDE))
    preview.save(small := io.BytesIO(), "JPEG", quality=75)
    return DeskPhoto(jpeg, small.getvalue(), said, checks)
