"""Reads a photographer's own file, together with the XMP sidecars beside it. A raw file is read through its preview."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from pipeline.photos.folder import MISSING, UNREADABLE, read_limited
from pipeline.photos.metadata import PLACE_FIELDS, Metadata, metadata_of
from pipeline.photos.prepare import MAX_BYTES, NOT_AN_IMAGE, RAW_SUFFIXES, BadPhoto, small_jpeg, tags_of
from pipeline.photos.tags import Properties, Tags, parse_xmp
from warehouse.errors import JoganicError
from warehouse.hashing import digest_bytes
from warehouse.items.photos import MACHINE_WRITER

_MAX_SIDECAR_BYTES = 8 * 2**20
_EXIFTOOL_SECONDS = 120
_PREVIEW_TAGS = ("-JpgFromRaw", "-JpgFromRaw2", "-PreviewImage", "-OtherImage", "-*TIFF", "-ThumbnailImage")
_PICTURE_SIDE = 256
_REGION_FIELDS = ("mwg-rs:Regions", "MP:RegionInfo", "iptcExt:ImageRegion")
# Each group is taken whole from one file, so that a new city never gets an old street, nor a new name an old face.
_FIELD_GROUPS = (
    (*PLACE_FIELDS, "iptcExt:LocationShown", "iptcExt:LocationCreated"),
    (*_REGION_FIELDS, "iptcExt:PersonInImage", "iptcExt:PersonInImageWDetails", "getty:Personality"),
)


class Original(NamedTuple):
    path: Path
    content: bytes  # the file's, or a raw file's preview
    tags: Tags  # with those of the sidecars
    sidecars: list[Path]  # those that were read, the one that counts most first

    @property
    def metadata(self) -> Metadata:
        return metadata_of(self.tags)

    def jpeg(self, side: int) -> bytes:
        return small_jpeg(self.content, side, self.tags)

    def picture(self) -> str:
        """Return a key of the pixels, which stays when the file is renamed or tagged, and changes when it is edited.

        It starts with a letter, so that a spreadsheet never takes it for a number.
        """
        as_decoded = self.tags._replace(orientation=self.tags.decoder_orientation)
        pixels = Image.open(io.BytesIO(small_jpeg(self.content, _PICTURE_SIDE, as_decoded))).tobytes()
        return f"p{digest_bytes(pixels)[:20]}"


def read_photo(path: Path, side: int) -> tuple[bytes, Metadata]:
    """Return the small JPEG that a build would store of a file, and what it and its sidecars say. Raise BadPhoto."""
    original = read_original(path)
    return original.jpeg(side), original.metadata


def is_raw(path: Path) -> bool:
    return path.suffix.lower() in RAW_SUFFIXES


def read_original(path: Path) -> Original:
    """Read a photo's file and its sidecars. Raise BadPhoto."""
    if not path.is_file():
        raise BadPhoto(MISSING, path.name)
    try:
        if is_raw(path):
            content, tags = _read_raw(path)
        else:
            content = read_limited(path, MAX_BYTES)
            tags = tags_of(content)
    except OSError as error:
        raise BadPhoto(UNREADABLE, str(error.strerror)) from None

    sidecars: list[Path] = []
    for sidecar in reversed(_sidecars(path)):
        try:
            properties, is_whole = parse_xmp(read_limited(sidecar, _MAX_SIDECAR_BYTES))
        except OSError:
            properties, is_whole = {}, False
        if not is_whole:
            tags = tags._replace(damage=(*tags.damage, f"The sidecar {sidecar.name} cannot be read"))
        elif properties.get("photoshop:CaptionWriter") != MACHINE_WRITER:  # Our own draft is no evidence.
            is_own = _belongs_to(path, sidecar, properties)
            tags = _overridden(tags, properties) if is_own else _filled_in(tags, properties, sidecar)
            sidecars.insert(0, sidecar)
    return Original(path, content, tags, sidecars)


def _raw_twins(path: Path) -> list[Path]:
    """Return the names that the raw file of a RAW+JPEG pair may have."""
    suffixes = sorted(RAW_SUFFIXES - {path.suffix.lower()})
    return [path.with_suffix(spelling) for suffix in suffixes for spelling in (suffix, suffix.upper())]


def _sidecars(path: Path) -> list[Path]:
    """Return a photo's sidecars, named as darktable does, as Lightroom does, or after its raw twin, in that order."""
    sidecars = []
    for name in (path.name, path.stem, *(twin.name for twin in _raw_twins(path))):
        spellings = [path.with_name(name + suffix) for suffix in (".xmp", ".XMP")]
        sidecars += [sidecar for sidecar in spellings if os.path.isfile(sidecar)][:1]  # noqa: PTH113  # It never raises.
    return sidecars


def _belongs_to(path: Path, sidecar: Path, properties: Properties) -> bool:
    """Return whether a sidecar is this file's own, and not that of another file with the same stem."""
    if sidecar.stem != path.stem:
        return sidecar.stem == path.name
    extension = properties.get("photoshop:SidecarForExtension")
    if extension:
        return f".{extension}".lower() == path.suffix.lower()
    return is_raw(path) or not any(twin.is_file() for twin in _raw_twins(path))


def _merged(lower: Properties, upper: Properties) -> Properties:
    """Return both sets of properties. `upper` wins, and replaces the whole of each of `_FIELD_GROUPS` that it has."""
    replaced = [name for group in _FIELD_GROUPS if not upper.keys().isdisjoint(group) for name in group]
    return {name: value for name, value in lower.items() if name not in replaced} | upper


def _overridden(tags: Tags, properties: Properties) -> Tags:
    orientation = str(properties.get("tiff:Orientation"))
    if orientation in list("12345678"):
        tags = tags._replace(orientation=int(orientation))
    return tags._replace(properties=_merged(tags.properties, properties))


def _filled_in(tags: Tags, properties: Properties, sidecar: Path) -> Tags:
    """Take only what the photo lacks from another file's sidecar, and no regions: that file may be turned or cut."""
    people = metadata_of(tags._replace(properties=properties)).people
    without_regions = {name: value for name, value in properties.items() if name not in _REGION_FIELDS}
    if people:
        without_regions["iptcExt:PersonInImage"] = list(people.names)
    filled = tags._replace(properties=_merged(without_regions, tags.properties))
    if metadata_of(filled) == metadata_of(tags):
        return filled
    return filled._replace(borrowed=(f"Some tags are from {sidecar.name}, which belongs to another file",))


def _read_raw(path: Path) -> tuple[bytes, Tags]:
    """Return the largest preview in a raw file, with the raw file's own tags."""
    try:
        (fields,) = json.loads(run_exiftool("-json", "-binary", *_PREVIEW_TAGS, path))
        properties, _ = parse_xmp(run_exiftool("-m", "-use", "MWG", "-tagsFromFile", path, "-o", "-.xmp", check=False))
    except JoganicError as error:
        raise BadPhoto("a raw file that cannot be read", str(error).rstrip(".")) from None
    encoded = [text.removeprefix("base64:") for text in map(str, fields.values()) if text.startswith("base64:")]
    previews = [base64.b64decode(text) for text in sorted(encoded, key=len, reverse=True)]
    for preview in [*previews, read_limited(path, MAX_BYTES)]:  # A raw file may be a TIFF that starts with one.
        try:
            return preview, _overridden(tags_of(preview), properties)
        except BadPhoto:
            continue
    raise BadPhoto(NOT_AN_IMAGE, "a raw file with no preview; export a JPEG")


def exiftool() -> list[str]:
    """Return the command that runs ExifTool. The environment's own comes first, with the Perl that it was made for."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    program = shutil.which("exiftool", path=folders)
    if not program:
        raise JoganicError("ExifTool is needed for this, and was not found. Install it from exiftool.org.")
    perl = shutil.which("perl", path=Path(program).parent)
    return [perl, program] if perl else [program]


def run_exiftool(*words: str | Path, check: bool = True) -> bytes:
    """Run ExifTool and return what it prints. Paths are made absolute, so that none is taken for an option."""
    arguments = [str(word.absolute()) if isinstance(word, Path) else word for word in words]
    command = [*exiftool(), "-config", "", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_EXIFTOOL_SECONDS, stdin=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        raise JoganicError(f"ExifTool took over {_EXIFTOOL_SECONDS} seconds") from None
    if check and done.returncode:
        errors = [line for line in done.stderr.decode(errors="replace").splitlines() if line.startswith("Error")]
        cause = errors[0].partition(" - /")[0] if errors else "the file is damaged, or is no photo"
        raise JoganicError(f"ExifTool failed: {cause}")
    return done.stdout
