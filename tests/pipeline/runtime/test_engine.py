"""The encoders' quick engines against float32."""

import copy
import logging
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from models.eight_bit import EightBitLinear, PairedEightBitLinear, calibrate
from models.kernels import has_onednn
from pipeline import sample
from pipeline.features.passage_encoder import PassageEncoder
from pipeline.features.resnet import ResNetEncoder
from pipeline.features.siglip import SiglipEncoder
from pipeline.features.text_encoder import TextEncoder
from pipeline.runtime import engine
from pipeline.runtime.engine import Applied, Trial, best_engine, centred_cosine
from pipeline.runtime.hardware import Hardware
from pipeline.settings import resolve

pytestmark = pytest.mark.skipif(not has_onednn(), reason="needs an x86 processor")
AUTO, EXACT, PLAIN = Hardware("cpu"), Hardware("cpu", "float32"), Hardware("cpu", "float32", "torch")


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(engine, "_LEAST_PARAMETERS", 0)


def tokens(count):
    """Like RoBERTa's: one channel is far from zero, and another varies far more than the rest."""
    x = torch.randn(1, count, 64)
    x[..., 3] += 300
    x[..., 7] *= 30
    return x


def network():
    torch.manual_seed(0)
    return Applied(nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64)), lambda model, x: model(x))


@pytest.mark.parametrize("kind", [EightBitLinear, PairedEightBitLinear])
@given(st.sampled_from([32, 64, 96]), st.integers(2, 40), st.integers(0, 99))
@torch.no_grad()
def test_eight_bits_keep_the_small_channels_beside_large_ones(kind, outputs, count, seed):
    torch.manual_seed(seed)
    layer, x = nn.Linear(64, outputs), tokens(count)
    layer.weight[:, 7] /= 30
    rounded = kind(layer, calibrate(layer, tokens(200))[""])
    assert (rounded(x) - layer(x)).std() < 0.04 * layer(tokens(200)).std(1).mean()


@pytest.mark.parametrize("kind", [EightBitLinear, PairedEightBitLinear])
@torch.no_grad()
def test_a_channel_that_was_silent_in_calibration_does_not_swamp_the_rest(kind):
    torch.manual_seed(0)
    layer, calibration, x = nn.Linear(64, 64), torch.randn(200, 64), torch.randn(50, 64)
    calibration[:, 5] = 0
    assert centred_cosine(kind(layer, calibrate(layer, calibration)[""])(x), layer(x)) > 0.999


@torch.no_grad()
def test_the_largest_codes_do_not_overflow():
    layer = nn.Linear(64, 64, bias=False)
    layer.weight.fill_(1)
    signs = torch.tensor([1.0, -1.0]).repeat(32)[:, None].expand(64, 64)
    rounded = PairedEightBitLinear(layer, calibrate(layer, signs)[""])
    torch.testing.assert_close(rounded(signs), layer(signs), rtol=0.02, atol=0)


@pytest.mark.parametrize("dot_product", [False, True])
def test_the_quickest_way_that_is_close_enough_is_chosen(dot_product, monkeypatch):
    monkeypatch.setattr(engine, "has_eight_bit_dot_product", lambda: dot_product)
    exact, inputs = network(), [tokens(count) for count in (5, 90, 33)]
    for least, name in ((0.9, f"cpu int8, {'OpenVINO' if dot_product else 'oneDNN'}"), (0.999999, "cpu float32, Open")):
        chosen = best_engine(network(), lambda least=least: Trial(tokens(200), tokens(50), least, 1), AUTO)
        assert chosen.name.startswith(name)
        assert centred_cosine(torch.cat(chosen.map(inputs), 1), exact(torch.cat(inputs, 1))) >= least


def test_when_no_way_works_the_network_is_left_as_it_was(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pipeline.runtime.openvino_engine", None)
    monkeypatch.setattr(engine, "has_eight_bit_dot_product", lambda: False)  # so that one way needs no OpenVINO
    ours, x = network(), tokens(9)
    with caplog.at_level(logging.INFO):
        assert best_engine(ours, lambda: Trial(tokens(200), tokens(50), 0.9999999, 1), AUTO) is None
    assert "whose cosine" in caplog.text and "OpenVINO, which failed" in caplog.text
    assert torch.equal(ours(x), network()(x))


def test_a_graph_that_is_right_only_at_the_traced_size_is_refused():
    fixed = Applied(copy.deepcopy(network().network), lambda model, x: model(x) * (1 if x.shape[1] < 9 else -1))
    assert best_engine(fixed, lambda: Trial(tokens(200), tokens(50), 0.9, 1), EXACT) is None


def test_each_encoder_gives_torchs_features(bart, siglip):
    pictures = sorted(sample.RECORDS.with_name("pictures").glob("*.jpg"))
    jpegs, texts = [path.read_bytes() for path in pictures[:3]], sample.articles()[:3]
    settings = resolve({"text_encoder": bart, "image_encoder": "siglip", "image_weights": siglip})
    resnet = resolve({"image_encoder": "tiny", "image_weights": "random"}).images
    for make, use in (
        (lambda on: TextEncoder(settings.text, on), lambda e: torch.cat(e.read([e.tokenise(x).ids for x in texts]))),
        (lambda on: ResNetEncoder(resnet, on), lambda e: torch.tensor(e.grids(jpegs))),
        (lambda on: SiglipEncoder(settings.images, on), lambda e: torch.tensor(e.grids(jpegs))),
        (lambda on: PassageEncoder(SiglipEncoder(settings.images, on)), lambda e: e.vectors([*texts, "A", "Two"])),
    ):
        quick, plain = make(EXACT), make(PLAIN)
        assert (quick.runs_on, plain.runs_on) == ("cpu float32, OpenVINO", "cpu float32")
        assert quick.identity() == plain.identity()
        torch.testing.assert_close(use(quick), use(plain), atol=2e-3, rtol=0)


def test_openvino_reports_no_usage_and_leaves_logging_alone(tmp_path):
    code = """
import logging, sys, torch
sys.addaudithook(lambda event, _: event.startswith(("socket.connect", "socket.getaddr", "os.fork")) and print(event))
from pipeline.runtime.openvino_engine import compiled
compiled(torch.nn.ReLU(), torch.ones(2), None, torch.float32, 1)
print(logging.getLogger().handlers, logging.getLogger().level, sys.modules["openvino_telemetry"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env={"HOME": str(tmp_path)})
    assert (done.stdout, [*tmp_path.glob("intel*")]) == ("[] 30 None\n", [])
