"""The feature `entities`: a vector for each of the first entity mentions in an article (the paper's section 4.3.1)."""

import dataclasses
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.entities.linker import NAME_LABELS, link_mentions, mean_word_vector
from pipeline.features.base import Feature, Size
from pipeline.labels import LabelledArticles
from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings
from warehouse.items.features import EntityFeatures
from warehouse.items.labels import ArticleLabels, Mention
from warehouse.layout import ENTITY_FEATURES
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.schemas import STATISTICS, Statistic
from warehouse.trained.knowledge_base import KnowledgeBase, Layer, PredictorFigures, read_figures, read_layer
from warehouse.trained.vectors import Vectors, read_summary

_CHARACTERS_PER_MENTION = 70  # Measured on English news.


@dataclass(frozen=True)
class EntityEmbedder:
    """Gives a known entity its own vector, and any other mention the predictor's vector for its sentence."""

    knowledge: KnowledgeBase
    max_entities: int
    chunk_size = 128
    files = ()  # A run's folder has the knowledge base already.

    def identity(self) -> str:
        return self.knowledge.digest

    def __call__(self, articles: Sequence[tuple[str, ArticleLabels]]) -> list[bytes]:
        vectors = Vectors(self.knowledge.vectors)
        layer = read_layer(self.knowledge.predictor)
        return [self._embed(text, labels, vectors, layer).pack() for text, labels in articles]

    def _embed(self, text: str, labels: ArticleLabels, vectors: Vectors, layer: Layer) -> EntityFeatures:
        rows = link_mentions(labels.mentions, vectors)
        embedded = np.empty((min(len(rows), self.max_entities), vectors.width), np.float16)
        predicted: dict[str, np.ndarray] = {}  # The key is a sentence.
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
    """Return the sentence that a mention stands in, or both if spaCy ended a sentence in the middle of it."""
    first = bisect_right(sentences, mention.start, key=lambda span: span[0]) - 1
    last = bisect_right(sentences, mention.end - 1, key=lambda span: span[0]) - 1
    if last < 0:
        return mention.text
    return text[sentences[max(first, 0)][0] : sentences[last][1]]


def _encoder(settings: Settings, knowledge: KnowledgeBase | None) -> EntityEmbedder:
    assert knowledge is not None
    return EntityEmbedder(knowledge, settings.entities.max_entities)


def _size(settings: Settings) -> Size:
    return Size(settings.wikipedia.entity_width, settings.entities.max_entities, _CHARACTERS_PER_MENTION)


FEATURE = Feature(
    task="EmbedEntities",
    item_kind=ENTITY_FEATURES,
    key_column="article_key",
    encoder=_encoder,
    size=_size,
    group=lambda settings: settings.entities,
    unpack=EntityFeatures.unpack,
    quantised=False,
)


def embed_entities(workspace: Workspace, articles: LabelledArticles, knowledge: KnowledgeBase) -> WorkSummary:
    """Cache each article's entity vectors, and measure how many of its mentions the knowledge base has."""
    settings = workspace.settings.entities
    store = workspace.store(ENTITY_FEATURES, settings, knowledge.digest, articles.labels.name, settings.max_entities)
    embedder = EntityEmbedder(knowledge, settings.max_entities)
    summary = workspace.compute(store, articles, embedder, "Embedding entities", "articles")
    embedded = ((labels, EntityFeatures.unpack(store[key])) for key, (_, labels) in articles())
    STATISTICS.write(workspace.folder, _statistics(embedded, read_figures(knowledge.predictor)))
    return dataclasses.replace(summary, figures={"width": read_summary(knowledge.vectors).width})


def _statistics(articles: Iterable[tuple[ArticleLabels, EntityFeatures]], figures: PredictorFigures) -> list[Statistic]:
    """Return the coverage and the predictor's accuracy. A figure that could not be measured has no row."""
    seen: Counter[str] = Counter()
    known: Counter[str] = Counter()
    for labels, features in articles:
        for mention, is_known in zip(labels.mentions, features.in_kb.tolist(), strict=True):
            kinds = ["mentions", "names"] if mention.label in NAME_LABELS else ["mentions"]
            seen.update(kinds)
            if is_known:
                known.update(kinds)
    values = {
        "mentions": seen["mentions"],
        "names": seen["names"],
        **{f"% {kind} in the knowledge base": 100 * known[kind] / seen[kind] for kind in seen},
        "predictor's training texts": figures.training_texts,
        "predictor's held-out pairs": figures.held_out_pairs,
        "% held-out accuracy of the predictor": figures.accuracy,
        "% held-out accuracy of the untrained layer": figures.untrained_accuracy,
        "% held-out accuracy by chance": figures.chance,
    }
    return [
        Statistic(topic="knowledge", name=name, value=float(value))
        for name, value in values.items()
        if value is not None
    ]
