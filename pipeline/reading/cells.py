"""Cells that hold more than they show: a link, or several photos."""

import re
from collections.abc import Mapping
from typing import Any

_SUFFIX = r"\.(?:jpe?g|png|webp|gif|tiff?|hei[cf]|avif)"
_PHOTO = re.compile(rf"^https?://|{_SUFFIX}$", re.IGNORECASE)
_BETWEEN_PHOTOS = re.compile(rf"[|\n]|[;,]? (?=https?://)|({_SUFFIX})[;,]", re.IGNORECASE)
_MAX_CHARACTERS = 200_000
NO_VALUE = "#FORMULA"  # stands for the address of a formula that was never worked out


class Linked(str):
    """A cell's label, with the address that it links to. A label that is itself an address counts as that."""

    address: str

    def __new__(cls, label: str, target: str) -> "Linked":
        cell = super().__new__(cls, label or target)
        cell.address = label if _PHOTO.search(label) else target
        return cell


def _split(cell: object, count: int) -> list[Any] | None:
    """A value for each of `count` photos, if the cell has that many."""
    ways = [cell] if isinstance(cell, list) else [str(cell).split(mark) for mark in "|\n"] if cell else []
    return next((parts for parts in ways if len(parts) == count), None)


def several_photos(cells: Mapping[str, Any]) -> tuple[list[dict[str, Any]], tuple[tuple[str, str], ...]] | None:
    """The fields of each photo in a row that lists several, and a notice if its captions do not match them."""
    images = cells.get("image")
    if isinstance(images, str) and len(images) < _MAX_CHARACTERS and not isinstance(images, Linked):
        images = [part.strip() for part in _BETWEEN_PHOTOS.sub("\\1\n", images).split("\n") if part.strip()]
        images = images if all(map(_PHOTO.search, images)) else None
    if not isinstance(images, list) or len(images) < 2 or not all(isinstance(image, str) for image in images):
        return None
    fields = {name: _split(cells.get(name), len(images)) for name in ("image", "caption", "credit", "position")}
    fields["image"] = images
    photos = [{name: parts[at] for name, parts in fields.items() if parts} for at in range(len(images))]
    if fields["caption"] or not cells.get("caption"):
        return photos, ()
    if not isinstance(cells["caption"], str) or "|" in cells["caption"]:
        photos[0]["caption"] = None
    return photos, (("captions do not match the photos", f"{len(images)} photos; a single caption goes to the first"),)
