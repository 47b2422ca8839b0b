"""Reads the story from the data in an NYT page's script. Since November 2019, the HTML has only the first photo."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pipeline.reading.clean import one_line, without_markup
from pipeline.reading.dom import best_crop
from pipeline.reading.figures import Figure

_TEXT_BLOCKS = ("ParagraphBlock", "Heading2Block", "Heading3Block")
_PHOTO_FIELDS = ("ledeMedia", "media", "imageOne", "imageTwo", "gridMedia")
_STRING_OR_UNDEFINED = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\bundefined\b')  # either half of '"summary": undefined'


def _object_after(key: str, script: str) -> dict[str, Any]:
    """Return the object under a key. The script is JavaScript, so only that part of it is read as JSON."""
    start = re.search(rf'"{key}"\s*:\s*(?=\{{)', script)
    if start is None:
        return {}
    try:
        text = _STRING_OR_UNDEFINED.sub(lambda token: token[1] or "null", script[start.end() :])
        return dict(json.JSONDecoder().raw_decode(text)[0])
    except (ValueError, RecursionError):
        return {}


def _field(node: dict[str, Any], name: str) -> Any:
    """Return a field, whose key may have arguments after its name, as in `crops({"names": ...})`."""
    return next((value for key, value in node.items() if re.split("[@(]", key)[0] == name), None)


class _Graph:
    """The story's objects. The older layout refers to them by id, and the newer one nests them."""

    def __init__(self, by_id: dict[str, Any]) -> None:
        self._by_id = by_id

    def resolved(self, node: dict[str, Any]) -> dict[str, Any]:
        return self._by_id.get(str(node.get("id")), {}) if node.get("type") == "id" else node

    def children(self, node: dict[str, Any], name: str) -> list[dict[str, Any]]:
        value = _field(node, name)
        children = value if isinstance(value, list) else [value]
        return [self.resolved(child) for child in children if isinstance(child, dict)]

    def text(self, node: dict[str, Any], name: str) -> str | None:
        return one_line("".join(str(_field(part, "text") or "") for part in self.children(node, name)))

    def images(self, node: dict[str, Any], depth: int = 3) -> Iterator[dict[str, Any]]:
        if node.get("__typename") == "Image":
            yield node
        elif depth:
            for name in _PHOTO_FIELDS:
                for child in self.children(node, name):
                    yield from self.images(child, depth - 1)


def preloaded_story(html: str) -> tuple[list[str], list[Figure]]:
    """Return the paragraphs and the photos. A page without such a script has none."""
    script = html.partition("__preloadedData")[2].partition("</script>")[0]
    graph = _Graph(_object_after("initialState", script))
    paragraphs: list[str] = []
    figures = []
    for block in graph.children(graph.resolved(_object_after("sprinkledBody", script)), "content"):
        if block.get("__typename") in _TEXT_BLOCKS and (text := graph.text(block, "content")):
            paragraphs.append(text)
        for image in graph.images(block):
            sizes = [size for crop in graph.children(image, "crops") for size in graph.children(crop, "renditions")]
            legacy_caption = without_markup(str(image.get("legacyHtmlCaption") or ""))
            caption = graph.text(image, "caption") or one_line(legacy_caption)
            if url := best_crop(sizes):
                figures.append(Figure((url,), caption, one_line(str(image.get("credit") or "")), len(paragraphs)))
    return paragraphs, figures
