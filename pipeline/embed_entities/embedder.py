"""An article's entity features: a known entity's own vector, or else the predictor's for its sentence."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.train_entity_predictor.linker import link_mentions
from pipeline.train_wikipedia2vec.paragraphs import mean_word_vector
from warehouse.items.features import EntityFeatures
from warehouse.items.labels import ArticleLabels, Mention
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.trained.predictor import Layer, read_layer
from warehouse.trained.vectors import Vectors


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
