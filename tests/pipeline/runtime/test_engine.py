"""The encoders' quick engines against float32."""

import logging
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from pipeline import sample
from pipeline.features.image_encoders import ResNetEncoder
from pipeline.features.text_encoder import TextEncoder
from pipeline.features.transformers_encoders import PassageEncoder, SiglipEncoder
from pipeline.runtime import engine
from pipeline.runtime.engine import IMAGE_COSINE, TEXT_COSINE, Applied, Probe, best_engine, centred_cosine, quantise
from pipeline.runtime.hardware import Hardware, processor_features
from pipeline.settings import resolve
from warehouse.errors import JoganicError
from warehouse.items.features import Quantised

pytestmark = pytest.mark.skipif("avx2" not in processor_features(), reason="needs an x86 processor")
needs_bfloat16 = pytest.mark.skipif(Hardware("cpu").dtype != torch.bfloat16, reason="needs a processor with bfloat16")
BFLOAT16 = Hardware("cpu", "bfloat16")
FLOAT32 = Hardware("cpu", "float32")
TORCH = Hardware("cpu", "float32", "torch")


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(engine, "_LEAST_PARAMETERS", 0)


def network(call=lambda model, x: model(x)):
    torch.manual_seed(0)
    return Applied(nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128)), call)


def probe(least_cosine):
    return lambda: Probe([torch.randn(1, 50, 128)], least_cosine, free_axis=1)


@needs_bfloat16
@pytest.mark.parametrize(("least_cosine", "precision"), [(0.99, "bfloat16"), (0.999999, "float32")])
def test_the_quickest_precision_that_is_close_enough_is_chosen(least_cosine, precision):
    chosen = best_engine(network(), probe(least_cosine), BFLOAT16)
    assert chosen.name == f"cpu {precision}, OpenVINO"
    inputs = [torch.randn(1, length, 128) for length in (5, 90, 33)]
    assert centred_cosine(torch.cat(chosen.map(inputs), 1), network()(torch.cat(inputs, 1))) >= least_cosine


@pytest.mark.parametrize(
    ("features", "precision", "least_cosine", "expected"),
    [
        (["avx512_vnni"], "auto", 0.99, "all layers in int8"),
        (["avx512_vnni"], "auto", 0.999999, "cpu float32, OpenVINO"),
        (["avx512_vnni"], "float32", 0.99, "cpu float32, OpenVINO"),
        (["avx512_vnni", "amx_bf16"], "auto", 0.99, f"{Hardware('cpu').describe()}, OpenVINO"),
        ([], "auto", 0.99, f"{Hardware('cpu').describe()}, OpenVINO"),
    ],
)
def test_eight_bits_are_used_only_where_they_are_quicker_allowed_and_close_enough(
    features, precision, least_cosine, expected, monkeypatch
):
    monkeypatch.setattr(engine, "processor_features", lambda: ["avx2", *features])
    given, x = network(), torch.randn(1, 33, 128)
    chosen = best_engine(given, probe(least_cosine), Hardware("cpu", precision))
    assert expected in chosen.name
    assert centred_cosine(chosen.map([x])[0], network()(x)) >= least_cosine
    assert torch.equal(given(x), network()(x)), "the network that was given is not rounded"


def test_an_image_encoders_first_layers_are_never_rounded(siglip, monkeypatch):
    monkeypatch.setattr(engine, "processor_features", lambda: ["avx2", "avx512_vnni"])
    monkeypatch.setattr("pipeline.features.image_encoders.IMAGE_PROBE_COSINE", 0)
    settings = resolve({"image_encoder": "siglip", "image_weights": siglip})
    assert "most layers in int8" in SiglipEncoder(settings.images, Hardware("cpu")).runs_on


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_rounding_on_the_device_equals_the_warehouses(device):
    torch.manual_seed(0)
    vectors = torch.randn(3, 40, 9) * torch.tensor([0, 1e-3, 1, 1, 1, 5, 30, 300, 1]) + 2
    for rows in (1, 40):
        for ours, item in zip(quantise(vectors[:, :rows].to(device)), vectors[:, :rows].numpy(), strict=True):
            np.testing.assert_array_equal(ours.as_array(), Quantised.of(item).as_array())
    for value in (torch.nan, 1e6):
        vectors[1, 2, 3] = value
        with pytest.raises(JoganicError, match="does not fit"):
            quantise(vectors.to(device))


def test_torch_takes_over_with_a_warning_where_openvino_is_missing(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "openvino", None)
    chosen = best_engine(network(), probe(0.9), FLOAT32)
    assert chosen.name == "cpu float32" and "which failed" in caplog.text
    x = torch.randn(1, 9, 128)
    assert torch.equal(chosen.map([x])[0], network()(x))


def test_a_graph_that_is_right_only_at_the_traced_size_is_refused(caplog):
    by_size = network(lambda model, x: model(x) if x.shape[1] < 9 else -model(x))
    with caplog.at_level(logging.INFO):
        assert best_engine(by_size, probe(0.9), FLOAT32).name == "cpu float32"
    assert "whose cosine" in caplog.text


@pytest.mark.parametrize("hardware", [FLOAT32, pytest.param(BFLOAT16, marks=needs_bfloat16)], ids=Hardware.describe)
@pytest.mark.parametrize("model", ["bart", "resnet", "siglip", "siglip without patches", "passages"])
def test_each_encoder_stays_within_its_bound_of_torchs_float32(model, hardware, bart, siglip):
    options = {"text_encoder": bart, "image_encoder": "siglip", "image_weights": siglip}
    settings = resolve(options | {"image_patches": model == "siglip"})
    jpegs = [path.read_bytes() for path in sorted(sample.RECORDS.with_name("pictures").glob("*.jpg"))[:3]]
    texts = sample.articles()[:3]

    def features_on(hardware):
        if model == "bart":
            encoder = TextEncoder(settings.text, hardware)
            return encoder, torch.cat(encoder.read([encoder.tokenise(text).ids for text in texts]))
        if model == "passages":
            encoder = PassageEncoder(SiglipEncoder(settings.images, hardware))
            return encoder, encoder.vectors(encoder.ids([*texts, "A", "Two"])).float()
        if model.startswith("siglip"):
            encoder = SiglipEncoder(settings.images, hardware)
        else:
            encoder = ResNetEncoder(resolve({"preset": "tiny"}).images, hardware)
        return encoder, encoder.grids(jpegs)

    quick, features = features_on(hardware)
    plain, exact = features_on(TORCH)
    assert (quick.runs_on, plain.runs_on) == (f"{hardware.describe()}, OpenVINO", "cpu float32")
    assert quick.identity() == plain.identity()
    if hardware == FLOAT32:
        torch.testing.assert_close(features, exact, atol=2e-3, rtol=0)
    else:
        assert not torch.allclose(features, exact, atol=1e-4)
        assert centred_cosine(features, exact) >= (TEXT_COSINE if model in ("bart", "passages") else IMAGE_COSINE)


def test_openvino_reports_no_usage_and_leaves_logging_alone(tmp_path):
    code = """
import logging, sys, torch
sys.addaudithook(lambda event, _: event.startswith(("socket.connect", "socket.getaddr", "os.fork")) and print(event))
from pipeline.runtime.engine import OpenVinoEngine, Precision
OpenVinoEngine(torch.nn.ReLU(), torch.ones(2), None, Precision(torch.float32))
print(logging.getLogger().handlers, logging.getLogger().level, sys.modules["openvino_telemetry"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env={"HOME": str(tmp_path)})
    assert (done.stdout, [*tmp_path.glob("intel*")]) == ("[] 30 None\n", [])
