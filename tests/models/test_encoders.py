import dataclasses
import io

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from transformers import BartForConditionalGeneration

from models.context import BOS, EOS, State
from models.mstr import read_articles, span_starts
from pipeline import sample
from pipeline.features.image_encoders import ResNetEncoder
from pipeline.features.text_encoder import TextEncoder
from pipeline.photos.prepare import prepare_photo
from pipeline.runtime.hardware import Hardware
from pipeline.settings import resolve
from pipeline.writers.loading import new_decoder
from tests.models.making import SOURCES, make_captions, make_context
from warehouse.errors import JoganicError
from warehouse.items.features import ArticleFeatures

CPU = Hardware("cpu", "float32")
JPEG = prepare_photo(next((sample.RECORDS.parent / "pictures").glob("ferry*")).read_bytes()).jpeg


@pytest.mark.parametrize(
    ("tokens", "starts"), [(511, [0]), (512, [0]), (513, [0, 1]), (1000, [0, 488]), (1400, [0, 444, 888])]
)
def test_mstr_is_the_mean_of_spans_encoded_alone(tokens, starts):
    encoder = TextEncoder(resolve({"preset": "tiny"}).text, CPU)
    text = "".join(np.random.default_rng(0).choice(list("abcdefg "), 1500))
    features, _ = map(ArticleFeatures.unpack, encoder([(text, tokens), ("A shorter neighbour.", tokens)]))
    ids = encoder.tokens.article(text, leading_space=False).ids[: tokens - 2]
    assert features.tokens.tolist() == [BOS, *ids, EOS]
    model = encoder.load().eval().requires_grad_(False)
    spans = [model(torch.tensor([[BOS, *ids[at : at + 510], EOS]])).last_hidden_state[0] for at in starts]
    inner = [
        torch.stack([span[1 + i - at] for at, span in zip(starts, spans, strict=True) if at <= i < at + 510]).mean(0)
        for i in range(len(ids))
    ]
    expected = torch.stack([spans[0][0], *inner, spans[-1][-1]]).numpy()
    assert (abs(features.vectors - expected) <= np.ptp(expected, 0) / 510 + 2e-3).all()


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=3), st.integers(512, 4096))
def test_every_token_keeps_its_place(lengths, batch_tokens):
    articles = [list(range(3, 3 + length)) for length in lengths]
    read = read_articles(lambda batches: [ids[..., None] for ids in batches], articles, batch_tokens)
    for tokens, vectors in zip(articles, read, strict=True):
        assert vectors[:, 0].tolist() == [BOS, *tokens, EOS]
        assert max(np.diff([0, *span_starts(len(tokens), 510)])) <= 488


def test_resnet152_from_a_local_file_equals_torchvisions(tmp_path):
    torch.manual_seed(0)
    stock = torchvision.models.resnet152()
    with torch.no_grad():
        for module in stock.modules():
            if isinstance(module, torch.nn.BatchNorm2d):  # so that folding has something to get wrong
                module.running_mean.normal_(0, 0.1), module.running_var.uniform_(1, 2), module.bias.normal_(0, 0.1)
                module.weight.uniform_(0.5, 1)
    torch.save(stock.eval().state_dict(), tmp_path / "weights.pth")
    options = {"preset": "paper", "image_weights": tmp_path / "weights.pth"}
    (grid,) = ResNetEncoder(resolve(options).images, CPU).grids([JPEG])
    pixels = torchvision.models.ResNet152_Weights.IMAGENET1K_V1.transforms()(Image.open(io.BytesIO(JPEG)))
    with torch.no_grad():
        expected = torch.nn.Sequential(*list(stock.children())[:-2])(pixels[None])[0].flatten(1).T
    assert grid.shape == (49, 2048)
    np.testing.assert_allclose(grid, expected, atol=1e-4 * float(expected.max()))
    with pytest.raises(JoganicError, match="does not hold resnet50 weights"):
        ResNetEncoder(resolve({**options, "image_encoder": "resnet50"}).images, CPU)([JPEG])


@torch.no_grad()
def test_the_newsroom_decoder_starts_as_plain_bart(bart):
    settings = resolve({"preset": "newsroom", "text_encoder": bart, "copy_pointer": False})
    ours, context, captions = new_decoder(settings, 260, SOURCES).eval(), make_context(), make_captions()
    context = dataclasses.replace(context, marks=torch.zeros(*context.tokens.shape, 6, dtype=torch.long))
    logits = BartForConditionalGeneration.from_pretrained(bart)(
        encoder_outputs=(context.text,),
        attention_mask=context.sources["text"].mask,
        decoder_input_ids=torch.cat([torch.tensor([[EOS, BOS]] * 3), captions[:, :-1]], 1),
    ).logits
    expected = logits[:, 1:].log_softmax(-1).gather(2, captions[..., None])[..., 0]
    torch.testing.assert_close(ours.log_likelihoods(captions, State(context, torch.rand(3, 5))), expected)


def test_the_paper_preset_is_the_papers():
    settings = resolve({"preset": "paper"})
    expected = {
        **{"image_encoder": "resnet152", "image_weights": "IMAGENET1K_V1", "entity_width": 300, "max_entities": 70},
        **{"text_encoder": "FacebookAI/roberta-large", "text_tokens": 1000, "decoder": "paper", "dropout": 0.1},
        **{"batch_size": 16, "learning_rate": 1e-4, "warmup": 0.05, "train_components": "predicted"},
        **{"steps": 6_600_000 // 16, "patience": 0},
        **{"copy_pointer": False, "use_position": False, "candidates": 0, "beam_size": 1, "photo_metadata": False},
    }
    assert {name: settings.flat()[name] for name in expected} == expected
    with torch.device("meta"):
        decoder = new_decoder(settings, 50_265, {"image": 2048, "text": 1024, "entities": 300})
    assert [block.convolution.kernel for block in (*decoder.shared, *decoder.last)] == [3, 7, 15, *[31] * 5]
    assert (decoder.config.width, decoder.config.heads, decoder.pointer, decoder.mark_bias) == (1024, 16, None, None)
    assert not decoder.config.per_active_component
    with torch.device("meta"):
        oracle = new_decoder(resolve({"preset": "paper", "train_components": "true"}), 50_265, decoder.config.sources)
    assert oracle.config == decoder.config
    assert round(sum(parameter.numel() for parameter in decoder.parameters()) / 1e6) == 287


@pytest.mark.gpu
def test_features_from_cuda_agree_with_the_cpus():
    settings, text = resolve({"preset": "tiny"}), [("The ferry is back.", 512)]
    grids = [
        ResNetEncoder(settings.images, hardware).grids([JPEG]).cpu().numpy() for hardware in (CPU, Hardware("cuda"))
    ]
    texts = [
        ArticleFeatures.unpack(TextEncoder(settings.text, each)(text)[0]).vectors for each in (CPU, Hardware("cuda"))
    ]
    for pair in (grids, texts):
        assert np.corrcoef(*(each.ravel().astype(float) for each in pair))[0, 1] > 0.999
