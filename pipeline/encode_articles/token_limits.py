"""How far each article is read."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.settings import Settings
from warehouse.hashing import digest
from warehouse.tables.records import RECORDS, article_texts

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore


def is_read_to_end(settings: Settings, position: int | None, *, has_photo: bool) -> bool:
    """A photo may stand beyond any token limit, or show something that is told there."""
    return bool(settings.decoder.use_position and position) or (settings.decoder.finds_subject and has_photo)


class TokenLimits:
    """An article that fits its limit is keyed as having none, so all the limits that it fits share its features."""

    def __init__(self, ingested: Path, settings: Settings, lengths: "ItemStore[bytes] | dict[str, bytes]") -> None:
        self._ingested = ingested
        self._settings = settings
        self._lengths = lengths
        records = RECORDS.read(ingested) if settings.decoder.use_position else ()
        self._whole = {
            each.article_key for each in records if is_read_to_end(settings, each.position, has_photo=bool(each.image))
        }

    def length(self, article_key: str) -> int:
        """Tokens in the whole article, with `<s>` and `</s>`; 0 if they have not been counted."""
        return int(self._lengths[article_key]) if article_key in self._lengths else 0

    def _limit(self, article_key: str) -> int | None:
        limit = None if article_key in self._whole else self._settings.text.text_tokens
        return None if limit and 0 < self.length(article_key) <= limit else limit

    def text_key(self, article_key: str) -> str:
        return digest(article_key, self._limit(article_key))

    def articles(self) -> Iterator[tuple[str, tuple[str, int | None]]]:
        return ((self.text_key(key), (text, self._limit(key))) for key, text in article_texts(self._ingested))
