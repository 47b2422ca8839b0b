"""Converts any photo to a small, upright JPEG. Pillow is imported on first use, to keep commands quick to start."""

import functools
import io
import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from pipeline.settings.source import DownloadSettings
from warehouse.errors import ItemFailure
from warehouse.items.photos import Photo

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

    from pipeline.photos.metadata import Metadata
    from pipeline.photos.tags import Tags

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 120_000_000
MAX_ASPECT = 4  # An encoder sees only the central square, so a panorama's ends are not worth storing.
# Raise this and DownloadImages' version when a date, place or people is read differently. Files are then read again.
METADATA_VERSION = 3
RAW_SUFFIXES = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".iiq", ".mrw", ".nef"),
    *(".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"),
}

NOT_AN_IMAGE = "not an image"
DAMAGED = "damaged image"
TOO_LARGE = "too large"
TOO_MANY_PIXELS = "too many pixels"

# Pillow's other formats are unsafe to allow: for EPS, it would run Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "HEIF", "AVIF")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypavif")
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, ArithmeticError)
# What turns the pixels upright, for each EXIF orientation but the first.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_START_OF_SCAN = b"\xff\xda"
_END_OF_IMAGE = b"\xff\xd9"
_METADATA_MARKERS = {*range(0xE1, 0xEE), 0xEF, 0xFE}  # Comments, and all APP segments but those about colours.
# Many threads download, but decoding more photos at once than there are cores only multiplies the memory.
_decoding = threading.BoundedSemaphore(min(os.cpu_count() or 1, 16))

# Pillow's warnings name no file, and are about sizes within our limit or metadata that it skips.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")


class BadPhoto(ItemFailure):
    def __str__(self) -> str:
        return f"The photo cannot be used: {self.reason} ({self.detail})."


def prepare_photo(content: bytes, side: int = DownloadSettings.photo_side) -> Photo:
    """Return an upright RGB JPEG whose shorter side is at most `side`, with the original's date, place and people."""
    return _stored_form(*jpeg_and_metadata(content, side))


def with_current_metadata(jpeg: bytes, content: bytes) -> Photo:
    """Return the JPEG that was made of `content` earlier, with the metadata as it is read today."""
    from pipeline.photos.metadata import metadata_of

    return _stored_form(jpeg, metadata_of(tags_of(content)))


def _stored_form(jpeg: bytes, metadata: "Metadata") -> Photo:
    people = metadata.people.pack() if metadata.people else None
    return Photo(jpeg=jpeg, taken=metadata.taken, place=metadata.place, people=people)


def jpeg_and_metadata(content: bytes, side: int) -> tuple[bytes, "Metadata"]:
    """Return the small JPEG, which has no metadata, and the original's metadata. Raise BadPhoto."""
    from pipeline.photos.metadata import metadata_of
    from pipeline.photos.tags import read_tags

    with _opened(content) as original:
        tags = read_tags(original, content)
        return _converted(original, content, side, tags), metadata_of(tags)


def tags_of(content: bytes) -> "Tags":
    from pipeline.photos.tags import read_tags

    with _opened(content) as original:
        return read_tags(original, content)


def small_jpeg(content: bytes, side: int, tags: "Tags") -> bytes:
    """Return the small JPEG, turned upright as `tags` say. Raise BadPhoto."""
    with _opened(content) as original:
        return _converted(original, content, side, tags)


def full_size_jpeg(content: bytes, tags: "Tags", properties: dict[str, Any]) -> bytes:
    """Return a JPEG at the original's size, whose only tags are the XMP `properties`.

    A JPEG is not compressed again, so it keeps its exact pixels, with its colour profile and an orientation.
    """
    from PIL import ExifTags, Image

    from pipeline.photos.tags import xmp_packet

    segments = [b"http://ns.adobe.com/xap/1.0/\0" + xmp_packet(properties)]
    with _opened(content) as original:
        if original.format in ("JPEG", "MPO"):
            jpeg = _without_metadata(content)
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = tags.orientation
            segments.insert(0, exif.tobytes())
        else:
            jpeg = _converted(original, content, min(original.size), tags)
    headers = [b"\xff\xe1" + (len(segment) + 2).to_bytes(2) + segment for segment in segments]  # Each is an APP1.
    return b"".join([jpeg[:2], *headers, jpeg[2:]])


def _converted(original: "Image", content: bytes, side: int, tags: "Tags") -> bytes:
    """Return an open photo as an upright sRGB JPEG without metadata, whose shorter side is at most `side`."""
    from PIL.Image import Transpose

    turns = []
    if tags.orientation != tags.decoder_orientation:  # Undo any turn that the decoder makes, then make the right one.
        undoing = {6: 8, 8: 6}.get(tags.decoder_orientation, tags.decoder_orientation)  # The rest undo themselves.
        turns = [Transpose[_TURNS[orientation]] for orientation in (undoing, tags.orientation) if orientation != 1]
    if not turns and _is_small_plain_jpeg(original, side):  # Compressing it again would cost time and detail.
        stripped = _without_metadata(content)
        if len(stripped) <= original.width * original.height and _decodes(stripped):
            return stripped
    small = _in_srgb(_reduced(original, side), original.info.get("icc_profile"))
    for turn in turns:
        small = small.transpose(turn)
    small.info.clear()  # Pillow would copy a comment, and equal pixels must give equal bytes.
    jpeg = io.BytesIO()
    small.save(jpeg, "JPEG", quality=95)
    return jpeg.getvalue()


@functools.cache
def _register_formats() -> None:
    import pi_heif
    import pillow_avif  # noqa: F401  # conda-forge's Pillow is built without AVIF.

    pi_heif.register_heif_opener()


@contextmanager
def _opened(content: bytes) -> Iterator["ImageFile"]:
    """Open a photo within the limits. Any failure to decode it, in the body too, is raised as BadPhoto."""
    from PIL import Image, UnidentifiedImageError

    if len(content) > MAX_BYTES:
        raise BadPhoto(TOO_LARGE, f"the limit is {MAX_BYTES:,} bytes")
    _register_formats()
    try:
        with _decoding, Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadPhoto(TOO_MANY_PIXELS, f"{image.width} x {image.height}; the limit is {MAX_PIXELS:,}")
            yield image
    except Image.DecompressionBombError:
        raise BadPhoto(TOO_MANY_PIXELS, f"the limit is {MAX_PIXELS:,}") from None
    except UnidentifiedImageError:
        raise _unrecognised(content) from None
    except (*_DECODING_ERRORS, struct.error) as error:
        raise BadPhoto(DAMAGED, str(error) or type(error).__name__) from None


def _unrecognised(content: bytes) -> BadPhoto:
    if content.startswith(_SIGNATURES) or content[4:12] in _HEIF_BRANDS:
        return BadPhoto(DAMAGED, "its header cannot be read")
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return BadPhoto(NOT_AN_IMAGE, "HTML or XML")
    return BadPhoto(NOT_AN_IMAGE, f"none of {', '.join(_FORMATS)}" if content else "empty")


def _is_small_plain_jpeg(image: "Image", side: int) -> bool:
    is_plain = image.format == "JPEG" and image.mode == "RGB" and not image.info.get("icc_profile")
    return is_plain and min(image.size) <= side and max(image.size) <= MAX_ASPECT * min(image.size)


def _without_metadata(jpeg: bytes) -> bytes:
    """Return a JPEG without its metadata but for a colour profile, and without anything that follows its end.

    After the first two bytes, a JPEG is a series of segments: 0xFF, a marker, two bytes of length, and the content.
    The last of them starts the scan, which runs to the end of the image.
    """
    kept = [jpeg[:2]]
    start = 2
    while start + 1 < len(jpeg) and jpeg[start : start + 2] != _START_OF_SCAN:
        if jpeg[start] != 0xFF or jpeg[start + 1] in (0x00, 0xFF):  # Decoders skip padding between segments.
            start += 1
            continue
        end = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        if jpeg[start + 1] not in _METADATA_MARKERS or jpeg.startswith(b"ICC_PROFILE", start + 4):
            kept.append(jpeg[start:end])
        start = end
    scan, end_marker, _ = jpeg[start:].partition(_END_OF_IMAGE)
    return b"".join([*kept, scan, end_marker])


def _decodes(jpeg: bytes) -> bool:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(jpeg), formats=("JPEG",)) as image:
            image.draft(None, (1, 1))  # The smallest scale is the quickest, and still reads every byte.
            image.load()
    except _DECODING_ERRORS:
        return False
    return True


def scaled(width: float, height: float, shorter: int) -> tuple[int, int]:
    """Return the size of the same shape whose shorter side is `shorter`."""
    scale = shorter / min(width, height)
    return round(width * scale), round(height * scale)


def _reduced(image: "Image", side: int) -> "Image":
    """Return the image with its shorter side reduced to `side`, and cropped at the centre to at most MAX_ASPECT."""
    from PIL.Image import Resampling

    longest = MAX_ASPECT * min(image.size)
    size = scaled(min(image.width, longest), min(image.height, longest), min(side, *image.size))
    # A JPEG decodes faster at a fraction of its size, and dropping its finest frequencies does not alias.
    draft = image.draft(None, (side, side))
    if draft:
        _mode, (_, _, width, height) = draft
    else:
        width, height = image.size
    left = max(0, width - MAX_ASPECT * height) // 2
    top = max(0, height - MAX_ASPECT * width) // 2
    return _opaque(image).resize(size, Resampling.LANCZOS, (left, top, width - left, height - top), reducing_gap=3)


def _opaque(image: "Image") -> "Image":
    """Return the image with eight bits to a channel, and white where it was transparent."""
    import numpy as np
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # Pillow's own conversion of these would clip at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        if image.mode.startswith("I;16") or values.max() > 255:
            white = 65535
        elif values.max() > 1:
            white = 255
        else:
            white = 1
        return Image.fromarray((values.clip(0, white) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(layer, mask=layer)
        return page
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def _in_srgb(image: "Image", profile: bytes | None) -> "Image":
    """Apply a colour profile. As in a browser, a broken one leaves the colours as they are."""
    from PIL import ImageCms

    if profile and image.mode != "L":
        with suppress(OSError, TypeError, ImageCms.PyCMSError):
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)
    return image.convert("RGB")
