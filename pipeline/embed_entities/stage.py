"""Caching each article's entity vectors, and measuring the knowledge base's coverage."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator

from pipeline.embed_entities.embedder import EntityEmbedder
from pipeline.label_components.stage import LabelledArticles
from pipeline.support.workspace import Workspace
from pipeline.train_entity_predictor.linker import NAME_LABELS
from warehouse.items.features import EntityFeatures
from warehouse.items.labels import ArticleLabels
from warehouse.layout import ENTITY_FEATURES
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.schemas import STATISTICS, Statistic
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.trained.predictor import PredictorFigures, read_figures
from warehouse.trained.vectors import read_summary


def embed_entities(workspace: Workspace, articles: LabelledArticles, knowledge: KnowledgeBase) -> WorkSummary:
    group, limit = workspace.settings.entities, workspace.settings.entities.max_entities
    store = workspace.store(ENTITY_FEATURES, group, knowledge.digest, articles.labels.name, limit)
    summary = workspace.compute(store, articles, EntityEmbedder(knowledge, limit), "Embedding entities", "articles")
    embedded = ((labels, EntityFeatures.unpack(store[key])) for key, (_, labels) in articles())
    STATISTICS.write(workspace.folder, knowledge_statistics(embedded, read_figures(knowledge.predictor)))
    return dataclasses.replace(summary, figures={"width": read_summary(knowledge.vectors).width})


def knowledge_statistics(
    articles: Iterable[tuple[ArticleLabels, EntityFeatures]], figures: PredictorFigures
) -> Iterator[Statistic]:
    """Coverage, and the predictor's accuracy. A figure that could not be measured has no row."""
    seen: Counter[str] = Counter()
    known: Counter[str] = Counter()
    for labels, features in articles:
        for mention, in_kb in zip(labels.mentions, features.in_kb.tolist(), strict=True):
            for kind in ("mentions", "names") if mention.label in NAME_LABELS else ("mentions",):
                seen[kind] += 1
                known[kind] += in_kb
    values = {
        **{kind: seen[kind] for kind in ("mentions", "names")},
        **{f"% {kind} in the knowledge base": 100 * known[kind] / seen[kind] for kind in seen},
        "predictor's training texts": figures.training_texts,
        "predictor's held-out pairs": figures.held_out_pairs,
        "% held-out accuracy of the predictor": figures.accuracy,
        "% held-out accuracy of the untrained layer": figures.untrained_accuracy,
        "% held-out accuracy by chance": figures.chance,
    }
    for name, value in values.items():
        if value is not None:
            yield Statistic(topic="knowledge", name=name, value=float(value))
