"""Converting any photo to a small upright JPEG."""

import functools
import io
import os
import struct
import threading
import warnings
from typing import TYPE_CHECKING, Any

from pipeline.settings.download import DownloadSettings
from warehouse.errors import ItemFailure
from warehouse.items.photos import Photo

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

    from pipeline.photos.metadata import Metadata

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 120_000_000
MAX_ASPECT = 4  # the network sees only the central square, so a panorama's ends are not worth storing

NOT_AN_IMAGE = "not an image"
DAMAGED = "damaged image"
TOO_LARGE = "too large"
TOO_MANY_PIXELS = "too many pixels"

# Pillow's other formats are unsafe to allow: for EPS, it would run Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "HEIF", "AVIF")
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, ArithmeticError)
_START_OF_SCAN = 0xDA
_METADATA_SEGMENTS = {*range(0xE1, 0xEE), 0xEF, 0xFE}  # not APP0 or APP14, which describe the colours
# Many threads download, but decoding more photos at once than there are cores only multiplies the memory.
_decoding = threading.BoundedSemaphore(min(os.cpu_count() or 1, 16))

# Pillow's warnings name no file, and are about sizes within our limit or metadata that it skips.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")


class BadPhoto(ItemFailure):
    def __str__(self) -> str:
        return f"The photo cannot be used: {self.reason} ({self.detail})."


@functools.cache
def _add_formats() -> None:
    import pi_heif
    import pillow_avif  # noqa: F401  # conda-forge's Pillow is built without AVIF

    pi_heif.register_heif_opener()


def open_photo(content: bytes) -> "ImageFile":
    from PIL import Image

    _add_formats()
    return Image.open(io.BytesIO(content), formats=_FORMATS)


def prepare_photo(content: bytes, side: int = DownloadSettings.photo_side) -> Photo:
    """An upright RGB JPEG with the shorter side reduced to `side`, and the original's date, place and people."""
    jpeg, said = jpeg_and_metadata(content, side)
    return Photo(jpeg=jpeg, taken=said.taken, place=said.place, people=said.people.pack() if said.people else None)


def jpeg_and_metadata(content: bytes, side: int, sidecar: dict[str, Any] | None = None) -> tuple[bytes, "Metadata"]:
    from PIL import Image, UnidentifiedImageError

    from pipeline.photos.metadata import read_metadata

    if len(content) > MAX_BYTES:
        raise BadPhoto(TOO_LARGE, f"the limit is {MAX_BYTES:,} bytes")
    try:
        with _decoding, open_photo(content) as original:
            if (pixels := original.width * original.height) > MAX_PIXELS:
                raise BadPhoto(TOO_MANY_PIXELS, f"{original.width} x {original.height}; the limit is {MAX_PIXELS:,}")
            if _needs_no_conversion(original, side):
                metadata = read_metadata(original, sidecar)
                if metadata.transpose is None and (stripped := _without_metadata(content, pixels)):
                    return stripped, metadata
            small = _in_srgb(_reduced(original, side), original.info.get("icc_profile"))
            metadata = read_metadata(original, sidecar)
    except Image.DecompressionBombError:
        raise BadPhoto(TOO_MANY_PIXELS, f"the limit is {MAX_PIXELS:,}") from None
    except UnidentifiedImageError:
        raise _unrecognised(content) from None
    except (*_DECODING_ERRORS, struct.error) as error:
        raise BadPhoto(DAMAGED, str(error) or type(error).__name__) from None
    if metadata.transpose is not None:
        small = small.transpose(metadata.transpose)
    small.info.clear()  # Pillow would copy a comment, and equal pixels must give equal bytes
    jpeg = io.BytesIO()
    small.save(jpeg, "JPEG", quality=95)
    return jpeg.getvalue(), metadata


def _needs_no_conversion(image: "Image", side: int) -> bool:
    """Whether it is a small plain JPEG already. Compressing that again would cost time and detail."""
    plain = (image.format, image.mode) == ("JPEG", "RGB") and not image.info.get("icc_profile")
    small = min(image.size) <= side and max(image.size) <= MAX_ASPECT * min(image.size)
    return plain and small


def _without_metadata(jpeg: bytes, max_bytes: int) -> bytes | None:
    """The JPEG without its metadata segments, or None if that is over `max_bytes` or does not decode."""
    from PIL import Image

    kept, at = [jpeg[:2]], 2
    while len(marker := jpeg[at : at + 2]) == 2 and marker[0] == 0xFF and marker[1] != _START_OF_SCAN:
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if marker[1] not in _METADATA_SEGMENTS:
            kept.append(jpeg[at:end])
        at = end
    stripped = b"".join([*kept, *jpeg[at:].partition(b"\xff\xd9")[:2]])
    try:
        with Image.open(io.BytesIO(stripped), formats=("JPEG",)) as image:
            image.draft(None, (1, 1))
            image.load()
    except _DECODING_ERRORS:
        return None
    return stripped if len(stripped) <= max_bytes else None


def _unrecognised(content: bytes) -> BadPhoto:
    if content.startswith((b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")):
        return BadPhoto(DAMAGED, "its header cannot be read")
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return BadPhoto(NOT_AN_IMAGE, "HTML or XML")
    if content[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypavif"):
        return BadPhoto(DAMAGED, "its header cannot be read")
    return BadPhoto(NOT_AN_IMAGE, f"none of {', '.join(_FORMATS)}" if content else "empty")


def scaled(width: float, height: float, shorter: int) -> tuple[int, int]:
    scale = shorter / min(width, height)
    return round(width * scale), round(height * scale)


def _reduced(image: "Image", side: int) -> "Image":
    from PIL.Image import Resampling

    longest = MAX_ASPECT * min(image.size)
    size = scaled(min(image.width, longest), min(image.height, longest), min(side, *image.size))
    # A JPEG decodes faster at a fraction of its size, and dropping its finest frequencies does not alias.
    drafted = image.draft(None, (side, side))
    width, height = drafted[1][2:] if drafted else image.size
    left, top = (max(0, length - MAX_ASPECT * min(width, height)) // 2 for length in (width, height))
    box = (left, top, width - left, height - top)
    return _opaque(image).resize(size, Resampling.LANCZOS, box, reducing_gap=3)


def _opaque(image: "Image") -> "Image":
    """The image with eight bits per channel, and white where it was transparent."""
    import numpy as np
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips at 255
        values = np.nan_to_num(np.asarray(image, np.float32))
        peak = 65535 if image.mode.startswith("I;16") else next((n for n in (1, 255) if values.max() <= n), 65535)
        return Image.fromarray((values.clip(0, peak) * (255 / peak)).round().astype(np.uint8))
    if image.has_transparency_data:
        layer, page = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        page.paste(layer, mask=layer)
        return page
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def _in_srgb(image: "Image", profile: bytes | None) -> "Image":
    from PIL import ImageCms

    if profile and image.mode != "L":
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)
        except (OSError, TypeError, ImageCms.PyCMSError):
            pass  # as in a browser, a broken profile leaves the colours as they are
    return image.convert("RGB")
