"""TrainEntityPredictor's work."""

import re
from collections.abc import Iterable, Iterator

from pipeline.train_entity_predictor.linker import link_mentions
from pipeline.train_wikipedia2vec.paragraphs import Paragraph
from warehouse.hashing import digest
from warehouse.items.labels import ArticleLabels
from warehouse.trained.vectors import Vectors


def article_paragraphs(articles: Iterable[tuple[str, ArticleLabels]], vectors: Vectors) -> Iterator[Paragraph]:
    for text, labels in articles:
        page = digest(text)
        links = list(zip(labels.mentions, link_mentions(labels.mentions, vectors), strict=True))
        for line in re.finditer(r"[^\n]+", text):
            rows = {row for mention, row in links if row is not None and line.start() <= mention.start < line.end()}
            yield Paragraph(page, line.group(), rows)
