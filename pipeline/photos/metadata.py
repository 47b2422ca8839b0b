"""Works out what a photo's tags say about it: when and where it was taken, who is in it, and who made it."""

import datetime
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pipeline.photos.tags import Properties, Tags, values_at
from pipeline.reading.clean import one_line
from warehouse.items.photos import People

MAX_PEOPLE = 50
_MAX_KEYWORDS = 200
_FIELD_CHARACTERS = 100
_NOTE_CHARACTERS = 2000
PLACE_FIELDS = ("iptcCore:Location", "photoshop:City", "photoshop:State", "photoshop:Country")
_LOCATION_FIELDS = ("iptcExt:Sublocation", "iptcExt:City", "iptcExt:ProvinceState", "iptcExt:CountryName")
_PLACEHOLDERS = ("n/a", "none", "unknown")
# What programs call a face that has no name: "Ignored", "Unknown Person", "Person 3", "Face #12".
_NO_NAME = re.compile(
    r"(?:(?:unknown|unnamed|unidentified|unconfirmed|ignored|no name|tk|tbd)(?: (?:person|face|man|woman|name))?"
    r"|person|people|face|name)?[ #_-]{0,2}\d{0,9}",
    re.IGNORECASE,
)
# For each EXIF orientation: the stored coordinate (0 for x, 1 for y) that runs across the upright photo, and its sign.
_ACROSS = {1: (0, 1), 2: (0, -1), 3: (0, -1), 4: (0, 1), 5: (1, 1), 6: (1, -1), 7: (1, -1), 8: (1, 1)}

_TAG_DATE = re.compile(r"(\d{4})[-:]?(\d\d)?[-:]?(\d\d)?")  # "2024:03:04 10:00:00", "20240304" or "2024-03"
# "File photo dated", "FILE - In this" or "(FILES)"
_FILE_PHOTO = re.compile(r"(?i:\b(?:file|archive|library) (?:photo|picture|image))|\bFILES?\b")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
# "17/05/22", "2022-05-17", "May 17, 2022", "17 May 2022" or "May 2022"
_WORDED_DATE = re.compile(rf"\b\d{{1,4}}[/.-]\d\d?[/.-]\d{{2,4}}\b|\b{_MONTH}(?: \d\d?[a-z]{{0,2}})?,? \d{{4}}\b", re.I)
_CLOCK_SLACK = datetime.timedelta(days=2)  # for time zones, and work that is filed after midnight
_AGE_OF_A_SCAN = datetime.timedelta(days=365)


class Metadata(NamedTuple):
    """What a photo says of itself. A build stores only the first three: a description is often the caption itself."""

    taken: str | None = None  # as 2024-03-04
    place: str | None = None
    people: People | None = None  # Each name is as the file has it, which may be "Lund, Ada" or "Ada Lund, mayor".
    keywords: tuple[str, ...] = ()
    description: str | None = None
    event: str | None = None
    creator: str | None = None
    credit: str | None = None
    alt_text: str | None = None
    checks: tuple[str, ...] = ()  # what an editor should know about how the tags were read

    @property
    def credit_line(self) -> str:
        """Return the creator and the credit together, as "Mia Ott/River Wire", without saying either twice."""
        if self.creator and self.credit and self.creator not in self.credit:
            return f"{self.creator}/{self.credit}"
        return self.credit or self.creator or ""


def metadata_of(tags: Tags) -> Metadata:
    properties = tags.properties
    description = _first(properties, "dc:description", "tiff:ImageDescription", limit=_NOTE_CHARACTERS)
    taken, date_checks = _taken(properties, description or "")
    creators = _texts(properties, "dc:creator") or _texts(properties, "tiff:Artist")
    return Metadata(
        taken=taken,
        place=next(filter(None, _places(properties)), None),
        people=_people(tags),
        keywords=_keywords(properties),
        description=description,
        event=_first(properties, "iptcExt:Event"),
        creator=" and ".join(creators) or None,
        credit=_first(properties, "photoshop:Credit"),
        alt_text=_first(properties, "iptcCore:AltTextAccessibility", limit=_NOTE_CHARACTERS),
        checks=(*tags.damage, *tags.borrowed, *date_checks),
    )


def _texts(properties: Any, *path: str, limit: int = _FIELD_CHARACTERS) -> list[str]:
    """Return the texts under a path of property names, without placeholders such as a dash."""
    texts = []
    for value in values_at(properties, *path):
        text = one_line(value.replace("\0", " ")) if isinstance(value, str) else None
        if text and any(map(str.isalnum, text)) and text.lower() not in _PLACEHOLDERS:
            texts.append(text[:limit])
    return texts


def _first(properties: Any, *names: str, limit: int = _FIELD_CHARACTERS) -> str | None:
    """Return the first text that any of the named properties has."""
    for name in names:
        for text in _texts(properties, name, limit=limit):
            return text
    return None


def _keywords(properties: Properties) -> tuple[str, ...]:
    """Return the distinct keywords. Of one in a hierarchy, such as "People|Cy Orr", return the last level."""
    keywords = []
    for name in ("dc:subject", "lr:hierarchicalSubject"):
        for text in _texts(properties, name, limit=_NOTE_CHARACTERS):
            keywords += [keyword.rpartition("|")[2].strip()[:_FIELD_CHARACTERS] for keyword in text.split(";")]
    return tuple(dict.fromkeys(filter(None, keywords)))[:_MAX_KEYWORDS]


def _places(properties: Properties) -> Iterator[str | None]:
    """Yield the places that the photo may give, the best first: the one shown, IPTC's older fields, the camera's."""
    for location in values_at(properties, "iptcExt:LocationShown"):
        yield _place(location, _LOCATION_FIELDS) or _first(location, "iptcExt:LocationName")
    yield _place(properties, PLACE_FIELDS)
    for location in values_at(properties, "iptcExt:LocationCreated"):
        yield _place(location, _LOCATION_FIELDS) or _first(location, "iptcExt:LocationName")


def _place(properties: Any, fields: tuple[str, ...]) -> str:
    parts = []
    for field in fields:
        part = _first(properties, field)
        if part and part.isupper() and len(part) > 3:  # Wire services write places in capitals. USA stays in them.
            part = part.title().replace("'S", "'s")
        if part and part not in parts:
            parts.append(part)
    return ", ".join(parts)


def _taken(properties: Properties, description: str) -> tuple[str | None, list[str]]:
    """Return the day on which the photo was taken, or else None and a warning if the day is in doubt.

    Date Created is set by a person or a program. Agencies often set it to the day on which they send an old photo out
    again, so it must not contradict the camera or the description. It may be years before the camera's date, though:
    then the camera was a scanner.
    """
    by_camera = _day(_date_text(properties, "exif:DateTimeOriginal"))
    day = _day(_date_text(properties, "photoshop:DateCreated", "exif:DateTimeOriginal", "xmp:CreateDate"))
    if day is None:
        return None, []
    numbers = {int(number) for number in re.findall(r"\d{1,9}", description)}
    if day.day in numbers and not numbers.isdisjoint({day.year, day.year % 100}):  # The description confirms it.
        return day.isoformat(), []
    if by_camera and abs(day - by_camera) > _CLOCK_SLACK and by_camera - day < _AGE_OF_A_SCAN:
        return None, [f"Its date is in doubt: it is tagged {day}, but the camera says {by_camera}"]
    is_file_photo = _FILE_PHOTO.search(description) is not None
    has_other_date = _WORDED_DATE.search(description) is not None
    if (is_file_photo and has_other_date) or (by_camera is None and (is_file_photo or has_other_date)):
        return None, [f"Its date is in doubt: it is tagged {day}, but its description suggests another day"]
    return day.isoformat(), []


def _date_text(properties: Properties, *names: str) -> str:
    """Return the first of the named dates that is set. A camera whose clock was never set writes zeros."""
    for name in names:
        text = _first(properties, name) or ""
        if _TAG_DATE.match(text) and not text.startswith("0000"):
            return text
    return ""


def _day(text: str) -> datetime.date | None:
    """Return a tag's date, or None if it has only a year or a month."""
    match = _TAG_DATE.match(text)
    if match is None:
        return None
    try:
        return datetime.date(*map(int, match.groups("0")))  # A missing month or day becomes 0, which is refused.
    except ValueError:
        return None


class _Region(NamedTuple):
    names: list[str]
    box: list[Any]  # x, y, width and height as texts, of which the last two may be missing


def _people(tags: Tags) -> People | None:
    """Return the tagged people. They go from left to right if each has a region, in one and the same scheme."""
    schemes = _region_schemes(tags)
    names = _in_image(tags.properties) + _names(tags.properties, "getty:Personality")
    names += [name for regions in schemes for region in regions for name in region.names]
    distinct: dict[frozenset[str], str] = {}
    for name in names:
        if len(distinct) < MAX_PEOPLE:
            distinct.setdefault(_name_key(name), name)
    if not distinct:
        return None
    for regions in schemes:
        offsets = _offsets(regions, tags.orientation)
        if len(distinct) > 1 and offsets.keys() == distinct.keys() and len(set(offsets.values())) == len(distinct):
            in_order = sorted(distinct, key=offsets.__getitem__)
            return People(tuple(distinct[key] for key in in_order), left_to_right=True)
    return People(tuple(distinct.values()))


def _name_key(name: str) -> frozenset[str]:
    """Return what "Lund, Ada" and "ADA LUND" have in common."""
    return frozenset(name.casefold().replace(",", " ").split())


def _names(properties: Any, *path: str) -> list[str]:
    """Return the names under a path. A semicolon parts two people, but a comma need not."""
    names = []
    for text in _texts(properties, *path, limit=_NOTE_CHARACTERS):
        names += [name.strip()[:_FIELD_CHARACTERS] for name in text.split(";")]
    return [name for name in names if not _NO_NAME.fullmatch(name)]


def _in_image(properties: Any) -> list[str]:
    with_details = _names(properties, "iptcExt:PersonInImageWDetails", "iptcExt:PersonName")
    return _names(properties, "iptcExt:PersonInImage") + with_details


def _region_schemes(tags: Tags) -> list[list[_Region]]:
    """Return the face regions of the Metadata Working Group's scheme, of Microsoft's, and of IPTC's."""
    working_group = []
    for region in values_at(tags.properties, "mwg-rs:Regions", "mwg-rs:RegionList"):
        if values_at(region, "mwg-rs:Type") in ([], ["Face"]):
            centre = values_at(region, "mwg-rs:Area", "stArea:x") + values_at(region, "mwg-rs:Area", "stArea:y")
            working_group.append(_Region(_names(region, "mwg-rs:Name"), centre if _regions_fit(tags) else []))
    microsoft = []
    for region in values_at(tags.properties, "MP:RegionInfo", "MPRI:Regions"):
        rectangle = _first(region, "MPReg:Rectangle") or ""
        microsoft.append(_Region(_names(region, "MPReg:PersonDisplayName"), rectangle.split(",")))
    iptc = []
    for region in values_at(tags.properties, "iptcExt:ImageRegion"):
        box = [value for side in "XYWH" for value in values_at(region, "iptcExt:RegionBoundary", f"iptcExt:rb{side}")]
        iptc.append(_Region(_in_image(region), box))
    return [working_group, microsoft, iptc]


def _regions_fit(tags: Tags) -> bool:
    """Return False if the regions were drawn on a portrait and the stored pixels are a landscape, or the reverse."""
    for dimensions in values_at(tags.properties, "mwg-rs:Regions", "mwg-rs:AppliedToDimensions"):
        with suppress(ValueError, TypeError, KeyError):
            was_landscape = float(dimensions["stDim:w"]) > float(dimensions["stDim:h"])
            return was_landscape == (tags.size[0] > tags.size[1])
    return True


def _offsets(regions: list[_Region], orientation: int) -> dict[frozenset[str], float]:
    """Return how far to the right each person is in the upright photo. Regions are given for the stored pixels."""
    axis, sign = _ACROSS[orientation]
    offsets: dict[frozenset[str], float] = {}
    for names, box in regions:
        with suppress(ValueError, TypeError, IndexError):
            extent = float(box[axis + 2]) if len(box) == 4 else 0
            offsets.setdefault(_name_key(names[0]), sign * (float(box[axis]) + extent / 2))
    return offsets
