"""The people whom a photographer has named in a photo's XMP."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pipeline.photos.xmp import values_at
from pipeline.reading.clean import one_line
from warehouse.items.photos import People

MAX_PEOPLE, _NAME_CHARACTERS = 50, 100
_SUFFIXES = {"jr", "sr", "ii", "iii", "iv", "phd", "md"}
# For each EXIF orientation: which of a stored point's coordinates runs from left to right, and which way.
_ACROSS = {1: (0, 1), 2: (0, -1), 3: (0, -1), 4: (0, 1), 5: (1, 1), 6: (1, -1), 7: (1, -1), 8: (1, 1)}


def _names(value: Any, *path: str) -> Iterator[str]:
    """One entry may list several, and "Lund, Ada" is Ada Lund."""
    for entry in (each for each in values_at(value, *path) if isinstance(each, str)):
        for part in entry.split(";"):
            names = [name for each in part.split(",") if (name := one_line(each[:_NAME_CHARACTERS]))]
            if len(names) == 2 and names[1].lower().replace(".", "") in _SUFFIXES:
                yield " ".join(names)
            elif len(names) == 2 and " " not in names[0]:
                yield " ".join(reversed(names))
            else:
                yield from names


def _shown(holder: Any) -> list[str]:
    return [*_names(holder, "ext:PersonInImage"), *_names(holder, "ext:PersonInImageWDetails", "ext:PersonName")]


def _regions(xmp: dict[str, Any]) -> Iterator[tuple[list[str], list[Any]]]:
    """The names of each face region, with its x and y: the Metadata Working Group's, Microsoft's and IPTC's."""
    for region in values_at(xmp, "mwg:Regions", "mwg:RegionList"):
        if values_at(region, "mwg:Type") in ([], ["Face"]):
            yield [*_names(region, "mwg:Name")], [x for a in "xy" for x in values_at(region, "mwg:Area", f"area:{a}")]
    for region in values_at(xmp, "mp:RegionInfo", "mp:Regions"):
        corner = ",".join(map(str, values_at(region, "mp:Rectangle"))).split(",")
        yield [*_names(region, "mp:PersonDisplayName")], corner
    for region in values_at(xmp, "ext:ImageRegion"):
        yield _shown(region), [x for a in "XY" for x in values_at(region, "ext:RegionBoundary", f"ext:rb{a}")]


def tagged_people(xmp: dict[str, Any], orientation: int) -> People | None:
    """From left to right, if everyone has a region. Regions are given for the photo as stored, not as shown."""
    (axis, sign), names, places = _ACROSS.get(orientation, _ACROSS[1]), _shown(xmp), dict[str, float]()
    for found, point in _regions(xmp):
        names += found
        with suppress(ValueError, IndexError, TypeError):
            places.setdefault(found[0].casefold(), sign * float(point[axis]))
    distinct = dict(list({name.casefold(): name for name in names}.items())[:MAX_PEOPLE])
    ordered = len(distinct) > 1 and len({places[key] for key in distinct if key in places}) == len(distinct)
    keys = sorted(distinct, key=places.__getitem__) if ordered else distinct
    return People(tuple(distinct[key] for key in keys), ordered) if distinct else None
