"""An article's entity features: a known entity's own vector, or else the predictor's for its sentence.

Caching each article's entity vectors, and measuring the knowledge base's coverage.
"""

import dataclasses
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.entities.linker import NAME_LABELS, link_mentions
from pipeline.entities.paragraphs import mean_word_vector
from pipeline.labels import LabelledArticles
from pipeline.runtime.workspace import Workspace
from warehouse.items.features import EntityFeatures
from warehouse.items.labels import ArticleLabels, Mention
from warehouse.layout import ENTITY_FEATURES
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.schemas import STATISTICS, Statistic
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.trained.predictor import Layer, PredictorFigures, read_figures, read_layer
from warehouse.trained.vectors import Vectors, read_summary


@dataclass(frozen=True)
class EntityEmbedder:
    knowledge: KnowledgeBase
    max_entities: int
    chunk_size = 128
    files = ()  # a run's folder has the knowledge base already

    def identity(self) -> str:
        return self.knowledge.digest

    def __call__(self, articles: Sequence[tuple[str, ArticleLabels]]) -> list[bytes]:
        vectors, layer = Vectors(self.knowledge.vectors), read_layer(self.knowledge.predictor)
        return [self._embed(text, labels, vectors, layer).pack() for text, labels in articles]

    def _embed(self, text: str, labels: ArticleLabels, vectors: Vectors, layer: Layer) -> EntityFeatures:
        rows = link_mentions(labels.mentions, vectors)
        embedded = np.empty((min(len(rows), self.max_entities), vectors.width), np.float16)
        predicted: dict[str, np.ndarray] = {}
        for index, row in enumerate(rows[: self.max_entities]):
            if row is not None:
                embedded[index] = vectors.take([row])[0]
                continue
            sentence = _sentence_of(labels.mentions[index], text, labels.sentences)
            if sentence not in predicted:
                mean = mean_word_vector(sentence, vectors)
                predicted[sentence] = layer.bias if mean is None else layer.weight @ mean + layer.bias
            embedded[index] = predicted[sentence]
        return EntityFeatures(embedded, np.array([row is not None for row in rows], bool))


def _sentence_of(mention: Mention, text: str, sentences: list[tuple[int, int]]) -> str:
    """The sentence that a mention stands in, or both if spaCy ended one in the middle of it."""
    first, last = (bisect_right(sentences, at, key=lambda span: span[0]) for at in (mention.start, mention.end - 1))
    spans = sentences[max(first - 1, 0) : last]
    return text[spans[0][0] : spans[-1][1]] if spans else mention.text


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
