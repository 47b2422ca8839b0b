"""The words under a photo, sorted by their markup into caption, credit and the rest, such as "2 of 4"."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pipeline.reading.clean import one_line
from pipeline.reading.dom import BLOCKS, Node, attribute, names

CAPTION, CREDIT = "caption", "credit"
_ROLE = re.compile(
    r"\b(?:(?:[a-z]{0,12}(caption|cutline)s?(?:text)?|description)"
    r"|[a-z]{0,12}(credits?|copyright|attribution|photographer|distributor|byline|source|author))\b"
)
_UNSEEN = re.compile(r"\b(?:visually ?hidden|sr only|screen reader|offscreen|count|counter|toggle|icons?|share)\b")
_FURNITURE = re.compile(
    r"(?:(?:image|photo|slide) )?\d{1,3} ?(?:of|/) ?\d{1,3}(?: ?\|)?"
    r"|(?:read|show|see|hide|view|toggle|close|enlarge|expand)(?: (?:more|less|all|caption|image|photo|gallery))?",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?][\"'”’)]?\s?$")
_CREDIT_WORDS = 14


class _Piece(NamedTuple):
    text: str
    role: str
    element: int  # the outermost element that holds no other text, or 0 for a link or words in italics or bold


def role_of(node: Node) -> str | None:
    """By the last of its names, so that `caption__credit` is a credit."""
    found = _ROLE.findall(names(node))
    if node.tag == "figcaption" and not (found and found[-1][1] and not any(caption for caption, _ in found)):
        return CAPTION
    if found:
        return CAPTION if found[-1][0] else CREDIT
    return CREDIT if node.tag in ("small", "footer") else None


def _is_furniture(node: Node) -> bool:
    text = one_line(node.text()) or ""
    is_unseen = node.tag == "button" or _UNSEEN.search(names(node)) or "display:none" in attribute(node, "style")
    return bool(_FURNITURE.fullmatch(text) or (is_unseen and len(text) < 30))


def _pieces(node: Node, role: str, element: int) -> Iterator[_Piece]:
    role = role_of(node) or role
    gap = [_Piece(" ", role, element)] if node.tag in BLOCKS else []
    yield from gap
    for child in node.iter(include_text=True):
        if child.tag == "-text":
            yield _Piece(child.text(), role, element)
        elif child.tag not in ("-comment", "noscript") and not _is_furniture(child):
            is_part = child.tag in ("span", "cite") or child.tag in BLOCKS
            yield from _pieces(child, role, child.mem_id if is_part else element)
    yield from gap


def _joined(pieces: Sequence[_Piece]) -> str:
    """Elements that a style sheet sets apart often have no space between them."""
    text = ""
    for _, group in groupby(pieces, lambda piece: piece.element):
        part = "".join(piece.text for piece in group)
        is_glued = re.search(r"[\w.!?)”:]{2}$", text[-2:]) and re.match(r"[A-Z©(]", part)
        text += f" {part}" if is_glued else part
    return one_line(text) or ""


def _credit_from(pieces: Sequence[_Piece]) -> int:
    """Where unmarked credits begin: after the last sentence, in an element of their own, with no full stop."""
    words = [at for at, piece in enumerate(pieces) if piece.text.strip()]
    ends = [at for at in words if _SENTENCE_END.search(pieces[at].text.strip()[-3:])]
    after = next((at for at in words if ends and at > ends[-1]), None)
    if after is None or pieces[after].element == pieces[ends[-1]].element or len(_joined(pieces[:after]).split()) < 3:
        return len(pieces)
    tail = _joined(pieces[after:]).split()
    is_credit = len(tail) <= _CREDIT_WORDS and 2 * sum(word.islower() for word in tail) < len(tail)
    return after if is_credit else len(pieces)


def caption_and_credit(nodes: Sequence[Node]) -> tuple[str | None, str | None]:
    pieces = [piece for node in nodes for piece in (*_pieces(node, CAPTION, node.mem_id), _Piece(" ", CAPTION, 0))]
    marked = _joined([piece for piece in pieces if piece.role == CREDIT])
    if sum(word.islower() for word in marked.split()) > _CREDIT_WORDS / 2 and marked == _joined(pieces):
        return marked, None  # a whole caption in a box that is named after its credit
    own = [piece for piece in pieces if piece.role == CAPTION]
    labels = (
        at for at, piece in enumerate(own) if at and re.fullmatch(r"\s?(?:Photo )?Credit[.:…]{0,3}\s?", piece.text)
    )
    cut = next(labels, None) or _credit_from(own)
    caption = re.sub(r"(?:\(\W{0,3}\)|[|/])$", "", _joined(own[:cut])).strip()
    credit = re.sub(r"^(?:Credit[.:… ]*)+", "", f"{_joined(own[cut:])} {marked}".strip(" |/"))
    return caption if re.search(r"\w", caption) else None, credit or None
