"""The story as data in an NYT page's script. Since November 2019, the HTML itself has only the first photo."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pipeline.reading.clean import one_line, without_markup
from pipeline.reading.figures import Figure

_TEXT_BLOCKS = ("ParagraphBlock", "Heading2Block", "Heading3Block")
_PHOTO_FIELDS = ("ledeMedia", "media", "imageOne", "imageTwo", "gridMedia")
_STRING_OR_UNDEFINED = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\bundefined\b')
_GOOD_WIDTH = 600


def best_crop(crops: list[tuple[Any, Any]]) -> str | None:
    """Of (url, width) pairs, the URL of the smallest crop that is wide enough, else of the widest."""
    widths = ((re.match(r"\d{1,9}", str(width)), url) for url, width in crops if url and isinstance(url, str))
    sized = [(int(width[0]) if width else 0, url) for width, url in widths]
    wide = [crop for crop in sized if crop[0] >= _GOOD_WIDTH]
    return min(wide)[1] if wide else max(sized)[1] if sized else None


def _object_after(key: str, script: str) -> dict[str, Any]:
    """The script is JavaScript, so only the wanted part of it is read as JSON."""
    start = re.search(rf'"{key}"\s*:\s*(?=\{{)', script)
    if start is None:
        return {}
    try:
        text = _STRING_OR_UNDEFINED.sub(lambda found: found[1] or "null", script[start.end() :])
        return dict(json.JSONDecoder().raw_decode(text)[0])
    except (ValueError, RecursionError):
        return {}


class _Graph:
    """Reads both layouts: nested objects, and the older one with references by id and keys like `field(arguments)`."""

    def __init__(self, objects: dict[str, Any]) -> None:
        self._objects = objects

    def value(self, node: dict[str, Any], field: str) -> Any:
        return next((value for key, value in node.items() if re.split("[@(]", key)[0] == field), None)

    def children(self, node: dict[str, Any], field: str) -> list[dict[str, Any]]:
        value = self.value(node, field)
        found = [child for child in (value if isinstance(value, list) else [value]) if isinstance(child, dict)]
        return [self._objects.get(str(child.get("id")), {}) if child.get("type") == "id" else child for child in found]

    def text(self, node: dict[str, Any], field: str) -> str | None:
        return one_line("".join(str(self.value(part, "text") or "") for part in self.children(node, field)))

    def images(self, node: dict[str, Any], depth: int = 3) -> Iterator[dict[str, Any]]:
        if node.get("__typename") == "Image":
            yield node
        elif depth:
            for field in _PHOTO_FIELDS:
                for child in self.children(node, field):
                    yield from self.images(child, depth - 1)


def preloaded_story(html: str) -> tuple[list[str], list[Figure]]:
    script = html.partition("__preloadedData")[2].partition("</script>")[0]
    graph, body = _Graph(_object_after("initialState", script)), _object_after("sprinkledBody", script)
    paragraphs: list[str] = []
    figures = []
    for block in graph.children(graph.children({"body": body}, "body")[0], "content"):
        if block.get("__typename") in _TEXT_BLOCKS and (text := graph.text(block, "content")):
            paragraphs.append(text)
        for image in graph.images(block):
            sizes = [size for crop in graph.children(image, "crops") for size in graph.children(crop, "renditions")]
            legacy_caption = without_markup(str(image.get("legacyHtmlCaption") or ""))
            caption = graph.text(image, "caption") or one_line(legacy_caption)
            if url := best_crop([(size.get("url"), size.get("width")) for size in sizes]):
                figures.append(Figure((url,), caption, one_line(str(image.get("credit") or "")), len(paragraphs)))
    return paragraphs, figures
