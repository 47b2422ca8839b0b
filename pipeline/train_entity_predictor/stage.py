"""Choosing the texts that the predictor learns from, and storing its layer."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pipeline.label_components.stage import LabelledArticles
from pipeline.support.workspace import Workspace
from pipeline.train_entity_predictor.linker import link_mentions
from pipeline.train_entity_predictor.training import train_predictor
from pipeline.train_wikipedia2vec.paragraphs import Paragraph, collect_texts
from warehouse.hashing import digest
from warehouse.items.labels import ArticleLabels
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import RECORDS
from warehouse.trained.knowledge_base import linked_texts_file, predictor_folder, vectors_folder
from warehouse.trained.predictor import read_linked_texts, write_predictor
from warehouse.trained.runs import TRAINING_ARTICLES, TrainingArticle
from warehouse.trained.vectors import Vectors


def train_entity_predictor(workspace: Workspace, source: Path, articles: LabelledArticles | None) -> WorkSummary:
    """Learn from the training `articles`, or without them from the dump's links. `source` has the vectors."""
    vectors = Vectors(vectors_folder(source))
    if articles is None:
        texts = read_linked_texts(linked_texts_file(source))
    else:
        wanted = {record.article_key for record in RECORDS.read(articles.ingested) if record.split == "train"}
        TRAINING_ARTICLES.write(workspace.folder, (TrainingArticle(article_key=key) for key in sorted(wanted)))
        texts = collect_texts(article_paragraphs((each for key, each in articles() if key in wanted), vectors), vectors)
    layer, figures = train_predictor(texts, vectors, workspace.settings.predictor.predictor_epochs)
    digests = {"predictor": write_predictor(predictor_folder(workspace.folder), layer, figures)}
    return WorkSummary(digests=digests, computed=figures.training_texts, figures=dataclasses.asdict(figures))


def article_paragraphs(articles: Iterable[tuple[str, ArticleLabels]], vectors: Vectors) -> Iterator[Paragraph]:
    for text, labels in articles:
        page = digest(text)
        links = list(zip(labels.mentions, link_mentions(labels.mentions, vectors), strict=True))
        for line in re.finditer(r"[^\n]+", text):
            rows = {row for mention, row in links if row is not None and line.start() <= mention.start < line.end()}
            yield Paragraph(page, line.group(), rows)
