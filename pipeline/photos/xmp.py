"""Reads an XMP packet into dictionaries, lists and texts, and finds the people who are tagged in it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from pipeline.reading.clean import one_line
from warehouse.items.photos import People

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_PREFIXES = {
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://ns.adobe.com/photoshop/1.0/": "photoshop",
    "http://ns.adobe.com/exif/1.0/": "exif",
    "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/": "core",
    "http://iptc.org/std/Iptc4xmpExt/2008-02-29/": "ext",
    "http://www.metadataworkinggroup.com/schemas/regions/": "mwg",
    "http://ns.adobe.com/xmp/sType/Area#": "area",
    "http://ns.microsoft.com/photo/1.2/": "mp",
    "http://ns.microsoft.com/photo/1.2/t/RegionInfo#": "mp",
    "http://ns.microsoft.com/photo/1.2/t/Region#": "mp",
}
MAX_PEOPLE, _NAME_CHARACTERS = 50, 100
_SUFFIXES = {"jr", "sr", "ii", "iii", "iv", "phd", "md"}
# For each EXIF orientation: which of a stored point's coordinates runs from left to right, and which way.
_ACROSS = {1: (0, 1), 2: (0, -1), 3: (0, -1), 4: (0, 1), 5: (1, 1), 6: (1, -1), 7: (1, -1), 8: (1, 1)}


def _value(element: ElementTree.Element) -> Any:
    for child in element:
        if child.tag in (f"{_RDF}Bag", f"{_RDF}Seq"):
            return [_value(item) for item in child]
        if child.tag == f"{_RDF}Alt":
            return next((_value(item) for item in sorted(child, key=lambda x: x.get(_LANGUAGE) != "x-default")), "")
    return _fields(element) or element.text or ""


def _fields(element: ElementTree.Element) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    parts: list[tuple[str, str | ElementTree.Element]] = [*element.attrib.items(), *((x.tag, x) for x in element)]
    for tag, content in parts:
        namespace, _, name = tag[1:].partition("}")
        if prefix := _PREFIXES.get(namespace):
            fields[f"{prefix}:{name}"] = content if isinstance(content, str) else _value(content)
        elif tag.startswith(_RDF) and not isinstance(content, str):
            fields |= _fields(content)
    return fields


def properties(packet: str) -> dict[str, Any]:
    """By names such as `dc:creator`. Those of other namespaces are left out."""
    if "<!DOCTYPE" in packet:  # valid XMP has none, and its entities could expand without limit
        raise ValueError("it has a DOCTYPE")
    return _fields(ElementTree.fromstring(packet)) if (packet := packet.strip("\0 \r\n\ufeff")) else {}


def values_at(value: Any, *names: str) -> list[Any]:
    """All that stands under a path of names, in order. A list on the way counts as each of its items."""
    if isinstance(value, list):
        return [found for item in value for found in values_at(item, *names)]
    if not names:
        return [value]
    return values_at(value[names[0]], *names[1:]) if isinstance(value, dict) and names[0] in value else []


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
