"""Makes a copy of a photo that is fit to publish, with its caption in XMP, EXIF and IIM, which is IPTC's older format.

ExifTool removes all of the copy's metadata, and then writes afresh what a reader may see. So a private note, an old
caption or a damaged block cannot survive in some field that we do not know of. The pixels are not touched.
"""

import json
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.photos.metadata import metadata_of
from pipeline.photos.originals import Original, is_raw, run_exiftool
from pipeline.photos.prepare import tags_of
from pipeline.photos.tags import IIM_FIELDS, NOT_XML, parse_xmp, values_at
from pipeline.subjects.names import name_words
from warehouse.errors import JoganicError

Fields = dict[str, Any]  # by ExifTool's names, such as `XMP-dc:Creator`

_IIM_CAPTION_BYTES = 2000
_FORMATS_WITH_IIM = ("JPEG", "TIFF", "PNG")
_OTHER_FORMATS = ("WEBP", "Extended WEBP", "HEIC", "HEIF", "AVIF", "GIF")

# A field is public if its name starts with one of the first list, and with none of the second.
_PUBLIC = (
    *("XMP-dc:", "XMP-iptcCore:", "XMP-iptcExt:", "XMP-xmpRights:", "XMP-plus:", "XMP-cc:", "XMP-GPano:"),
    *("XMP-xmp:CreateDate", "XMP-xmp:CreatorTool", "XMP-xmp:Rating", "XMP-photoshop:CaptionWriter"),
    *("IFD0:Make", "IFD0:Model", "IFD0:Orientation", "IFD0:XResolution", "IFD0:YResolution", "IFD0:ResolutionUnit"),
    *("ExifIFD:DateTimeOriginal", "ExifIFD:CreateDate", "ExifIFD:OffsetTime", "ExifIFD:LensModel", "ExifIFD:ISO"),
    *("ExifIFD:ExposureTime", "ExifIFD:FNumber", "ExifIFD:FocalLength", "ExifIFD:ColorSpace", "ExifIFD:Gamma"),
    *("InteropIFD:InteropIndex", "PNG:Gamma", "PNG:SRGBRendering", "PNG-pHYs:"),
)
_NOT_PUBLIC = (
    *("XMP-dc:Description", "XMP-iptcExt:Person", "XMP-iptcExt:ImageRegion"),
    *("XMP-iptcExt:ModelAge", "XMP-iptcExt:AdditionalModelInformation"),
)
# Each XMP field of rights has fallbacks: EXIF's key in `Tags.properties`, and then endings of ExifTool's field names.
_RIGHTS = {
    "XMP-dc:Creator": ("tiff:Artist", ("dc:Creator", ":By-line", ":Artist", ":Author", ":XPAuthor")),
    "XMP-dc:Rights": ("tiff:Copyright", ("dc:Rights", ":CopyrightNotice", ":Copyright")),
    "XMP-photoshop:Credit": ("", (":Credit",)),
}
_LOCATIONS = ("iptcExt:LocationShown", "iptcExt:LocationCreated")
_FREE_TEXT = ("XMP-dc:Title", "XMP-dc:Subject", "XMP-photoshop:Headline", "XMP-iptcCore:AltText", "XMP-iptcCore:ExtDes")
# A TIFF keeps these among the fields that describe its pixels, so `-all=` leaves them. The last holds its layers.
_TIFF_DELETIONS = ("-CommonIFD0=", "-DocumentName=", "-PageName=", "-HostComputer=", "-ImageSourceData=")
# What the editor is told has been left out, by words in the names of the original's fields.
_PRIVATE_KINDS = {
    "GPS position": ("GPSLatitude",),
    "serial numbers": ("SerialNumber",),
    "thumbnails": ("Thumbnail", "PreviewImage", "MPImage"),
    "notes": ("Comment", "Instructions"),
}


class Wording(NamedTuple):
    """What an editor has approved for a photo."""

    caption: str
    alt_text: str = ""
    credit: str = ""  # It is written only if the photo has none.


class Copy(NamedTuple):
    content: bytes  # the photo, or a raw file's sidecar
    left_out: list[str]  # the kinds of metadata that were removed


def publishable_copy(original: Original, wording: Wording, *, keep_private: bool, drop_credentials: bool) -> Copy:
    """Return a captioned copy of a photo, or a sidecar for a raw file. Raise JoganicError if there can be none."""
    wording = Wording(*map(_storable, wording))
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
        # ExifTool gets the bytes that were checked, since the file may have been replaced in the meantime.
        source = original.path if is_raw(original.path) else Path(scratch, "source")
        if source != original.path:
            source.write_bytes(original.content)
        own_fields, *of_sidecars = _read_fields(source, *original.sidecars)
        fields = dict(own_fields)
        for sidecar_fields in reversed(of_sidecars):
            fields |= {name: value for name, value in sidecar_fields.items() if value}
        public, has_unnamed_people = _public_fields(original, fields, wording, keep_private)

        if is_raw(original.path):
            target = Path(scratch, "copy.xmp")
            public["XMP-photoshop:SidecarForExtension"] = original.path.suffix[1:].upper()
            arguments: list[str | Path] = []
        else:
            target = Path(scratch, "copy")
            _check_writable(own_fields, drop_credentials)
            public |= _older_fields(original, public, own_fields.get("File:FileType", ""))
            arguments = ["-all=", "--ICC_Profile:all", *_TIFF_DELETIONS, source]  # Only the colours stay.
        if keep_private:
            old_captions = ("--*Description*", "--XPTitle", "--IPTC:all", "--JUMBF:all")
            arguments += ["-tagsFromFile", source, "-all:all", *old_captions]
        Path(scratch, "fields.json").write_text(json.dumps([public], ensure_ascii=False), encoding="utf-8")
        # With -m, ExifTool passes over minor faults in the old metadata, and does not cut IIM's fields short.
        run_exiftool("-m", "-n", "-api", "NoMandatory=1", "-o", target, *arguments, f"-json={scratch}/fields.json")
        content = target.read_bytes()

    written = parse_xmp(content)[0] if is_raw(original.path) else tags_of(content).properties
    if values_at(written, "dc:description") != [wording.caption]:
        raise JoganicError("its caption did not read back as it was written; save the photo again from a photo editor")
    left_out = [] if keep_private else _private_kinds(fields, has_unnamed_people)
    if original.tags.damage or "ExifTool:Warning" in own_fields:
        left_out.append("irregular metadata")
    return Copy(content, left_out)


def _storable(text: str) -> str:
    return NOT_XML.sub("", text).replace("\r\n", "\n").replace("\r", "\n").strip()


def _read_fields(*paths: Path) -> list[Fields]:
    """Return each file's metadata, with numbers as text. Each name starts with its group, as in `IFD0:Make`."""
    printed = run_exiftool("-m", "-n", "-json", "-G1", "-struct", "-a", *paths, check=False)
    return list(json.loads(printed or "[{}]", parse_int=str, parse_float=str))  # A title such as 1.10 must stay so.


def _check_writable(fields: Fields, drop_credentials: bool) -> None:
    kind = fields.get("File:FileType", "unknown")
    if not kind.startswith((*_FORMATS_WITH_IIM, *_OTHER_FORMATS, "APNG")):
        raise JoganicError(f"a caption cannot be written into the format {kind}; save the photo as JPEG, PNG or TIFF")
    if kind == "TIFF" and any(name.endswith(":ImageWidth") and not name.startswith("IFD0:") for name in fields):
        raise JoganicError("it is a TIFF that holds further images, which nobody has checked; save it as a single one")
    is_signed = any(name.startswith("JUMBF:") or name == "XMP-dcterms:Provenance" for name in fields)
    if is_signed and not drop_credentials:
        raise JoganicError(
            "it has Content Credentials, which any change would make invalid; caption it in a program that signs it "
            "again, or pass --drop-credentials to remove them from the copy"
        )


def _public_fields(original: Original, fields: Fields, wording: Wording, keep_private: bool) -> tuple[Fields, bool]:
    """Return the XMP and EXIF to write, and whether the name of someone whom the caption does not name was removed."""
    properties = original.tags.properties
    public = {name: value for name, value in fields.items() if name.startswith(_PUBLIC)}
    public = {name: value for name, value in public.items() if not name.startswith(_NOT_PUBLIC)}
    # `properties` is preferred to ExifTool here, since it has the right accents and the newer of IIM and XMP.
    for name, _ in IIM_FIELDS.values():
        public.pop(_field_of(name), None)
        texts = [text for text in values_at(properties, name) if isinstance(text, str)]
        if texts:
            public[_field_of(name)] = texts if name in ("dc:creator", "dc:subject") else "; ".join(texts)
    for name, (in_exif, other_names) in _RIGHTS.items():
        elsewhere = [value for field, value in fields.items() if field.endswith(other_names) and value]
        for value in values_at(properties, in_exif) + elsewhere:
            public.setdefault(name, value)
    if "XMP-photoshop:DateCreated" in public:
        public["XMP-photoshop:DateCreated"] = _exiftool_date(public["XMP-photoshop:DateCreated"])
    for name in _LOCATIONS:
        if name not in properties:  # A sidecar has replaced the place.
            public.pop(_field_of(name), None)

    tagged = _tagged_names(original)
    unnamed = [] if keep_private else [name for name in tagged if not is_named_in(wording.caption, name)]
    people = original.metadata.people
    public["XMP-iptcExt:PersonInImage"] = [name for name in (people.names if people else ()) if name not in unnamed]
    # Free text is dropped if it names one of the `unnamed`, or if it is an old caption and not a keyword.
    old_captions = values_at(properties, "dc:description") + values_at(properties, "tiff:ImageDescription")
    for name in [name for name in public if name.startswith(_FREE_TEXT)]:
        texts = [text for text in values_at(public[name]) if text not in old_captions or name == "XMP-dc:Subject"]
        public[name] = [text for text in texts if not any(is_named_in(str(text), person) for person in unnamed)]
    if not keep_private:
        public = _without_gps(public)
        public.pop("XMP-photoshop:Instructions", None)

    public["XMP-dc:Description"] = wording.caption
    if wording.alt_text:
        public = {name: value for name, value in public.items() if not name.startswith("XMP-iptcCore:AltText")}
        public["XMP-iptcCore:AltTextAccessibility"] = wording.alt_text
    public.setdefault("XMP-photoshop:Credit", wording.credit)
    return {name: value for name, value in public.items() if value}, bool(unnamed)


def _field_of(xmp_name: str) -> str:
    """Return ExifTool's name for an XMP property: `XMP-dc:Creator` for `dc:creator`."""
    prefix, _, name = xmp_name.partition(":")
    return f"XMP-{prefix}:{name[0].upper()}{name[1:]}"


def _exiftool_date(text: str) -> str:
    """Return XMP's "2024-03-04T10:00" as "2024:03:04 10:00", and IIM's "20240300" as "2024:03"."""
    if text.isdigit():
        return ":".join(part for part in (text[:4], text[4:6], text[6:8]) if part.strip("0"))
    day, _, time = text.partition("T")
    return f"{day.replace('-', ':')} {time}".strip()


def _tagged_names(original: Original) -> list[str]:
    """Return everyone whom the file or its sidecars tag, by a face, as Person Shown or with a keyword under People."""
    names: list[str] = []
    for tags in (original.tags, tags_of(original.content)):
        people = metadata_of(tags).people
        names += people.names if people else ()
        for keyword in values_at(tags.properties, "lr:hierarchicalSubject"):
            if str(keyword).lower().startswith(("people|", "persons|")):
                names.append(keyword.rpartition("|")[2])
    return names


def is_named_in(text: str, name: str) -> bool:
    """Return whether a text has every word of a name, less a title such as that of "Cy Orr, captain"."""
    before_comma, _, after_comma = name.partition(",")
    is_surname_first = len(name_words(before_comma)) == 1 and after_comma.strip()[:1].isupper()  # "Lund, Ada"
    whole_name = f"{before_comma} {after_comma.partition(',')[0]}" if is_surname_first else before_comma
    words = re.findall(r"\w+", whole_name.casefold())
    return set(words) <= set(re.findall(r"\w+", text.casefold()))


def _without_gps(value: Any) -> Any:
    """Remove the coordinates that IPTC's locations can hold."""
    if isinstance(value, list):
        return [_without_gps(item) for item in value]
    if isinstance(value, dict):
        return {name: _without_gps(item) for name, item in value.items() if "GPS" not in name}
    return value


def _older_fields(original: Original, public: Fields, kind: str) -> Fields:
    """Return the XMP's fields again for EXIF and IIM, as far as the format has those. Many programs read only them."""
    fields: Fields = {}
    exif_names = {"Description": "ImageDescription", "Creator": "Artist", "Rights": "Copyright"}
    for xmp_name, exif_name in exif_names.items():
        if f"XMP-dc:{xmp_name}" in public:
            fields[f"IFD0:{exif_name}"] = "; ".join(values_at(public, f"XMP-dc:{xmp_name}"))
    if original.tags.orientation != 1 or "IFD0:Orientation" in public:  # A sidecar may have turned the photo.
        fields["IFD0:Orientation"] = str(original.tags.orientation)
    if kind in _FORMATS_WITH_IIM:
        fields["IPTC:CodedCharacterSet"] = "\x1b%G"  # UTF-8
        for xmp_name, iim_name in IIM_FIELDS.values():
            if _field_of(xmp_name) in public:
                fields[f"IPTC:{iim_name}"] = public[_field_of(xmp_name)]
        cut_caption = public["XMP-dc:Description"].encode()[:_IIM_CAPTION_BYTES]
        fields["IPTC:Caption-Abstract"] = cut_caption.decode(errors="ignore")
    return fields


def _private_kinds(fields: Fields, has_unnamed_people: bool) -> list[str]:
    names = " ".join(name for name, value in fields.items() if value)
    kinds = [kind for kind, words in _PRIVATE_KINDS.items() if any(word in names for word in words)]
    return [*kinds, "names that are not in the caption"] if has_unnamed_people else kinds
