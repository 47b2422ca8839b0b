"""Pairing each photo of a page or a body with the caption and credit that stand by it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from pipeline.reading.addresses import IMAGES, addresses_of, photo_key
from pipeline.reading.caption_box import caption_and_credit, role_of
from pipeline.reading.dom import Node, ancestors, attribute, ids, names
from warehouse.errors import JoganicError

MAX_IMAGES = 2_000
_CLIMB = 6  # elements, from a caption up to the box that it shares with its photo
_BOX_CHARACTERS = 200  # of other text in such a box; with more, it is a part of the article
_LONGEST = 3_000
_LABELLED = re.compile(
    r"caption|cutline|credit|(?:image|photo|media|slide|gallery|figure) (?:\w+ ){0,2}(?:descr|source)"
)
_MOVING = re.compile(r"\b(?:video|player|audio|podcast)\b")


class Figure(NamedTuple):
    addresses: tuple[str, ...]  # of one photo, best first
    caption: str | None
    credit: str | None
    position: int


@dataclass
class Photo:
    node: Node  # the box that holds it and its words, or else its own element
    addresses: tuple[str, ...]
    words: list[Node] = field(default_factory=list)  # its caption and credit

    def figure(self, position: int) -> Figure:
        return Figure(self.addresses, *caption_and_credit(self.words), position)


def _is_figure(node: Node) -> bool:
    return bool(node.tag == "figure" or "wp-caption" in attribute(node, "class").split())


def _size(node: Node) -> int:
    return len("".join(node.text().split()))


def _photos(root: Node) -> list[Photo]:
    """The elements that show one photo are joined: a `<picture>`, a lazy image and its `<noscript>` twin."""
    images = root.css(IMAGES)
    if len(images) > MAX_IMAGES:
        raise JoganicError(f"The page has over {MAX_IMAGES:,} images.")
    groups: dict[int, tuple[Node, list[Node]]] = {}
    for image in images:
        near = list(islice(ancestors(image), _CLIMB))
        holder = next((node for node in near if node.tag == "picture"), image)
        holder = next((node for node in near if _is_figure(node) and not _has_parts(node)), holder)
        groups.setdefault(holder.mem_id, (holder, []))[1].append(image)
    for figure in root.css("figure[itemid]"):  # the NYT's, whose images load later
        groups.setdefault(figure.mem_id, (figure, []))
    photos: list[Photo] = []
    for holder, members in groups.values():
        named = attribute(holder, "itemid") if "Video" not in attribute(holder, "itemtype") else ""
        found = (*filter(None, [named]), *addresses_of(members))
        if found and not (
            photos and photo_key(found[0]) in map(photo_key, photos[-1].addresses) and not _is_figure(holder)
        ):
            photos.append(Photo(holder, found))
    return photos


def _has_parts(figure: Node) -> bool:
    """Whether it is a gallery, whose photos have their own figures or captions."""
    return len(figure.css("figure figure")) > (figure.parent.tag == "figure") or len(figure.css("figcaption")) > 1


def _word_boxes(root: Node, photos: list[Photo]) -> Iterator[Node]:
    """The outermost elements that are named as a caption or a credit and hold no photo."""
    holders = {node.mem_id for photo in photos for node in (photo.node, *ancestors(photo.node))}
    in_figures = ids(photo.node for photo in photos if _is_figure(photo.node))
    stack = [(root, False)]
    while stack:
        node, in_figure = stack.pop()
        is_named = node.tag == "figcaption" or _LABELLED.search(names(node)) or (in_figure and role_of(node))
        shows_photo = node.mem_id in holders or (in_figure and addresses_of(node.css(IMAGES)))
        if is_named and not shows_photo and node.tag != "button" and 0 < _size(node) < _LONGEST:
            yield node
        else:
            in_figure = in_figure or node.mem_id in in_figures
            stack += [(child, in_figure) for child in reversed(list(node.iter())) if child.tag != "-comment"]


def _previous(node: Node) -> Node | None:
    while (node := node.prev) is not None and node.tag in ("-text", "-comment", "br"):
        if node.tag == "-text" and node.text().strip():
            return None
    return node


def _owner(box: Node, inside: dict[int, list[Photo]], owners: dict[int, Photo], boxes: set[int]) -> Photo | None:
    """The only photo in the smallest element around these words, or else the photo just before them."""
    part = box
    for parent in islice(ancestors(box), _CLIMB):
        if (before := _previous(part)) is not None and _size(part) - _size(box) < _BOX_CHARACTERS:
            if before.mem_id in owners:
                return owners[before.mem_id]
            if len(found := inside.get(before.mem_id, [])) == 1 and _size(before) < _BOX_CHARACTERS / 4:
                return found[0]
        if found := inside.get(parent.mem_id, []):
            words = sum(_size(node) for node in parent.traverse() if node.mem_id in boxes) if len(found) < 3 else 0
            is_box = _is_figure(parent) or _size(parent) - words < _BOX_CHARACTERS
            has_own = any(_is_figure(photo.node) and photo.node.mem_id != parent.mem_id for photo in found[1:])
            return found[0] if is_box and len(found) < 3 and not has_own else None
        if parent.tag == "figure" or parent.css_first("video, iframe"):
            return None
        part = parent
    return None


def _is_moving(photo: Photo) -> bool:
    """Whether it is the still of a video."""
    near = (photo.node, *islice(ancestors(photo.node), 3))
    is_named = any(_MOVING.search(names(node)) and _size(node) < 2 * _BOX_CHARACTERS for node in near)
    return is_named or photo.node.css_first("video, iframe") is not None


def find_photos(root: Node) -> tuple[list[Photo], list[Node]]:
    """The photos under `root`, and all captions and credits there, which are no part of the article."""
    photos = _photos(root)
    inside: dict[int, list[Photo]] = defaultdict(list)
    for photo in photos:
        for node in (photo.node, *ancestors(photo.node)):
            inside[node.mem_id].append(photo)
    boxes, owners = list(_word_boxes(root, photos)), dict[int, Photo]()
    box_ids = ids(boxes)
    for box in boxes:
        if owner := _owner(box, inside, owners, box_ids):
            owners[box.mem_id] = owner
            text = box.text().strip()
            if not any(text in other.text() for other in owner.words):  # pages repeat it for phones, or in a lightbox
                owner.words.append(box)
    return [photo for photo in photos if not _is_moving(photo)], boxes


def is_framed(photo: Photo) -> bool:
    """Whether the page presents it as a photo, and not as a decoration."""
    return bool(photo.words) or _is_figure(photo.node)


def without_repeats(figures: list[Figure]) -> list[Figure]:
    """A photo that is shown twice, as in a lightbox, keeps its first place and its first caption."""
    kept: dict[str, Figure] = {}
    for figure in figures:
        first = kept.setdefault(key := photo_key(figure.addresses[0]), figure)
        kept[key] = first._replace(caption=first.caption or figure.caption, credit=first.credit or figure.credit)
    return list(kept.values())
