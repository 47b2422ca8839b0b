"""Training the entity predictor, and measuring how well it ranks.

Choosing the texts that the predictor learns from, and storing its layer.
"""

import dataclasses
import logging
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from models.entity_predictor import EntityPredictor, ranked_first, ranking_loss
from pipeline.entities.linker import link_mentions
from pipeline.entities.paragraphs import Paragraph, collect_texts
from pipeline.labels import LabelledArticles
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from warehouse.hashing import digest
from warehouse.items.labels import ArticleLabels
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import RECORDS
from warehouse.trained.knowledge_base import linked_texts_file, predictor_folder, vectors_folder
from warehouse.trained.predictor import Layer, LinkedTexts, PredictorFigures, read_linked_texts, write_predictor
from warehouse.trained.runs import TRAINING_ARTICLES, TrainingArticle
from warehouse.trained.vectors import Vectors

log = logging.getLogger(__name__)
NEGATIVES = 50
MIN_TEXTS = 20
_BATCH_TEXTS = 64
_LEARNING_RATE = 1e-2
_TEXTS_FOR_SCALE = 2048


class RankingBatch(NamedTuple):
    """The arguments of `EntityPredictor.scores`."""

    means: torch.Tensor
    positives: torch.Tensor
    owners: torch.Tensor
    negatives: torch.Tensor
    real: torch.Tensor


def draw_negatives(entities: np.ndarray, present: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """NEGATIVES distinct `entities` that are not `present`, or as many as there are."""
    drawn = entities[random.choice(len(entities), min(len(entities), NEGATIVES + len(present)), replace=False)]
    return drawn[(drawn[:, None] != present).all(axis=1)][:NEGATIVES]


def batches(
    texts: LinkedTexts, chosen: np.ndarray, vectors: Vectors, random: np.random.Generator
) -> Iterator[RankingBatch]:
    for start in range(0, len(chosen), _BATCH_TEXTS):
        indices = chosen[start : start + _BATCH_TEXTS]
        present = [texts.entities_of(index) for index in indices]
        negatives = np.full((len(indices), NEGATIVES), -1)
        for row, entities in zip(negatives, present, strict=True):
            drawn = draw_negatives(vectors.entity_rows, entities, random)
            row[: len(drawn)] = drawn
        arrays = (
            texts.means[indices].astype(np.float32),
            vectors.take(np.concatenate(present)),
            np.repeat(np.arange(len(indices)), [len(entities) for entities in present]),
            vectors.take(negatives.clip(min=0).ravel()).reshape(*negatives.shape, -1),
            negatives >= 0,
        )
        yield RankingBatch(*map(torch.from_numpy, arrays))


def train_predictor(texts: LinkedTexts, vectors: Vectors, epochs: int) -> tuple[Layer, PredictorFigures]:
    model = EntityPredictor(vectors.width)
    usable = np.diff(texts.bounds) < len(vectors.entity_rows)  # a text that has every entity has no negative
    training, held_out = np.flatnonzero(usable & ~texts.held_out), np.flatnonzero(usable & texts.held_out)
    if len(training) < MIN_TEXTS:
        log.warning(
            "Only %d training paragraphs mention a known entity, so the entity predictor stays untrained: an unknown "
            "entity gets its sentence's mean word vector. With more articles, use --force TrainEntityPredictor.",
            len(training),
        )
        return _layer(model, 1.0), PredictorFigures()
    _fit(model, texts, training, vectors, epochs)
    figures = PredictorFigures(len(training))
    if len(held_out):
        pairs, accuracy, chance = _measure(model, texts, held_out, vectors)
        untrained = _measure(EntityPredictor(vectors.width), texts, held_out, vectors)[1]
        figures = PredictorFigures(len(training), pairs, accuracy, untrained, chance)
        message = "Entity predictor: %.1f%% held-out accuracy; untrained %.1f%%, chance %.1f%%"
        log.info(message, accuracy, untrained, chance)
    return _layer(model, _scale(model, texts, training, vectors)), figures


def _fit(model: EntityPredictor, texts: LinkedTexts, training: np.ndarray, vectors: Vectors, epochs: int) -> None:
    random = np.random.default_rng(0)
    steps = epochs * math.ceil(len(training) / _BATCH_TEXTS)
    optimiser = torch.optim.Adam(model.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    with progress("Training the entity predictor", steps, "steps") as advance:
        for _ in range(epochs):
            for batch in batches(texts, random.permutation(training), vectors, random):
                optimiser.zero_grad()
                ranking_loss(model.scores(*batch)).backward()
                optimiser.step()
                schedule.step()
                advance(1)


@torch.no_grad()
def _measure(
    model: EntityPredictor, texts: LinkedTexts, chosen: np.ndarray, vectors: Vectors
) -> tuple[int, float, float]:
    """The number of pairs, then the accuracy and chance in percent. Every model gets the same negatives."""
    pairs, hits, chance = 0, 0, 0.0
    for batch in batches(texts, chosen, vectors, np.random.default_rng(1)):
        pairs += len(batch.owners)
        hits += int(ranked_first(model.scores(*batch)).sum())
        chance += float((1 / (1 + batch.real.sum(dim=1)))[batch.owners].sum())
    return pairs, 100 * hits / pairs, 100 * chance / pairs


@torch.no_grad()
def _scale(model: EntityPredictor, texts: LinkedTexts, training: np.ndarray, vectors: Vectors) -> float:
    """The factor that makes predicted vectors as long as the entity vectors that they stand in for.

    Training lengthens them, since that sharpens the softmax. Scaling the whole layer changes no ranking.
    """
    sample = np.random.default_rng(2).permutation(training)[:_TEXTS_FOR_SCALE]
    predicted = model(torch.from_numpy(texts.means[sample].astype(np.float32))).norm(dim=1).mean()
    true = np.linalg.norm(vectors.take(texts.entities[texts.bounds[sample]]), axis=1).mean()
    return float(true) / float(predicted.clamp(min=1e-12))


def _layer(model: EntityPredictor, scale: float) -> Layer:
    return Layer(model.weight.detach().numpy() * scale, model.bias.detach().numpy() * scale)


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
