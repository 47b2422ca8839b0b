"""Small rules that a whole build would follow just as smoothly if they were wrong."""

import pytest
import torch

from models.context import EOS, State
from models.search import beam
from models.training import Objective, warmup_then_decay
from pipeline.features.text import TokenLimits
from pipeline.ingest.normalise import derived_split
from pipeline.settings import resolve
from tests.models.making import make_captions, make_context, make_decoder
from warehouse.hashing import SetDigest, digest
from warehouse.stages.manifest import Recipe


def test_the_loss_is_in_bits_a_token(monkeypatch):
    decoder = make_decoder("paper")
    monkeypatch.setattr(decoder, "log_likelihoods", lambda captions, _: torch.full(captions.shape, 1 / 8).log())
    assert float(
        Objective(decoder, "true")(make_context(), make_captions(), torch.ones(3, 5)).caption
    ) == pytest.approx(3)


def test_the_rate_rises_and_then_falls_to_nothing():
    assert [warmup_then_decay(step, 6, 1 / 3) for step in range(7)] == [0.5, 1, 1, 0.75, 0.5, 0.25, 0]


def test_an_article_shares_its_features_only_if_it_fits(tmp_path):
    plan = TokenLimits(tmp_path, resolve({"text_tokens": 512}), {"fits": b"512", "over": b"513"})
    assert [plan.text_key(key) for key in ("fits", "over")] == [digest("fits", None), digest("over", 512)]


def test_derived_splits_never_move():
    # The second letter of train, val or test.
    assert "".join(derived_split(str(number))[1] for number in range(40)) == "rrrerrrrarrrrrrararrrrrrrrrraaerreaarrrr"


def test_beam_search_prefers_the_likelier_token_to_the_likelier_caption(monkeypatch):
    decoder, steps = make_decoder("paper"), iter([{5: 1.0}, {EOS: 0.6, 6: 0.4}, {7: 1.0}, {EOS: 1.0}])

    def step(tokens, _):
        chances = next(steps)
        return torch.tensor([[chances.get(token, 0.0) for token in range(9)]] * len(tokens))

    monkeypatch.setattr(decoder, "step", step)
    found = beam(decoder, State(make_context(), torch.ones(3, 5), slots=2), 9)
    assert [each.tokens for each in found] == [[5, 6, 7]] * 3


def test_two_equal_rows_do_not_cancel_in_a_digest():
    rows, seen = SetDigest(), set()
    for _ in range(3):
        seen.add(rows.hex())
        rows.add("the same")
    assert len(seen) == 3


def test_every_part_of_a_recipe_is_in_its_fingerprint():
    parts = {"stage": "A", "version": 1, "settings": {}, "inputs": {}}
    changes = [{}, {"stage": "B"}, {"version": 2}, {"settings": {"a": "1"}}, {"inputs": {"a": "1"}}]
    assert len({Recipe(**parts | change).fingerprint for change in changes}) == len(changes)
