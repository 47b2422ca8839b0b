"""Each tuned path against its plain form."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel

from benchmarks.stock import PlainBertAdam, StockDecoder
from models import search
from models.attention import CrossAttention
from models.context import EOS, PAD, State
from models.training import BertAdam
from pipeline.features.text_encoder import TextEncoder
from pipeline.features.tokenizer import TextTokenizer
from pipeline.runtime.hardware import Hardware
from pipeline.settings import resolve
from pipeline.writers.batches import make_context
from pipeline.writers.cache import FeatureCache, SampleKeys
from tests.models import making
from warehouse.errors import JoganicError
from warehouse.items.features import ArticleFeatures, Quantised

CPU = Hardware("cpu", "float32")


@pytest.mark.parametrize("variant", making.VARIANTS)
@torch.no_grad()
def test_a_frozen_decoder_writes_what_the_plain_one_does(variant):
    plain, context, alpha = making.make_decoder(variant), making.make_context(), torch.ones(3, 5)
    frozen = CPU.freeze(making.make_decoder(variant))
    for ours, theirs in zip(*(search.greedy(each, State(context, alpha), 8) for each in (frozen, plain)), strict=True):
        assert ours.tokens == theirs.tokens
        assert ours.log_prob == pytest.approx(theirs.log_prob, abs=1e-3)


@pytest.mark.parametrize("family", ["roberta", "bart", "longformer"])
@torch.no_grad()
def test_an_encoder_equals_transformers(family, bart, tmp_path):
    folder, tokens, length = bart if family == "bart" else tmp_path, TextTokenizer.of_bytes(), 300
    if family != "bart":
        length = 900 if family == "longformer" else length  # past RoBERTa's limit, and still one span
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        more = {"attention_window": 32, "max_position_embeddings": 1026, "initializer_range": 0.3}
        torch.manual_seed(0)
        AutoModel.from_config(AutoConfig.for_model(family, vocab_size=len(tokens), **sizes, **more)).save_pretrained(
            folder
        )
        tokens.save(folder / "tokenizer.json")
    text = "".join(np.random.default_rng(0).choice(list("abcdefg "), length))
    encoder = TextEncoder(resolve({"text_encoder": folder}).text, CPU)
    features, _ = map(ArticleFeatures.unpack, encoder([(text, None), ("A shorter neighbour.", None)]))
    stock = AutoModel.from_pretrained(folder)
    stock = stock.get_encoder() if family == "bart" else stock
    expected = stock(input_ids=torch.tensor(features.tokens)[None].long()).last_hidden_state[0].numpy()
    assert len(expected) >= length + 2
    assert (abs(features.vectors - expected) <= np.ptp(expected, 0) / 510 + 2e-3).all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_fused_optimiser_equals_the_plain_one(device):
    torch.manual_seed(0)
    pair = [nn.Parameter(torch.ones(40, 3, device=device)) for _ in range(2)]
    optimizers = [
        kind([each], 0.1, weight_decay=0.1) for kind, each in zip((BertAdam, PlainBertAdam), pair, strict=True)
    ]
    for scale in (1.0, 1e-3, 5.0, 1e-4):  # clipped, and not
        gradient = scale * torch.randn_like(pair[0])
        for parameter, optimizer in zip(pair, optimizers, strict=True):
            parameter.grad = gradient.clone()
            optimizer.step()
    torch.testing.assert_close(*pair)


@torch.no_grad()
def test_the_decoder_equals_the_benchmarks_stock_one():
    ours, context, captions = making.make_decoder("paper"), making.make_context(), making.make_captions()
    captions[1, 6], captions[1, 7:] = EOS, PAD
    stock, alpha = StockDecoder(ours).eval(), torch.rand(3, 5)
    expected = stock.log_likelihoods(captions, context, alpha)
    torch.testing.assert_close(ours.log_likelihoods(captions, State(context, alpha)), expected, atol=1e-4, rtol=1e-4)
    written = stock.greedy(context, alpha, torch.tensor([9, 9, 9]))
    assert [each.tokens for each in search.greedy(ours, State(context, alpha), 3)] == [each[:3] for each in written]


@given(st.integers(1, 60), st.integers(1, 9), st.floats(1e-2, 1e3), st.integers(0, 99))
def test_quantising_is_within_half_a_level_of_each_channel(rows, width, scale, seed):
    random = np.random.default_rng(seed)
    values = (scale * random.normal(size=(rows, width)) * random.choice([0, 0.01, 1], width)).astype(np.float32)
    restored = Quantised.unpack(Quantised.of(values).as_array()).vectors
    assert (abs(restored - values) <= np.ptp(values, 0) / 509 + abs(values).max(0) / 1000 + 1e-7).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e6])
def test_what_cannot_be_quantised_is_refused(value):
    with pytest.raises(JoganicError, match="does not fit"):
        Quantised.of(np.array([[0.0], [value]], np.float32))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_batch_restores_what_was_cached(desk, device):
    task = desk.task("BuildFeatures")
    cache = FeatureCache(desk.data, task.result.stores, task.settings.features_read)
    batch = [cache[SampleKeys.of(sample)] for sample in desk.samples().values()]
    context = make_context(batch, task.settings.decoder, {"image": 32, "text": 32, "entities": 16}).to(
        torch.device(device), torch.float32
    )
    for row, features in enumerate(batch):
        for name, (vectors, mask) in context.sources.items():
            np.testing.assert_allclose(vectors[row][mask[row]].cpu(), features.items[name].vectors, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_a_whole_build_runs_on_cuda(desk, precision):
    done = desk.build(device="cuda", precision=precision, force="EncodeImages,EncodeArticles", candidates=2, epochs=3)
    assert done["ScoreCaptions"] == 8
    assert desk.task("TrainDecoder", epochs=3).result.figures["hardware"].startswith("cuda")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("variant", ["pointer", "bart"])
def test_bfloat16_trains_and_writes_close_to_float32(variant, folds, device, monkeypatch):
    monkeypatch.setattr(CrossAttention, "folds", lambda *_: folds)
    mixed, decoder, context = Hardware(device, "bfloat16"), making.make_decoder(variant), making.make_context()
    captions, alpha = making.make_captions(length=8), torch.ones(3, 5)
    captions[1, 4], captions[1, 5:] = EOS, PAD
    expected = decoder.log_likelihoods(captions, State(context, alpha))
    inputs = context.map(lambda x: x.to(device, mixed.dtype if x.is_floating_point() else None)), alpha.to(device)
    with mixed.autocast():
        found = decoder.to(device).log_likelihoods(captions.to(device), State(*inputs))
    found.sum().backward()
    torch.testing.assert_close(found.cpu(), expected, atol=0.3, rtol=0)
    assert all(each.grad.isfinite().all() for each in decoder.parameters() if each.grad is not None)
    with torch.inference_mode(), mixed.autocast():
        written = search.greedy(mixed.freeze(decoder, decoder.token_matrices()), State(*inputs), 4)
    # Near ties may fall either way. So float32 judges the captions that were written, and its own best ones.
    exact = making.make_decoder(variant)
    tokens = [torch.tensor(each.tokens + [EOS] * each.finished) for each in written]
    judged = exact.log_likelihoods(pad_sequence(tokens, True, PAD), State(context, alpha)).sum(1)
    assert [each.log_prob for each in written] == pytest.approx(judged.tolist(), abs=0.3)
    first = exact.log_likelihoods(torch.stack([each[:1] for each in tokens]), State(context, alpha))[:, 0]
    best = [each.log_prob for each in search.greedy(exact, State(context, alpha), 1)]
    assert first.tolist() == pytest.approx(best, abs=0.2)
