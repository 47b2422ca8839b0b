"""How far each article is read."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.settings import Settings
from warehouse.hashing import digest
from warehouse.records import ARTICLES, RECORDS


def token_limit(settings: Settings, *, has_inner_photo: bool) -> int | None:
    """A photo may stand beyond any limit. So where positions are used, its article is read to the end."""
    return None if has_inner_photo and settings.decoder.use_position else settings.text.text_tokens


class ReadingPlan:
    def __init__(self, ingested: Path, settings: Settings) -> None:
        self._ingested = ingested
        self._settings = settings
        records = RECORDS.read(ingested) if settings.decoder.use_position else ()
        self._with_inner_photo = {record.article_key for record in records if record.position}

    def _limit(self, article_key: str) -> int | None:
        return token_limit(self._settings, has_inner_photo=article_key in self._with_inner_photo)

    def text_key(self, article_key: str) -> str:
        return digest(article_key, self._limit(article_key))

    def articles(self) -> Iterator[tuple[str, tuple[str, int | None]]]:
        for article in ARTICLES.read(self._ingested):
            yield self.text_key(article.article_key), (article.text, self._limit(article.article_key))
