"""Where a photo is: what an `<img>` says, and the saved file, URL or embedded content that it means."""

import base64
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from pipeline.reading.dom import Node, attribute

IMAGES = "img, amp-img, picture source, figure source"
_ATTRIBUTES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "src")
_SETS = ("data-srcset", "data-lazy-srcset", "srcset")
_LAZY = re.compile(r"data-.{0,30}(?:src|lazy|url)")  # each script for lazy loading has its own
_PATH = re.compile(r"https?://|/|[\w./-]{1,200}\.(?:jpe?g|png|webp)\b")
_STAND_IN = re.compile(
    r"(?:^|/)(?:gr[ae]y|blank|spacer|pixel|clear|empty|loading|transparent|1x1)\.(?:gif|png|jpg)$|placeholder|\.svg$",
    re.IGNORECASE,
)
_EMBEDDED = re.compile(r"data:image/(?:jpe?g|png|webp|avif);base64,(?=.{300})", re.IGNORECASE | re.DOTALL)
_SIZE_IN_NAME = re.compile(r"-(?:\d{2,4}x\d{2,4}|scaled)(?=\.\w{3,4}$)")
_ICON_SIDE = 100


def is_icon(image: Node) -> bool:
    """A side of under ten pixels is a lazy image's aspect ratio, unless it is a tracking pixel's."""
    sides = [int(side) for name in ("width", "height") if re.fullmatch(r"\d{1,5}", side := attribute(image, name))]
    is_lazy = any(_LAZY.match(name) or name == "srcset" for name in image.attributes)
    return bool(sides) and max(sides) <= _ICON_SIDE and not (is_lazy and min(sides) < 10)


def addresses_of(images: Iterable[Node]) -> tuple[str, ...]:
    """Of one photo, best first. What stands in for a lazy image is left out."""
    images = [image for image in images if not is_icon(image)]
    found = [attribute(image, name) for name in _ATTRIBUTES for image in images]
    found += [re.split(r",?\s", attribute(image, name))[0] for name in _SETS for image in images]
    others = ((name, value or "") for image in images for name, value in image.attributes.items())
    found += [re.split(r",?\s", value)[0] for name, value in others if _LAZY.match(name) and _PATH.match(value)]
    linked = [each for each in found if each and not each.startswith(("data:", "blob:", "about:", "#"))]
    real = [each for each in linked if not _STAND_IN.search(each.partition("?")[0])]
    return tuple(dict.fromkeys(real or filter(_EMBEDDED.match, found)))


def photo_key(address: str) -> str:
    """The same for the sizes that a publishing system makes of one photo."""
    path = address.partition("?")[0]
    return _SIZE_IN_NAME.sub("", path) if re.search(r"\.(?:jpe?g|png|webp)$", path, re.IGNORECASE) else address


def absolute_url(address: str, page_url: str | None) -> str:
    try:
        return urljoin(page_url or ("https:" if address.startswith("//") else ""), address)
    except ValueError:
        return address  # DownloadImages rejects it, with the reason


def embedded_content(address: str) -> bytes | None:
    header = _EMBEDDED.match(address)
    with suppress(ValueError):
        return base64.b64decode(unquote(address[header.end() :])) if header else None
    return None


def locate(addresses: tuple[str, ...], folder: Path, page_url: str | None, root: Path) -> str | bytes:
    """The photo's content if it is embedded, else the path of its saved copy if there is one, else its URL."""
    for address in addresses:
        if content := embedded_content(address):
            return content
        with suppress(ValueError, OSError):
            parts = urlsplit(address)
            relative = unquote(parts.path)
            for candidate in (folder / relative, root / relative.lstrip("/")):
                copy = Path(os.path.normpath(candidate))
                if not parts.netloc and copy.is_relative_to(root) and copy.is_file():
                    return copy.relative_to(root).as_posix()
    return absolute_url(addresses[0], page_url)
