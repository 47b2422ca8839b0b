"""The order of the examples, and when training stops."""

import copy
import math
from itertools import chain
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.runtime.hardware import Hardware
from pipeline.settings import resolve
from pipeline.training import examples
from pipeline.training.examples import Batch, Example, Pick, schedule
from pipeline.training.loop import Trainer
from pipeline.writers.batches import StoredContext
from pipeline.writers.cache import SampleKeys
from tests.models.making import make_captions, make_context, make_decoder
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.trained.runs import RunFolder


def rows(count):
    return [Example(str(n), SampleKeys(digest(n // 2), "", None, None), "", (), 100 + n % 7) for n in range(count)]


@given(st.integers(1, 400), st.integers(1, 9), st.integers(0, 99))
def test_an_epoch_has_each_example_once_and_resumes_exactly(count, size, seed):
    steps = math.ceil(count / size)
    with patch.multiple(examples, SHUFFLE_WINDOW=64, _BLOCK_EXAMPLES=8):
        batches = list(schedule(rows(count), size, seed, 0, 2 * steps))
        assert list(schedule(rows(count), size, seed, steps // 2, 2 * steps)) == batches[steps // 2 :]
    assert sorted(chain(*batches[:steps])) == sorted(chain(*batches[steps:])) == list(map(Pick, range(count)))


def test_a_window_of_a_large_set_reads_few_ranges_of_keys(monkeypatch):
    monkeypatch.setattr(examples, "SHUFFLE_WINDOW", 64)
    monkeypatch.setattr(examples, "_BLOCK_EXAMPLES", 16)
    found = rows(640)
    keys, order = (
        sorted(row.keys.article_key for row in found),
        [pick.row for pick in chain(*schedule(found, 8, 0, 0, 80))],
    )
    windows = [{keys.index(found[at].keys.article_key) // 16 for at in order[n : n + 64]} for n in range(0, 640, 64)]
    assert {len(ranges) for ranges in windows} == {4} and windows[0] != {0, 1, 2, 3}


class SameBatch(torch.utils.data.Dataset):
    rows = rows(3)

    def __len__(self):
        return 3

    def __getitem__(self, _):
        context = make_context()
        stored = StoredContext(context.sources, {}, context.tokens, context.marks)
        return Batch(stored, make_captions(length=4), torch.ones(3, 5))


def trainer(**options):
    settings = resolve({"steps": 10, "validate_every": 1, **options}).training
    return Trainer(make_decoder("paper"), SameBatch(), SameBatch(), settings, Hardware("cpu", "float32"))


def test_training_stops_when_patience_runs_out_and_keeps_the_best_weights(tmp_path, monkeypatch):
    training, losses, weights = trainer(patience=2), iter([3.0, 4.0, 2.0, 2.5, 2.0, 1.0]), []

    def validation_loss():
        weights.append(copy.deepcopy(training.decoder.state_dict()))
        return next(losses)

    monkeypatch.setattr(training, "validation_loss", validation_loss)
    history = training.fit(RunFolder(tmp_path))
    assert (history.step, history.best_step, history.best_loss) == (5, 3, 2.0)
    torch.testing.assert_close(training.decoder.state_dict(), weights[2], atol=0, rtol=0)
    assert any(not torch.equal(value, weights[4][name]) for name, value in weights[2].items())


def test_a_patience_of_zero_trains_to_the_end(tmp_path, monkeypatch):
    training = trainer(patience=0)
    monkeypatch.setattr(training, "validation_loss", lambda: 1.0)
    assert training.fit(RunFolder(tmp_path)).step == training.steps


def test_training_that_has_diverged_stops(tmp_path):
    training = trainer()
    next(training.decoder.parameters()).data.fill_(math.nan)
    with pytest.raises(JoganicError, match="diverged"):
        training.fit(RunFolder(tmp_path))
    assert training.history.step == 5
