"""An XMP packet's properties, as dictionaries, lists and texts. RDF can write each of them in several ways."""

from typing import Any
from xml.etree import ElementTree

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
