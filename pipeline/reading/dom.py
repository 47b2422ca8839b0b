"""Small helpers for selectolax's nodes."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from warehouse.errors import JoganicError

Node = Any
MAX_TAGS, MAX_DEPTH = 200_000, 250
BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "dd", "details", "div", "dl", "dt", "figcaption", "figure"),
    *("footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "main", "nav", "ol", "p", "pre"),
    *("section", "summary", "table", "td", "th", "tr", "ul"),
}
_MAX_UNCLOSED = 5_000  # the parser's time grows with their square
_CONTAINERS = re.compile(r"<(/?)(?:div|span|section|article|figure|ul|ol|table|blockquote|[abi]|font)[\s>]", re.I)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def parse(html: str) -> Any:
    from selectolax.lexbor import LexborHTMLParser

    if html.count("<") > MAX_TAGS:
        raise JoganicError(f"The page has over {MAX_TAGS:,} tags.")
    if sum(-1 if slash else 1 for slash in _CONTAINERS.findall(html)) > _MAX_UNCLOSED:
        raise JoganicError(f"The page nests elements over {MAX_DEPTH} deep.")
    tree = LexborHTMLParser(html)
    level = [tree.root] if tree.root else []
    for _ in range(MAX_DEPTH):
        if not (level := [child for node in level for child in node.iter()]):
            return tree
    raise JoganicError(f"The page nests elements over {MAX_DEPTH} deep.")


def ancestors(node: Node) -> Iterator[Node]:
    while (node := node.parent) is not None and node.tag not in ("html", "-document"):
        yield node


def ids(nodes: Iterable[Node]) -> set[int]:
    """Nodes themselves compare by their markup."""
    return {node.mem_id for node in nodes}


def lineage(node: Node) -> set[int]:
    return ids([node, *ancestors(node)])


def common_ancestor(first: Node, last: Node) -> Node:
    shared = lineage(last)
    return next((node for node in (first, *ancestors(first)) if node.mem_id in shared), first)


def attribute(node: Node, name: str) -> str:
    return (node.attributes.get(name) or "").strip()


def names(node: Node) -> str:
    """What the page's authors call an element, as words in lower case: `imageCaption__text` is "image caption text"."""
    found = node.attributes
    given = " ".join(found.get(name) or "" for name in ("id", "itemprop", "data-testid", "data-component", "class"))
    return " ".join(re.findall("[a-z]+", _CAMEL_HUMP.sub(" ", given).lower()))


def remove(nodes: Iterable[Node]) -> None:
    for node in reversed(list(nodes)):
        node.decompose(recursive=False)  # only unlinked, so that other references to it stay valid
