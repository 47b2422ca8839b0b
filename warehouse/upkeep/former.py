"""The articles that gc has dropped from every table, so that `forget` still knows them. It holds only digests."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.stages.manifest import Output
from warehouse.tables.records import RECORDS
from warehouse.tables.table import Table


@dataclass(frozen=True, kw_only=True, slots=True, order=True)
class FormerArticle:
    article: Annotated[str, "Digest of its id"]
    article_key: Annotated[str, "Digest of a text that it had"]


FORMER_ARTICLES = Table("former_articles", FormerArticle)


def articles_in(outputs: Iterable[Output]) -> Iterator[FormerArticle]:
    pairs = chain.from_iterable(RECORDS.values(each.folder, "article_id", "article_key") for each in outputs)
    return (FormerArticle(article=digest(name), article_key=key) for name, key in pairs)


def note_former(data: DataDir, articles: Iterable[FormerArticle]) -> None:
    known = set(FORMER_ARTICLES.read(data.root))
    if new := set(articles) - known:
        FORMER_ARTICLES.write(data.root, sorted(known | new))
