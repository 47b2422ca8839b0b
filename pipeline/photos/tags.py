"""Reads a photo's EXIF, IPTC IIM and XMP into one dictionary, under XMP's names, such as `dc:description`.

This is done in-process and not by ExifTool, so that a build, which reads many photos and may run without ExifTool,
always agrees with the desk. Between IIM and XMP, the Metadata Working Group's rule decides. EXIF's texts come last,
since they are often what the camera wrote.
"""

import hashlib
import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import chardet
from lxml import etree
from PIL.ExifTags import IFD, Base
from PIL.ImageFile import ImageFile

Properties = dict[str, Any]  # A value is a text, a list of values, or a structure, which is Properties again.

# The prefixes are ExifTool's names for these namespaces.
NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "iptcCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "iptcExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "getty": "http://xmp.gettyimages.com/gift/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
}
# The number of each field of IIM's second record, with its XMP property and ExifTool's name for it.
IIM_FIELDS = {
    5: ("dc:title", "ObjectName"),
    25: ("dc:subject", "Keywords"),
    40: ("photoshop:Instructions", "SpecialInstructions"),
    55: ("photoshop:DateCreated", "DateCreated"),
    80: ("dc:creator", "By-line"),
    85: ("photoshop:AuthorsPosition", "By-lineTitle"),
    90: ("photoshop:City", "City"),
    92: ("iptcCore:Location", "Sub-location"),
    95: ("photoshop:State", "Province-State"),
    100: ("iptcCore:CountryCode", "Country-PrimaryLocationCode"),
    101: ("photoshop:Country", "Country-PrimaryLocationName"),
    103: ("photoshop:TransmissionReference", "OriginalTransmissionReference"),
    105: ("photoshop:Headline", "Headline"),
    110: ("photoshop:Credit", "Credit"),
    115: ("photoshop:Source", "Source"),
    116: ("dc:rights", "CopyrightNotice"),
    120: ("dc:description", "Caption-Abstract"),
}
_EXIF_FIELDS = {
    Base.ImageDescription: "tiff:ImageDescription",
    Base.Artist: "tiff:Artist",
    Base.Copyright: "tiff:Copyright",
    Base.DateTimeOriginal: "exif:DateTimeOriginal",
}
_PREFIXES = {address: prefix for prefix, address in NAMESPACES.items()}
_RDF_ADDRESS = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_RDF = f"{{{_RDF_ADDRESS}}}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_EXTENDED_HEADER_BYTES = len(_EXTENDED_XMP) + 40  # An id, the whole length and this segment's offset follow.
_IIM_RESOURCE = 0x0404
_IIM_DIGEST_RESOURCE = 0x0425
_IIM_START = re.compile(rb"\x1c[\x01\x02]")  # the marker and record number of a field, as in b"\x1c\x02\x78"
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # control characters, such as a bell
_UNREADABLE = (OSError, ValueError, SyntaxError, TypeError, LookupError, AttributeError, RecursionError, struct.error)


class Tags(NamedTuple):
    properties: Properties
    size: tuple[int, int]  # of the pixels as they are stored
    orientation: int  # as in EXIF: how to turn the stored pixels upright
    decoder_orientation: int  # the turn that the decoder makes by itself, as it does for HEIC and TIFF
    damage: tuple[str, ...] = ()  # a sentence for each block or sidecar that could not be read
    borrowed: tuple[str, ...] = ()  # a sentence for each sidecar of another file that filled a gap


def read_tags(image: ImageFile, content: bytes) -> Tags:
    """Return the tags of an image that is open but not yet loaded, since loading a TIFF drops its orientation."""
    if image.format == "PNG":  # Its text chunks may follow the pixels.
        image.load()
    is_damaged = False
    exif: Properties = {}
    xmp: Properties = {}
    orientation = 1
    try:
        orientation = image.info.get("original_orientation") or image.getexif().get(Base.Orientation, 1)
        exif = _exif_properties(image)
    except _UNREADABLE:
        is_damaged = True
    try:
        for packet in _xmp_packets(image, content):
            properties, is_whole = parse_xmp(packet[packet.find(b"<") : packet.rfind(b">") + 1])
            xmp = properties | xmp
            is_damaged |= not is_whole
        properties = exif | _reconciled(xmp, *_iim_block(image))
    except _UNREADABLE:
        is_damaged = True
        properties = exif | xmp

    if orientation not in range(1, 9):
        orientation = 1
    decoder_orientation = orientation if image.format in ("HEIF", "TIFF") else 1
    width, height = image.size
    size = (height, width) if decoder_orientation >= 5 else (width, height)  # From 5 on, the sides are swapped.
    damage = ("The photo's metadata is damaged, and some of it may be missing",) if is_damaged else ()
    return Tags(properties, size, int(orientation), int(decoder_orientation), damage)


def _encoding_of(text: bytes) -> str:
    """Return the encoding of IIM or EXIF text, which seldom declares one. Old Mac programs wrote Mac Roman."""
    printable = text.translate(None, bytes(range(32)))
    return chardet.detect(printable, include_encodings=("utf-8", "cp1252", "mac-roman"))["encoding"] or "utf-8"


def _exif_properties(image: ImageFile) -> Properties:
    exif = image.getexif()
    values = {**exif, **exif.get_ifd(IFD.Exif)}
    properties = {}
    for number, name in _EXIF_FIELDS.items():
        value = values.get(number)
        if isinstance(value, str):  # Pillow has decoded it as Latin-1, which it seldom is.
            text = value.encode("latin-1", "replace").strip(b"\0 ")
            properties[name] = value.strip("\0 ") if text.isascii() else text.decode(_encoding_of(text), "replace")
    return {name: text for name, text in properties.items() if text}


def _png_profile(image: ImageFile, kind: str) -> bytes:
    """Return a block that ImageMagick or ExifTool has put in a PNG: three lines of header, then hexadecimal."""
    lines = image.info.get(f"Raw profile type {kind}", "").split("\n")
    return bytes.fromhex("".join(lines[3:]))


def _iim_block(image: Any) -> tuple[bytes, bytes | None]:
    """Return the image's IIM, and the digest that it had when a program last brought it in step with the XMP."""
    if image.format == "PNG":
        return _png_profile(image, "iptc"), None
    if image.format == "TIFF":
        # Photoshop declares this tag as integers, so Pillow's decoded value is of no use.
        block = image.tag_v2._tagdata.get(Base.IPTCNAA, b"")
        return block, image.get_photoshop_blocks().get(_IIM_DIGEST_RESOURCE, {}).get("data")
    resources = image.info.get("photoshop", {})
    return resources.get(_IIM_RESOURCE, b""), resources.get(_IIM_DIGEST_RESOURCE)


def _iim_properties(block: bytes) -> Properties:
    """Parse IIM, in which a field is 0x1C, a record's number, its own number, two bytes of length, and its content."""
    fields = []
    first = _IIM_START.search(block)
    start = first.start() if first else len(block)
    while start + 5 <= len(block) and block[start] == 0x1C:
        record, number, length = struct.unpack_from(">BBH", block, start + 1)
        content = block[start + 5 : start + 5 + length].strip(b"\0 ")
        if record == 2 and number in IIM_FIELDS and content:
            fields.append((IIM_FIELDS[number][0], content))
        start += 5 + length
    if not fields:
        return {}
    encoding = _encoding_of(b" ".join(content for _, content in fields))
    properties: Properties = {}
    for name, content in fields:
        properties.setdefault(name, []).append(content.decode(encoding, "replace"))
    return properties


def _reconciled(xmp: Properties, iim_block: bytes, digest: bytes | None) -> Properties:
    """Merge IIM and XMP. XMP wins, unless a stale digest shows that a program has since changed the IIM alone."""
    iim = _iim_properties(iim_block)
    if not digest or digest == hashlib.md5(iim_block, usedforsecurity=False).digest():
        return iim | xmp
    for name, texts in list(iim.items()):
        in_xmp = [str(value) for value in values_at(xmp, name)]
        if len(in_xmp) == len(texts) and all(map(_is_lossy_copy, texts, in_xmp)):
            del iim[name]
    return xmp | iim


def _is_lossy_copy(in_iim: str, in_xmp: str) -> bool:
    """Return whether IIM's text is the XMP's, but for what IIM's lengths and character sets have lost."""
    iim_letters = re.sub(r"[^A-Za-z0-9]", "", in_iim)  # "Zrich" of "Zürich"
    xmp_letters = re.sub(r"[^A-Za-z0-9]", "", in_xmp)
    may_be_cut = len(in_iim.encode()) >= 30 or in_iim.isdigit()  # The shortest limit is 32 bytes. A date has no time.
    return xmp_letters.startswith(iim_letters) if may_be_cut else xmp_letters == iim_letters


def _xmp_packets(image: ImageFile, content: bytes) -> Iterator[bytes]:
    """Yield the image's XMP packets, each of which may have a header before it and padding after it."""
    if image.format in ("JPEG", "MPO"):  # Pillow keeps only the last packet, and only under the standard header.
        segments = [segment for name, segment in getattr(image, "applist", []) if name == "APP1"]
        extensions = []
        for segment in segments:
            if segment.startswith(_EXTENDED_XMP):
                extensions.append(segment)
            elif not segment.startswith(b"Exif") and _RDF_ADDRESS.encode() in segment:
                yield segment
        packet = b"".join(segment[_EXTENDED_HEADER_BYTES:] for segment in sorted(extensions))  # in order of offset
    elif image.format == "GIF":  # Its packet is stored whole, and ends where a run of padding begins.
        packet = content.partition(b"XMP DataXMP")[2].partition(b"\x01\xff\xfe")[0]
    else:
        packet = image.info.get("xmp") or _png_profile(image, "xmp")
    if packet:
        yield packet


def parse_xmp(packet: bytes) -> tuple[Properties, bool]:
    """Return as many of a packet's properties as can be read, and whether that is all of them."""
    parser = etree.XMLParser(recover=True, resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(packet.lstrip(), parser)
    except etree.XMLSyntaxError:
        root = None
    if root is None:
        return {}, False
    return _fields(root), not parser.error_log.filter_from_errors()


def _fields(element: Any) -> Properties:
    """Return the properties in an element, which RDF may write as attributes or as children. Skip empty ones."""
    fields: Properties = {}
    for tag, node in [*element.attrib.items(), *((child.tag, child) for child in element.iterchildren("*"))]:
        namespace, _, name = tag[1:].partition("}")
        if namespace in _PREFIXES:
            value = node.strip() if isinstance(node, str) else _value(node)
            if value:
                fields[f"{_PREFIXES[namespace]}:{name}"] = value
        elif tag.startswith(_RDF) and not isinstance(node, str):
            fields |= _fields(node)
    return fields


def _value(element: Any) -> Any:
    for child in element:
        if child.tag in (f"{_RDF}Bag", f"{_RDF}Seq"):
            return [value for value in map(_value, child.iterchildren("*")) if value]
        if child.tag == f"{_RDF}Alt":  # It has one text in several languages.
            default_first = sorted(child.iterchildren("*"), key=lambda item: item.get(_LANGUAGE) != "x-default")
            return next(filter(None, map(_value, default_first)), "")
    return _fields(element) or (element.text or "").strip()


def values_at(value: Any, *names: str) -> list[Any]:
    """Return everything under a path of property names, in order. A list on the way counts as each of its items."""
    if isinstance(value, list):
        return [leaf for item in value for leaf in values_at(item, *names)]
    if not names:
        return [value]
    if isinstance(value, dict) and names[0] in value:
        return values_at(value[names[0]], *names[1:])
    return []


def xmp_packet(properties: Mapping[str, str | list[str] | None]) -> bytes:
    """Return an XMP packet with the given texts and lists of texts."""
    elements = []
    for name, value in properties.items():
        if not value:
            continue
        if isinstance(value, list):
            items = "".join(f"<rdf:li>{escape(item)}</rdf:li>" for item in value)
            content = f"<rdf:Bag>{items}</rdf:Bag>"
        elif name == "dc:description":
            content = f'<rdf:Alt><rdf:li xml:lang="x-default">{escape(value)}</rdf:li></rdf:Alt>'
        else:
            content = escape(value)
        prefix = name.partition(":")[0]
        elements.append(f'<{name} xmlns:{prefix}="{NAMESPACES[prefix]}">{content}</{name}>\n')
    text = (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n'
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF_ADDRESS}"><rdf:Description rdf:about="">\n'
        f'{"".join(elements)}</rdf:Description></rdf:RDF></x:xmpmeta>\n<?xpacket end="w"?>\n'
    )
    return NOT_XML.sub("", text).encode()
