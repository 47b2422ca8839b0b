"""From a row of any table to an entry."""

from collections.abc import Mapping
from typing import Any

from pipeline.sources.base import Entry, Unusable

_TEXT = ["article", "id", "article_id", "split", "date", "url", "headline", "image", "caption", "credit", "who", "when", "where"]


def entry_of(row: Mapping[str, Any], place: str) -> Entry | Unusable:
    values: dict[str, Any] = {
        name: None if row.get(name) is None or isinstance(row[name], bool) else str(row[name]) for name in _TEXT
    }
    position = row.get("position")
    return Entry(place=place, position=position if isinstance(position, int) else None, **values)
