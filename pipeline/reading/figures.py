"""Finds the photos of a page or an article's body, and gives each the caption and credit that stand by it.

A box is an element that holds a caption or a credit. `find_photos` pairs boxes with photos, and `Photo.figure` sorts
the words of a photo's boxes into its caption and its credit.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from pipeline.reading.clean import one_line, without_markup
from pipeline.reading.dom import BLOCKS, IMAGES, Node, addresses_of, attribute, ids, lineage, names_of, without_size
from warehouse.errors import JoganicError

MAX_IMAGES = 2_000
_LEVELS_UP = 6  # from a box to the element that it shares with its photo
_OTHER_CHARACTERS = 200  # of other text in that element; with more, it is a part of the article
_MAX_BOX_CHARACTERS = 3_000
_MAX_CREDIT_WORDS = 14
_PLAIN_CAPTION_WORDS = range(4, 60)
# These four search an element's names.
_BOX_NAME = re.compile(  # "wp caption text", "image long description"
    r"caption|cutline|credit|(?:image|photo|media|slide|gallery|figure) (?:\w+ ){0,2}(?:descr|source)"
)
_ROLE_NAME = re.compile(  # "imagecaption", or in group 1, "photocredit"
    r"\b(?:[a-z]{0,12}(?:caption|cutline)s?(?:text)?|description"
    r"|[a-z]{0,12}(credits?|copyright|attribution|photographer|distributor|byline|source|author))\b"
)
_VIDEO_NAME = re.compile(r"\b(?:video|player|audio|podcast)\b")
_UNSEEN_NAME = re.compile(r"\b(?:visually ?hidden|sr only|screen reader|offscreen|count|counter|toggle|icons?|share)\b")
_CONTROL_TEXT = re.compile(  # "Photo 2 of 4", "Show caption"
    r"(?i)(?:(?:image|photo|slide) )?\d{1,3} ?(?:of|/) ?\d{1,3}(?: ?\|)?"
    r"|(?:read|show|see|hide|view|toggle|close|enlarge|expand)(?: (?:more|less|all|caption|image|photo|gallery))?"
)
_CREDIT_LABEL = re.compile(r"\s?(?:Photo )?Credit[.:…]{0,3}\s?")  # "Credit..."
_SENTENCE_END = re.compile(r"[.!?][\"'”’)]?$")  # in 'said "no."'


class Figure(NamedTuple):
    addresses: tuple[str, ...]  # of one photo, best first
    caption: str | None
    credit: str | None
    position: int  # paragraphs before it


def figure_html(address: str, caption_html: str | None, credit: str | None = None) -> str:
    """Return a photo as one line of HTML, which `find_photos` reads back."""
    words = f"{caption_html or ''}<span class=credit>{html.escape(credit or '')}</span>"
    return f'<figure><img src="{html.escape(address)}"><figcaption>{" ".join(words.split())}</figcaption></figure>'


def without_repeats(figures: list[Figure]) -> list[Figure]:
    """Keep one figure for a photo that is shown twice, as in a lightbox, with its first position and caption."""
    kept: dict[str, Figure] = {}
    for figure in figures:
        photo = without_size(figure.addresses[0])
        first = kept.get(photo, figure)
        kept[photo] = first._replace(caption=first.caption or figure.caption, credit=first.credit or figure.credit)
    return list(kept.values())


@dataclass
class Photo:
    node: Node  # its `<figure>` or `<picture>`, or else its own element
    addresses: tuple[str, ...]
    boxes: list[Node] = field(default_factory=list)

    @property
    def is_framed(self) -> bool:
        """Return whether the page presents it as a photo, and not as a decoration."""
        return bool(self.boxes) or any(map(is_figure, lineage(self.node)[:_LEVELS_UP]))

    def figure(self, position: int = 0) -> Figure:
        caption, credit = _caption_and_credit(self.boxes)
        if not caption:  # Drupal keeps it in an attribute
            caption = one_line(without_markup(attribute(self.node, "data-caption")))
        return Figure(self.addresses, caption, credit, position)


def find_photos(root: Node) -> tuple[list[Photo], list[Node]]:
    """Return the photos under `root`, and all the boxes there, which are no part of the article."""
    photos = _photos(root)
    photos_in: dict[int, list[Photo]] = defaultdict(list)
    for photo in photos:
        for node in lineage(photo.node):
            photos_in[node.mem_id].append(photo)
    boxes = list(_boxes(root, dict(photos_in), is_in_figure=False))
    owners: dict[int, Photo | None] = dict.fromkeys(ids(boxes))
    for box in boxes:
        owner = owners[box.mem_id] = _owner(box, photos_in, owners)
        # Pages repeat a caption for phones, or in a lightbox.
        if owner and not any(box.text().strip() in other.text() for other in owner.boxes):
            owner.boxes.append(box)
    for photo in photos:
        if not photo.boxes and (box := _plain_box(photo, photos_in, root)):
            photo.boxes.append(box)
            boxes.append(box)
    return [photo for photo in photos if not _is_of_video(photo.node)], boxes


def stray_captions(boxes: list[Node], photos: list[Photo]) -> list[Node]:
    """Return the boxes with a caption that no photo has, such as a whole gallery's. A video's does not count."""
    owned = ids(box for photo in photos for box in photo.boxes)
    taken = " ".join(one_line(box.text()) or "" for box in boxes if box.mem_id in owned)
    strays = []
    for box in [box for box in boxes if box.mem_id not in owned]:
        caption = _caption_and_credit([box])[0] or ""
        figure = next(filter(is_figure, lineage(box)), box)
        is_of_other_media = _is_of_video(figure) or figure.css_first("audio, blockquote, table, pre") is not None
        if len(caption.split()) >= _PLAIN_CAPTION_WORDS.start and caption not in taken and not is_of_other_media:
            strays.append(box)
            taken += caption
    return strays


def is_figure(node: Node) -> bool:
    return node.tag == "figure" or "wp-caption" in attribute(node, "class").split()


def _is_gallery(figure: Node) -> bool:
    """Return whether a figure shows several photos, and not one photo in several elements."""
    inner_figures = ids(figure.css("figure figure")) - {figure.mem_id}
    if inner_figures or len(figure.css("figcaption")) > 1:
        return True
    return "gallery" in names_of(figure).split() and len(figure.css("img")) - len(figure.css("noscript img")) > 1


def _is_of_whole_gallery(box: Node) -> bool:
    if box.tag != "figcaption" or not _is_gallery(box.parent):
        return False
    return [sibling.tag for sibling in box.parent.iter()].count("figcaption") == 1


def _is_of_video(element: Node) -> bool:
    for node in lineage(element)[:4]:
        if _VIDEO_NAME.search(names_of(node)) and _characters(node) < 2 * _OTHER_CHARACTERS:
            return True
    return element.css_first("video, iframe") is not None


def _characters(node: Node) -> int:
    return len("".join(node.text().split()))


def _photos(root: Node) -> list[Photo]:
    """Join the elements that show one photo: those in a `<picture>`, or a lazy image and its `<noscript>` twin."""
    images = root.css(IMAGES)
    if len(images) > MAX_IMAGES:
        raise JoganicError(f"The page has over {MAX_IMAGES:,} images.")
    groups: dict[int, tuple[Node, list[Node]]] = {}
    for image in images:
        around = lineage(image)[1 : _LEVELS_UP + 1]
        figures = [node for node in around if is_figure(node) and not _is_gallery(node)]
        pictures = [node for node in around if node.tag == "picture"]
        holder = (*figures, *pictures, image)[0]  # the nearest figure, or else the nearest picture, or else itself
        groups.setdefault(holder.mem_id, (holder, []))[1].append(image)
    for figure in root.css("figure[itemid]"):  # the NYT names a photo so, and loads its image later
        groups.setdefault(figure.mem_id, (figure, []))
    photos: list[Photo] = []
    for holder, members in groups.values():
        addresses = addresses_of(members)
        if attribute(holder, "itemid") and "Video" not in attribute(holder, "itemtype"):
            addresses = (attribute(holder, "itemid"), *addresses)
        previous = map(without_size, photos[-1].addresses) if photos else ()
        if addresses and (is_figure(holder) or without_size(addresses[0]) not in previous):
            photos.append(Photo(holder, addresses))
    return photos


def _boxes(node: Node, photos_in: dict[int, list[Photo]], is_in_figure: bool) -> Iterator[Node]:
    """Yield the outermost elements that are named as a caption or a credit and hold no photo."""
    is_named = node.tag == "figcaption" or _BOX_NAME.search(names_of(node)) or (is_in_figure and _role(node))
    holds_photo = node.mem_id in photos_in or (is_in_figure and addresses_of(node.css(IMAGES)))
    if is_named and not holds_photo and node.tag != "button" and 0 < _characters(node) < _MAX_BOX_CHARACTERS:
        yield node
        return
    if node.mem_id in ids(photo.node for photo in photos_in.get(node.mem_id, ())) and is_figure(node):
        is_in_figure = True
    for child in node.iter():
        if child.tag != "-comment":
            yield from _boxes(child, photos_in, is_in_figure)


def _element_before(node: Node) -> Node | None:
    """Return the element just before this one, unless text stands between them."""
    while (node := node.prev) is not None and node.tag in ("-text", "-comment", "br"):
        if node.tag == "-text" and node.text().strip():
            return None
    return node


def _owner(box: Node, photos_in: dict[int, list[Photo]], owners: dict[int, Photo | None]) -> Photo | None:
    """Return the photo just before a box, or else the one in the smallest element around it.

    `photos_in` gives the photos inside each element, by its identity. `owners` has every box, and the photos of those
    before this one: a credit goes with the caption that it follows.
    """
    if _is_of_whole_gallery(box) and len(photos_in[box.parent.mem_id]) > 1:
        return None
    for part, parent in pairwise(lineage(box)[: _LEVELS_UP + 1]):
        before = _element_before(part)
        if before is not None and _characters(part) - _characters(box) < _OTHER_CHARACTERS:
            if owners.get(before.mem_id):
                return owners[before.mem_id]
            if len(photos_in[before.mem_id]) == 1 and _characters(before) < _OTHER_CHARACTERS / 4:
                return photos_in[before.mem_id][0]
        if photos := photos_in[parent.mem_id]:
            # A second photo may be an inset, unless it has a figure of its own.
            if len(photos) > 2 or (len(photos) == 2 and is_figure(photos[1].node)):
                return None
            in_boxes = sum(_characters(node) for node in parent.traverse() if node.mem_id in owners)
            return photos[0] if is_figure(parent) or _characters(parent) - in_boxes < _OTHER_CHARACTERS else None
        if parent.tag == "figure" or parent.css_first("video, iframe"):
            return None
    return None


def _plain_box(photo: Photo, photos_in: dict[int, list[Photo]], root: Node) -> Node | None:
    """Return the one short text that follows a photo in an element of their own, whatever it is named."""
    container = next(filter(_characters, lineage(photo.node)[:_LEVELS_UP]), None)
    if container is None or container.tag not in ("div", "figure", "span") or len(photos_in[container.mem_id]) > 1:
        return None
    children = container.iter(include_text=True)
    parts = [child for child in children if photos_in[child.mem_id] or (child.tag != "-comment" and _characters(child))]
    if len(parts) != 2 or not photos_in[parts[0].mem_id] or parts[1].tag not in ("div", "p", "span", "em", "small"):
        return None
    box = parts[1]
    is_one_text = len(box.css("p")) <= 1 and box.css_first("h1, h2, h3, h4, h5, h6, li, button") is None
    is_a_link = sum(map(_characters, box.css("a"))) > _characters(box) / 2
    is_the_story = container.tag != "figure" and _characters(box) > _characters(root) / 3
    has_captions_length = len(box.text().split()) in _PLAIN_CAPTION_WORDS
    return box if is_one_text and has_captions_length and not is_a_link and not is_the_story else None


class _Piece(NamedTuple):
    """Some text of a box."""

    text: str
    role: str  # "caption" or "credit"
    element: int  # the nearest `<span>`, `<cite>` or block around it; links and italics do not count


def _role(node: Node) -> str | None:
    """Return what an element says that it holds. Its last name decides, so that `caption__credit` is a credit."""
    roles = ["credit" if name[1] else "caption" for name in _ROLE_NAME.finditer(names_of(node))]
    if node.tag == "figcaption":
        return "credit" if set(roles) == {"credit"} else "caption"
    if roles:
        return roles[-1]
    return "credit" if node.tag in ("small", "footer") else None


def _is_control(node: Node) -> bool:
    """Return whether an element is a counter, a button or a label for screen readers."""
    text = one_line(node.text()) or ""
    if node.tag == "button" or _UNSEEN_NAME.search(names_of(node)) or "display:none" in attribute(node, "style"):
        return len(text) < 30
    return _CONTROL_TEXT.fullmatch(text) is not None


def _pieces(node: Node, role: str, element: int) -> list[_Piece]:
    """Return the texts under a node. Each has the `role` and `element` given, unless a node on the way has its own."""
    role = _role(node) or role
    pieces = []
    for child in node.iter(include_text=True):
        if child.tag == "-text":
            pieces.append(_Piece(child.text(), role, element))
        elif child.tag not in ("-comment", "noscript") and not _is_control(child):
            stands_apart = child.tag in ("span", "cite") or child.tag in BLOCKS
            pieces += _pieces(child, role, child.mem_id if stands_apart else element)
    space = _Piece(" ", role, element)
    return [space, *pieces, space] if node.tag in BLOCKS else pieces


def _joined(pieces: Sequence[_Piece]) -> str:
    """Join pieces of text. Elements that a style sheet sets apart often lack a space, as in "pier.Cy Orr"."""
    text = ""
    for _, group in groupby(pieces, lambda piece: piece.element):
        part = "".join(piece.text for piece in group)
        if re.fullmatch(r"[\w.!?)”:]{2}", text[-2:]) and re.match(r"[A-Z©(]", part):
            text += " "
        text += part
    return one_line(text) or ""


def _unmarked_credit_start(pieces: Sequence[_Piece]) -> int | None:
    """Return where a credit begins: at its label, or at names in an element of their own after the last sentence."""
    for index, piece in enumerate(pieces):
        if index and _CREDIT_LABEL.fullmatch(piece.text):
            return index
    filled = [index for index, piece in enumerate(pieces) if piece.text.strip()]
    sentence_ends = [index for index in filled if _SENTENCE_END.search(pieces[index].text.strip()[-3:])]
    if not sentence_ends or sentence_ends[-1] == filled[-1]:
        return None
    start = filled[filled.index(sentence_ends[-1]) + 1]
    if pieces[start].element == pieces[sentence_ends[-1]].element or len(_joined(pieces[:start]).split()) < 3:
        return None
    words = _joined(pieces[start:]).split()
    lower_case = [word for word in words if word.islower()]
    is_mostly_names = len(lower_case) < len(words) / 2
    return start if is_mostly_names and len(words) <= _MAX_CREDIT_WORDS else None


def _caption_and_credit(boxes: Sequence[Node]) -> tuple[str | None, str | None]:
    pieces = []
    for box in boxes:
        pieces += [*_pieces(box, "caption", box.mem_id), _Piece(" ", "caption", element=0)]  # 0 is no element.
    credit = _joined([piece for piece in pieces if piece.role == "credit"])
    pieces = [piece for piece in pieces if piece.role == "caption"]
    credit_start = _unmarked_credit_start(pieces) or len(pieces)
    credit = f"{_joined(pieces[credit_start:])} {credit}".strip(" |/")
    credit = re.sub(r"^(?:Credit[.:… ]*)+", "", credit)
    # A credit that stood in brackets, or after a bar, leaves "( )" or "|" behind.
    caption = re.sub(r"(?:\(\W{0,3}\)|[|/])$", "", _joined(pieces[:credit_start])).strip()
    return caption if re.search(r"\w", caption) else None, credit or None
