import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.entities import linker
from pipeline.entities.linker import Paragraph, collect_texts
from pipeline.entities.predictor import (
    EntityPredictor,
    batches,
    draw_negatives,
    ranked_first,
    ranking_loss,
    train_predictor,
)


@given(st.integers(1, 120), st.data())
def test_negatives_are_distinct_entities_that_the_text_lacks(count, data):
    entities = np.arange(count) * 2 + 7
    present = data.draw(st.sets(st.sampled_from(entities.tolist()), min_size=1))
    drawn = draw_negatives(entities, np.array(sorted(present)), np.random.default_rng(count)).tolist()
    assert set(drawn) <= set(entities.tolist()) - present
    assert len(set(drawn)) == len(drawn) == min(50, count - len(present))


def test_every_absent_entity_is_equally_likely_as_a_negative():
    random = np.random.default_rng(0)
    counts = np.bincount(np.concatenate([draw_negatives(np.arange(102), np.array([0, 1]), random) for _ in range(400)]))
    assert counts[2:].min() > 160 and counts[2:].max() < 240


def test_loss_is_equation_3_over_the_true_entity_and_its_negatives(store):
    # With under 51 entities, the negatives are exactly those that the text lacks.
    vectors = store(["a", "b", "c"], [f"E{number}" for number in range(6)])
    paragraphs = [Paragraph("p", "A b, b unknown", {3, 5}), Paragraph("p", "c", {4, 5, 6, 7, 8})]
    model = EntityPredictor(8)
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    (batch,) = batches(collect_texts(paragraphs, vectors), np.arange(2), vectors, np.random.default_rng(0))

    matrix, losses = vectors.keyed.vectors, []
    for paragraph, words in zip(paragraphs, ([0, 1, 1], [2]), strict=True):
        text = model.weight.detach().numpy() @ matrix[words].mean(axis=0) + model.bias.detach().numpy()
        others = sum(math.exp(matrix[row] @ text) for row in range(3, 9) if row not in paragraph.entities)
        for row in paragraph.entities:
            true = math.exp(matrix[row] @ text)
            losses.append(-math.log(true / (true + others)))
    assert ranking_loss(model.scores(batch)).item() == pytest.approx(np.mean(losses), rel=2e-3)


def test_a_tie_is_not_a_hit():
    assert ranked_first(torch.tensor([[0.0, 0.0, -1.0], [1.0, 0.0, -torch.inf]])).tolist() == [False, True]


def rotated(store):
    """Each entity's vector is a rotation of its word's, which the untrained layer cannot know."""
    random = np.random.default_rng(0)
    words = random.normal(size=(100, 16))
    matrix = np.concatenate([words, words @ np.linalg.qr(random.normal(size=(16, 16)))[0]])
    vectors = store([f"w{n}" for n in range(100)], [f"E{n}" for n in range(100)], matrix)
    pairs = enumerate(random.integers(100, size=(1500, 2)).tolist())
    return vectors, [Paragraph(str(page), f"w{n} w{n} w{n} w{noise}", {100 + n}) for page, (n, noise) in pairs]


def test_the_stored_layer_beats_chance_and_the_untrained_layer(store):
    vectors, paragraphs = rotated(store)
    texts = collect_texts(paragraphs, vectors)
    layer, figures = train_predictor(texts, vectors, epochs=8)
    assert figures.chance == pytest.approx(100 / 51)
    assert figures.untrained_accuracy < 15 and figures.accuracy > 85
    assert (figures.training_texts, figures.held_out_pairs) == ((~texts.held_out).sum(), texts.held_out.sum())
    predicted, entities = texts.means @ layer.weight.T + layer.bias, vectors.take(vectors.entity_rows)
    assert ((predicted @ entities.T).argmax(axis=1) + 100 == texts.entities).mean() > 0.8
    assert np.linalg.norm(predicted, axis=1).mean() == pytest.approx(np.linalg.norm(entities, axis=1).mean(), rel=0.05)


def test_held_out_texts_do_not_shape_the_layer(store):
    vectors, paragraphs = rotated(store)
    texts = collect_texts(paragraphs[:300], vectors)
    changed = texts._replace(means=np.where(texts.held_out[:, None], -texts.means, texts.means))
    (first, before), (second, after) = (train_predictor(each, vectors, epochs=1) for each in (texts, changed))
    assert np.array_equal(first.weight, second.weight) and before != after


def test_too_few_texts_leave_the_identity_and_no_accuracy(store, caplog):
    vectors, paragraphs = rotated(store)
    layer, figures = train_predictor(collect_texts(paragraphs[:5], vectors), vectors, epochs=1)
    assert np.array_equal(layer.weight, np.eye(16)) and not layer.bias.any()
    assert figures.accuracy is None and "stays untrained" in caplog.text


def test_reading_stops_at_the_limit_of_texts(store, monkeypatch):
    monkeypatch.setattr(linker, "MAX_TEXTS", 7)
    vectors, paragraphs = rotated(store)
    assert len(collect_texts(paragraphs, vectors).means) == 7
