"""The neural entity predictor (the paper's section 4.3.1, equation 3), which gives an unknown entity a vector.

A text's vector t is a linear layer over its mean word vector. Training raises P(e | t), the softmax of e . t over an
entity e of the text and some "negatives" that are not in it. Shapes: T texts, P pairs of a text and one of its
entities, K negatives for a text.
"""

import dataclasses
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.entities.linker import Paragraph, collect_texts, link_mentions, paragraphs_of
from pipeline.labels import LabelledArticles
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from warehouse.hashing import digest
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import RECORDS
from warehouse.trained.knowledge_base import (
    Layer,
    LinkedTexts,
    PredictorFigures,
    linked_texts_file,
    predictor_folder,
    read_linked_texts,
    vectors_folder,
    write_predictor,
)
from warehouse.trained.runs import TRAINING_ARTICLES, TrainingArticle
from warehouse.trained.vectors import Vectors

log = logging.getLogger(__name__)

NEGATIVES = 50
MIN_TEXTS = 20
_BATCH_TEXTS = 64
_LEARNING_RATE = 1e-2
_TEXTS_FOR_SCALE = 2048


class RankingBatch(NamedTuple):
    means: Tensor  # [T, width]
    positives: Tensor  # [P, width], the vector of each pair's entity
    text_of_pair: Tensor  # [P]
    negatives: Tensor  # [T, K, width]
    is_negative: Tensor  # [T, K], false where there were too few entities to draw from


class EntityPredictor(nn.Module):
    """The linear layer, which starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.eye(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, means: Tensor) -> Tensor:
        return nn.functional.linear(means, self.weight, self.bias)

    def scores(self, batch: RankingBatch) -> Tensor:
        """Return [P, 1 + K]: the score of each pair's entity, and then those of its text's negatives."""
        texts = self(batch.means)
        positive = (batch.positives * texts[batch.text_of_pair]).sum(-1, keepdim=True)
        negative = torch.einsum("tkw,tw->tk", batch.negatives, texts).masked_fill(~batch.is_negative, -torch.inf)
        return torch.cat([positive, negative[batch.text_of_pair]], dim=1)

    def as_layer(self, scale: float = 1.0) -> Layer:
        return Layer(self.weight.detach().numpy() * scale, self.bias.detach().numpy() * scale)


def ranking_loss(scores: Tensor) -> Tensor:
    """Return the mean of -log P(e | t)."""
    return -scores.log_softmax(dim=1)[:, 0].mean()


def ranked_first(scores: Tensor) -> Tensor:
    """Say for each pair whether its entity outranks all the negatives. A tie is a miss."""
    return (scores[:, :1] > scores[:, 1:]).all(dim=1)


def draw_negatives(entities: np.ndarray, present: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return NEGATIVES distinct `entities` that are not `present`, or as many as there are."""
    drawn = entities[random.choice(len(entities), min(len(entities), NEGATIVES + len(present)), replace=False)]
    return drawn[(drawn[:, None] != present).all(axis=1)][:NEGATIVES]


def batches(
    texts: LinkedTexts, chosen: np.ndarray, vectors: Vectors, random: np.random.Generator
) -> Iterator[RankingBatch]:
    """Yield the texts whose indices are `chosen`, each with newly drawn negatives."""
    for start in range(0, len(chosen), _BATCH_TEXTS):
        indices = chosen[start : start + _BATCH_TEXTS]
        present = [texts.entities_of(index) for index in indices]
        negatives = np.full((len(indices), NEGATIVES), -1)  # A -1 stays where there are too few to draw.
        for row, entities in zip(negatives, present, strict=True):
            drawn = draw_negatives(vectors.entity_rows, entities, random)
            row[: len(drawn)] = drawn
        yield RankingBatch(
            means=torch.from_numpy(texts.means[indices]).float(),
            positives=torch.from_numpy(vectors.take(np.concatenate(present))),
            text_of_pair=torch.from_numpy(np.repeat(np.arange(len(indices)), [len(rows) for rows in present])),
            negatives=torch.from_numpy(vectors.take(negatives.clip(min=0).ravel())).view(*negatives.shape, -1),
            is_negative=torch.from_numpy(negatives >= 0),
        )


def train_predictor(texts: LinkedTexts, vectors: Vectors, epochs: int) -> tuple[Layer, PredictorFigures]:
    """Return the trained layer, and how well it ranks on the held-out texts."""
    model = EntityPredictor(vectors.width)
    has_negatives = np.diff(texts.bounds) < len(vectors.entity_rows)  # Some entity is not in the text.
    training = np.flatnonzero(has_negatives & ~texts.held_out)
    held_out = np.flatnonzero(has_negatives & texts.held_out)
    if len(training) < MIN_TEXTS:
        log.warning(
            "Only %d training paragraphs mention a known entity, so the entity predictor stays untrained: an unknown "
            "entity gets its sentence's mean word vector. With more articles, use --force TrainEntityPredictor.",
            len(training),
        )
        return model.as_layer(), PredictorFigures()
    _fit(model, texts, training, vectors, epochs)
    figures = PredictorFigures(len(training))
    if len(held_out):
        pairs, accuracy, chance = _measure(model, texts, held_out, vectors)
        _, untrained, _ = _measure(EntityPredictor(vectors.width), texts, held_out, vectors)
        figures = PredictorFigures(len(training), pairs, accuracy, untrained, chance)
        message = "Entity predictor: %.1f%% held-out accuracy; untrained %.1f%%, chance %.1f%%"
        log.info(message, accuracy, untrained, chance)
    return model.as_layer(_scale(model, texts, training, vectors)), figures


def _fit(model: EntityPredictor, texts: LinkedTexts, training: np.ndarray, vectors: Vectors, epochs: int) -> None:
    random = np.random.default_rng(0)
    steps = epochs * math.ceil(len(training) / _BATCH_TEXTS)
    optimiser = torch.optim.Adam(model.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, start_factor=1.0, end_factor=0.0, total_iters=steps)
    with progress("Training the entity predictor", steps, "steps") as advance:
        for _ in range(epochs):
            for batch in batches(texts, random.permutation(training), vectors, random):
                optimiser.zero_grad()
                ranking_loss(model.scores(batch)).backward()
                optimiser.step()
                schedule.step()
                advance(1)


@torch.no_grad()
def _measure(
    model: EntityPredictor, texts: LinkedTexts, chosen: np.ndarray, vectors: Vectors
) -> tuple[int, float, float]:
    """Return the number of pairs, and the accuracy and chance in percent. Every model gets the same negatives."""
    pairs = hits = 0
    hits_by_chance = 0.0
    for batch in batches(texts, chosen, vectors, np.random.default_rng(1)):
        pairs += len(batch.text_of_pair)
        hits += int(ranked_first(model.scores(batch)).sum())
        candidates = 1 + batch.is_negative.sum(dim=1)
        hits_by_chance += float((1 / candidates)[batch.text_of_pair].sum())
    return pairs, 100 * hits / pairs, 100 * hits_by_chance / pairs


@torch.no_grad()
def _scale(model: EntityPredictor, texts: LinkedTexts, training: np.ndarray, vectors: Vectors) -> float:
    """Return the factor that makes predicted vectors as long as the entity vectors that they stand in for.

    Training lengthens them, since that sharpens the softmax. Scaling the whole layer changes no ranking.
    """
    drawn = np.random.default_rng(2).permutation(training)[:_TEXTS_FOR_SCALE]
    predicted_length = model(torch.from_numpy(texts.means[drawn]).float()).norm(dim=1).mean()
    first_entities = texts.entities[texts.bounds[drawn]]
    true_length = np.linalg.norm(vectors.take(first_entities), axis=1).mean()
    return float(true_length) / float(predicted_length.clamp(min=1e-12))


def _article_paragraphs(articles: LabelledArticles, keys: set[str], vectors: Vectors) -> Iterator[Paragraph]:
    for key, (text, labels) in articles():
        if key in keys:
            starts = [mention.start for mention in labels.mentions]
            links = list(zip(starts, link_mentions(labels.mentions, vectors), strict=True))
            yield from paragraphs_of(digest(text), text, links)


def train_entity_predictor(workspace: Workspace, source: Path, articles: LabelledArticles | None) -> WorkSummary:
    """Learn from the training `articles`, or without them from the dump's links. `source` has the vectors."""
    vectors = Vectors(vectors_folder(source))
    if articles is None:
        texts = read_linked_texts(linked_texts_file(source))
    else:
        keys = {record.article_key for record in RECORDS.read(articles.ingested) if record.split == "train"}
        TRAINING_ARTICLES.write(workspace.folder, (TrainingArticle(article_key=key) for key in sorted(keys)))
        texts = collect_texts(_article_paragraphs(articles, keys, vectors), vectors)
    layer, figures = train_predictor(texts, vectors, workspace.settings.predictor.predictor_epochs)
    digests = {"predictor": write_predictor(predictor_folder(workspace.folder), layer, figures)}
    return WorkSummary(digests=digests, computed=figures.training_texts, figures=dataclasses.asdict(figures))
