"""A page's paragraphs. trafilatura says which text is the story; the page's own elements say where each part stands."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from pipeline.reading.clean import one_line
from pipeline.reading.dom import BLOCKS, Node, ancestors, attribute, common_ancestor, ids, lineage, names

_NYT_BODY = "p.story-body-text, .story-subheading, .StoryBodyCompanionColumn :is(p, h2, h3, li)"
_DECLARED_BODY = "[itemprop=articleBody], .entry-content"  # schema.org and hAtom
_HEADINGS = ("h2", "h3", "h4", "h5", "h6")
_PROSE = ("p", "li", *_HEADINGS)
_BESIDE_THE_STORY = re.compile(
    r"(?:^|[\s_-])(?:comments?|related|relatedposts|sidebar|newsletter|share|ad)(?:$|[\s_-])"
)
_TRAILER = re.compile(r"\b(?:promo|teaser|newsletter|related)\b")
_LONG = 40  # letters, from which a text is unlikely to be elsewhere by chance
_MOST_CHANGED = 0.15


class Paragraph(NamedTuple):
    text: str
    start: Node  # its first text node
    block: Node


def letters(text: str) -> str:
    return re.sub(r"\W+", "", one_line(text) or "")


def _runs(block: Node, node: Node) -> Iterator[tuple[Node, Node] | None]:
    """Each text node with the block that it is in, and None wherever a paragraph ends."""
    after_break = False
    for child in node.iter(include_text=True):
        if child.tag in BLOCKS:
            yield from (None, *_runs(child, child), None)
        elif child.tag == "br" and after_break and block.tag not in _PROSE:
            yield None
        elif child.tag in ("-text", "br"):
            yield child, block
        elif child.tag not in ("-comment", "noscript", "button"):
            yield from _runs(block, child)
        after_break = child.tag == "br" or (after_break and not child.text().strip())


def _all_paragraphs(root: Node) -> Iterator[Paragraph]:
    parts: list[tuple[Node, Node]] = []
    for run in (*_runs(root, root), None):
        if run:
            parts.append(run)
        elif parts:
            if text := one_line("".join(" " if node.tag == "br" else node.text() for node, _ in parts)):
                yield Paragraph(text, *next(part for part in parts if part[0].text().strip()))
            parts = []


def _extracted(tree: Any, paragraphs: list[Paragraph]) -> list[Paragraph]:
    from trafilatura import extract

    lines = [letters(line) for line in (extract(tree.html, include_comments=False) or "").splitlines()]
    whole, exact, used = "".join(lines), set(lines), Counter[str]()
    starts = {line[:_LONG] for line in lines if len(line) >= _LONG}
    found = []
    for paragraph in paragraphs:
        own = letters(paragraph.text)
        is_there = own in exact or (len(own) >= _LONG and (own[:_LONG] in starts or own in whole))
        head = own[: 2 * _LONG]  # pages repeat a quotation in large type, or the whole text for a machine to read
        if own and is_there and paragraph.block.tag != "h1" and used[head] < max(1, whole.count(head)):
            used[head] += 1
            found.append(paragraph)
    if long := [each for each in found if len(each.text) >= _LONG]:  # a short line may also be in a menu
        around = common_ancestor(long[0].block, long[-1].block)
        around = around.parent if len(long) == 1 else around
        found = [each for each in found if around.mem_id in lineage(each.block)]
    return found or [each for each in paragraphs if each.block.tag == "p" and letters(each.text) in whole]


def is_beside_the_story(node: Node) -> bool:
    named = f"{node.id or ''} {attribute(node, 'class')}".lower()
    return node.tag in ("nav", "aside", "footer") or (
        node.tag in ("div", "section", "ul", "ol") and _BESIDE_THE_STORY.search(named) is not None
    )


def _kind(node: Node) -> tuple[str, str | None, str]:
    return node.tag, node.id, attribute(node, "class")


def _is_in(paragraph: Paragraph, kind: tuple[str, str | None, str]) -> bool:
    for node in (paragraph.block, *ancestors(paragraph.block)):
        if _kind(node) == kind:
            return paragraph.block.tag in _PROSE
        if is_beside_the_story(node) or node.tag in ("figure", "header") or "byline" in attribute(node, "class"):
            break
    return False


def _declared(tree: Any, paragraphs: list[Paragraph]) -> list[Paragraph]:
    """The extractor goes by length, and can prefer comments or teasers to a short story that the page marks as such."""
    if len(marked := tree.css(_DECLARED_BODY)) != 1:
        return []
    found = [each for each in paragraphs if marked[0].mem_id in lineage(each.block) and _is_in(each, _kind(marked[0]))]
    return found if len(found) > 1 else []


def body_of(tree: Any) -> list[Paragraph]:
    """Call it once the captions are removed."""
    paragraphs = list(_all_paragraphs(tree.body)) if tree.body else []
    if marked := ids(tree.css(_NYT_BODY)):
        return [each for each in paragraphs if each.block.mem_id in marked]
    found = _declared(tree, paragraphs) or _whole_container(_extracted(tree, paragraphs), paragraphs)
    # A heading at the end is that of a list of links.
    while found and (found[-1].block.tag in _HEADINGS or _TRAILER.search(names(found[-1].block))):
        found.pop()
    return found


def _is_sentence(paragraph: Paragraph) -> bool:
    return len(paragraph.text) > 2 * _LONG and paragraph.text.rstrip('"”’)').endswith((".", "?"))


def _whole_container(found: list[Paragraph], paragraphs: list[Paragraph]) -> list[Paragraph]:
    """Where one kind of container has the story, take it whole: that keeps subheadings and lists, and drops bylines."""
    sizes = Counter[tuple[str, str | None, str]]()
    for each in found:
        sizes[_kind(each.block.parent)] += len(each.text)
    for kind, _ in sizes.most_common(1):
        whole, left_out = [each for each in paragraphs if _is_in(each, kind)], [x for x in found if not _is_in(x, kind)]
        known = ids(each.start for each in found)
        doubtful = [each for each in whole if each.start.mem_id not in known and not _is_sentence(each)]
        changed = sum(len(each.text) for each in doubtful + left_out)
        if changed <= _MOST_CHANGED * sizes.total() and sum(map(_is_sentence, left_out)) <= 1:  # one may be a summary
            return whole
    return found
