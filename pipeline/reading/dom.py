"""Parses HTML with selectolax, and reads its elements' names and its images' addresses."""

import re
from collections.abc import Iterable
from typing import Any

from warehouse.errors import JoganicError

Node = Any
MAX_TAGS = 200_000
MAX_DEPTH = 250
BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "dd", "details", "div", "dl", "dt", "figcaption", "figure"),
    *("footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "main", "nav", "ol", "p", "pre"),
    *("section", "summary", "table", "td", "th", "tr", "ul"),
}
IMAGES = "img, amp-img, picture source, figure source"
# Ghost's cards for links and subscriptions, and the comments in a page that Google Docs has saved.
NOT_STORY = ".kg-bookmark-card, .kg-signup-card, div:has(> p > a[href^='#cmnt_ref']), a[id^=cmnt_ref]"
# "data:image/png;base64,iVBOR...", if it is longer than a one-pixel stand-in
EMBEDDED_PHOTO = re.compile(r"data:image/(?:jpe?g|png|webp|avif);base64,(?=.{300})", re.IGNORECASE | re.DOTALL)
_MAX_UNCLOSED = 5_000  # the parser's time grows with their square
_CONTAINER_TAG = re.compile(r"(?i)<(/?)(?:div|span|section|article|figure|ul|ol|table|blockquote|[abi]|font)[\s>]")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")  # in "imageCaption", before the "C"
_ADDRESS_ATTRIBUTES = ("data-src", "data-lazy-src", "data-original", "data-lazy", "src")
_SET_ATTRIBUTES = ("data-srcset", "data-lazy-srcset", "srcset")
_LAZY_ATTRIBUTE = re.compile(r"data-.{0,30}(?:src|lazy|url)")  # "data-flickity-lazyload"
_PATH = re.compile(r"https?://|/|[\w./-]{1,200}\.(?:jpe?g|png|webp)\b")  # "/a", "img/a.jpg"
_STAND_IN = re.compile(  # "/static/grey.png"
    r"(?i)(?:^|/)(?:gr[ae]y|blank|spacer|pixel|clear|empty|loading|transparent|1x1)\.(?:gif|png|jpg)$|placeholder|\.svg$"
)
_SIZE_IN_NAME = re.compile(r"-(?:\d{2,4}x\d{2,4}|scaled)(?=\.\w{3,4}$)")  # in "ferry-1024x683.jpg"
_MAX_ICON_PIXELS = 100
_ENOUGH_WIDTH_PIXELS = 600


def parse(html: str) -> Any:
    """Return the tree of some HTML, or raise if it has too many tags or nests them too deep."""
    from selectolax.lexbor import LexborHTMLParser

    if html.count("<") > MAX_TAGS:
        raise JoganicError(f"The page has over {MAX_TAGS:,} tags.")
    slashes = _CONTAINER_TAG.findall(html)  # "" for each "<div>", and "/" for each "</div>"
    if slashes.count("") - slashes.count("/") <= _MAX_UNCLOSED:
        tree = LexborHTMLParser(html)
        level = [tree.root] if tree.root else []
        for _ in range(MAX_DEPTH):
            level = [child for node in level for child in node.iter()]
            if not level:
                return tree
    raise JoganicError(f"The page nests elements over {MAX_DEPTH} deep.")


def lineage(node: Node) -> list[Node]:
    """Return the node and then its ancestors, up to the body."""
    nodes = [node]
    while (node := node.parent) is not None and node.tag not in ("html", "-document"):
        nodes.append(node)
    return nodes


def ids(nodes: Iterable[Node]) -> set[int]:
    """Return the nodes' identities. Nodes themselves are equal if their markup is."""
    return {node.mem_id for node in nodes}


def is_within(node: Node, container: Node) -> bool:
    return container.mem_id in ids(lineage(node))


def common_ancestor(first: Node, last: Node) -> Node:
    around_last = ids(lineage(last))
    return next((node for node in lineage(first) if node.mem_id in around_last), first)


def attribute(node: Node, name: str) -> str:
    return (node.attributes.get(name) or "").strip()


def names_of(node: Node) -> str:
    """Return what a page's authors call an element, as plain words: `imageCaption__text` is "image caption text"."""
    attributes = node.attributes
    names = " ".join(attributes.get(key) or "" for key in ("id", "itemprop", "data-testid", "data-component", "class"))
    return " ".join(re.findall("[a-z]+", _CAMEL_HUMP.sub(" ", names).lower()))


def remove(nodes: Iterable[Node]) -> None:
    for node in reversed(list(nodes)):
        node.decompose(recursive=False)  # it is only unlinked, so that other references to it stay valid


def _is_icon(image: Node) -> bool:
    stated = (attribute(image, "width"), attribute(image, "height"))
    sides = [int(side) for side in stated if side.isdecimal() and len(side) <= 5]
    if not sides or max(sides) > _MAX_ICON_PIXELS:
        return False
    is_lazy = any(_LAZY_ATTRIBUTE.match(name) or name == "srcset" for name in image.attributes)
    return not (is_lazy and min(sides) < 10)  # a lazy image may state its aspect ratio, such as 3 by 2


def addresses_of(images: Iterable[Node]) -> tuple[str, ...]:
    """Return the addresses that the elements of one photo give, best first, without a lazy image's stand-in."""
    images = [image for image in images if not _is_icon(image)]
    addresses = [attribute(image, name) for name in _ADDRESS_ATTRIBUTES for image in images]
    sets = [attribute(image, name) for name in _SET_ATTRIBUTES for image in images]
    for image in images:
        for name, value in image.attributes.items():
            if _LAZY_ATTRIBUTE.match(name) and _PATH.match(value or ""):
                sets.append(value)
    addresses += [re.split(r",?\s", sizes)[0] for sizes in sets]  # "a.jpg" of "a.jpg 600w, b.jpg 2000w"
    linked = [address for address in addresses if address and not address.startswith(("data:", "blob:", "about:", "#"))]
    real = [address for address in linked if not _STAND_IN.search(address.partition("?")[0])]
    return tuple(dict.fromkeys(real or filter(EMBEDDED_PHOTO.match, addresses)))


def without_size(address: str) -> str:
    """Return the same address for all the sizes that a publishing system makes of one photo."""
    path = address.partition("?")[0]
    return _SIZE_IN_NAME.sub("", path) if path.lower().endswith((".jpg", ".jpeg", ".png", ".webp")) else address


def best_crop(crops: Iterable[dict[str, Any]], address_key: str = "url") -> str | None:
    """Return the address of the smallest crop whose `width` is enough, or else of the widest."""
    sized = []
    for crop in crops:
        address = crop.get(address_key)
        width = re.match(r"\d{1,9}", str(crop.get("width")))  # "600" of "600.0" or "600px"
        if address and isinstance(address, str):
            sized.append((int(width[0]) if width else 0, address))
    wide_enough = [crop for crop in sized if crop[0] >= _ENOUGH_WIDTH_PIXELS]
    _, best = min(wide_enough) if wide_enough else max(sized, default=(0, None))
    return best
