"""Small rules that a whole build would follow just as smoothly if they were wrong."""

import pytest
import torch

from models.objective import Objective
from models.optimizer import warmup_then_decay
from pipeline.reading import ReadingPlan
from pipeline.settings import resolve
from pipeline.sources.normalising import derived_split
from tests.models.making import make_captions, make_context, make_decoder
from warehouse.hashing import digest
from warehouse.layout import DataDir


def test_the_loss_is_in_bits_a_token(monkeypatch):
    decoder = make_decoder("paper")
    monkeypatch.setattr(decoder, "log_likelihoods", lambda captions, _: torch.full(captions.shape, 1 / 8).log())
    assert float(
        Objective(decoder, "true")(make_context(), make_captions(), torch.ones(3, 5)).caption
    ) == pytest.approx(3)


def test_the_rate_rises_and_then_falls_to_nothing():
    assert [warmup_then_decay(step, 6, 1 / 3) for step in range(7)] == [0.5, 1, 1, 0.75, 0.5, 0.25, 0]


def test_the_newest_copy_of_an_item_wins(tmp_path):
    store = DataDir(tmp_path).blobs("kind", "store")
    for value in (b"old", b"new"):
        with store.writer() as writer:
            writer.put(digest("key"), value)
    assert store[digest("key")] == b"new"


def test_an_article_shares_its_features_only_if_it_fits(tmp_path):
    plan = ReadingPlan(tmp_path, resolve({"text_tokens": 512}), {"fits": b"512", "over": b"513"})
    assert [plan.text_key(key) for key in ("fits", "over")] == [digest("fits", None), digest("over", 512)]


def test_derived_splits_never_move():
    # The second letter of train, val or test.
    assert "".join(derived_split(str(number))[1] for number in range(40)) == "rrrerrrrarrrrrrararrrrrrrrrraaerreaarrrr"
