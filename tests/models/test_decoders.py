import dataclasses

import pytest
import torch
from torch import nn

from models import search
from models.attention import CrossAttention
from models.context import EOS, PAD, FeatureBatch, State
from models.paper_decoder import DynamicConvolution
from models.training import Objective
from tests.models.making import VARIANTS, VOCABULARY, make_captions, make_context, make_decoder

ALPHA = torch.tensor([[1.0, 0, 1, 0, 1], [0, 0, 0, 0, 0], [0.3, 0.9, 0.1, 0.5, 0.7]])
every_decoder = pytest.mark.parametrize("variant", VARIANTS)


@pytest.fixture(params=[False, True], ids=["projected", "folded"])
def either_attention(request, monkeypatch):
    monkeypatch.setattr(CrossAttention, "folds", lambda *_: request.param)


@every_decoder
def test_no_future_token_leaks(variant):
    decoder, context, captions = make_decoder(variant), make_context(), make_captions()
    changed = captions.clone()
    changed[:, 10:-1] = 3 + (changed[:, 10:-1] + 1) % 50
    first, second = (decoder.log_likelihoods(each, State(context, ALPHA)) for each in (captions, changed))
    torch.testing.assert_close(first[:, :10], second[:, :10])
    assert not torch.allclose(first[:, -1], second[:, -1])


@every_decoder
@pytest.mark.usefixtures("either_attention")
def test_padding_and_neighbours_change_nothing(variant):
    decoder, context, captions = make_decoder(variant), make_context(), make_captions()
    captions[1, 6], captions[1, 7:] = EOS, PAD
    noisy = {
        name: FeatureBatch(torch.where(mask[..., None], x, 99.0), mask) for name, (x, mask) in context.sources.items()
    }
    batched = decoder.log_likelihoods(captions, State(dataclasses.replace(context, sources=noisy), ALPHA))
    alone = context.map(lambda x: x[1:2])
    cut = alone.map(lambda x: x[:, :5])
    alone = dataclasses.replace(cut, sources=alone.sources | {"text": cut.sources["text"]})
    expected = decoder.log_likelihoods(captions[1:2, :7], State(alone, ALPHA[1:2]))
    torch.testing.assert_close(batched[1, :7], expected[0])
    assert not batched[1, 7:].any()


@every_decoder
@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.usefixtures("either_attention")
def test_decoding_step_by_step_equals_the_full_pass(variant, slots):
    decoder, context, captions = make_decoder(variant), make_context(), make_captions(3 * slots)
    repeated = State(context.map(lambda x: x.repeat_interleave(slots, 0)), ALPHA.repeat_interleave(slots, 0))
    full = decoder.log_likelihoods(captions, repeated)
    state, tokens = State(context, ALPHA, slots), torch.tensor(decoder.prompt).expand(len(captions), -1)
    with torch.no_grad():
        for step in range(captions.shape[1]):
            probabilities, tokens = decoder.step(tokens, state), captions[:, step : step + 1]
            torch.testing.assert_close(probabilities.sum(1), torch.ones(len(captions)))
            torch.testing.assert_close(probabilities.gather(1, tokens)[:, 0].log(), full[:, step], atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("variant", ["paper", "pointer"])
@pytest.mark.parametrize("component", range(5))
def test_a_zero_weight_removes_its_block(variant, component):
    decoder, context, captions = make_decoder(variant), make_context(), make_captions()
    alpha = torch.ones(3, 5)
    alpha[0, component] = 0
    before = decoder.log_likelihoods(captions, State(context, alpha))
    with torch.no_grad():
        for parameter in decoder.last[component].parameters():
            parameter.add_(torch.randn_like(parameter))
    after = decoder.log_likelihoods(captions, State(context, alpha))
    assert torch.equal(before[0], after[0])
    assert not torch.allclose(before[1], after[1])


@every_decoder
@pytest.mark.parametrize("guide", ["predicted", "true", "mixed"])
def test_no_entity_no_photo_and_no_component_still_train(variant, guide):
    decoder, context = make_decoder(variant, disturbed=False), make_context(entities=(0, 0, 0))
    objective, captions = Objective(decoder, guide), make_captions(length=6)
    optimizer, losses = torch.optim.Adam(decoder.parameters(), 3e-3), []
    for _ in range(5):
        loss = objective(context, captions, torch.zeros(3, 5))
        optimizer.zero_grad()
        (loss.caption + loss.components).backward()
        optimizer.step()
        losses.append(loss.caption.item())
    assert losses[-1] < losses[0]
    assert all(parameter.isfinite().all() for parameter in decoder.parameters())


@every_decoder
def test_padding_stays_finite_in_float16(variant):
    context = make_context()
    sources = {
        name: FeatureBatch(x if name == "text" else x.half(), mask) for name, (x, mask) in context.sources.items()
    }
    halved = dataclasses.replace(context, sources=sources)
    with torch.autocast("cpu", torch.float16):
        loss = Objective(make_decoder(variant), "true")(halved, make_captions(length=6), torch.ones(3, 5))
    assert loss.caption.isfinite()


def state_for(context, x):
    state = State(context, ALPHA[: len(x)])
    state.set_padding(x)
    return state


@every_decoder
def test_folded_attention_has_the_losses_and_gradients_of_the_plain_form(variant, monkeypatch):
    context, captions, found = make_context(), make_captions(), []
    captions[1, 6], captions[1, 7:] = EOS, PAD
    for folds in (False, True):
        monkeypatch.setattr(CrossAttention, "folds", lambda *_, folds=folds: folds)
        decoder = make_decoder(variant)
        likelihoods = decoder.log_likelihoods(captions, State(context, ALPHA))
        likelihoods.mean().backward()
        found.append([likelihoods, *(parameter.grad for parameter in decoder.parameters())])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_only_long_sources_with_few_captions_are_folded():
    attention, context = CrossAttention(1024, 1024, 16, 0.0, spare_slots=True), make_context()
    cases = [(1000, 1), (1000, 16), (49, 1)]
    folded = [attention.folds(torch.empty(1, size, 1024), State(context, ALPHA, slots)) for size, slots in cases]
    assert folded == [True, False, False]


@pytest.mark.usefixtures("either_attention")
def test_attention_equals_torchs():
    torch.manual_seed(0)
    ours, context, x = CrossAttention(16, 6, 2, 0.0, spare_slots=True), make_context(), torch.randn(3, 4, 16)
    theirs = nn.MultiheadAttention(16, 2, add_bias_kv=True, add_zero_attn=True, kdim=6, vdim=6, batch_first=True)
    projections = ours.q_proj, ours.k_proj, ours.v_proj
    for projection in projections:
        nn.init.normal_(projection.bias)
    theirs.load_state_dict(
        {f"{name}_proj_weight": each.weight for name, each in zip("qkv", projections, strict=True)}
        | {"in_proj_bias": torch.cat([each.bias for each in projections])}
        | {"bias_k": ours.spare[0][None, None], "bias_v": ours.spare[1][None, None]}
        | {f"out_proj.{name}": value for name, value in ours.out_proj.state_dict().items()}
    )
    source, mask = context.sources["entities"]
    torch.testing.assert_close(
        ours(x.flatten(0, 1), FeatureBatch(source, mask), state_for(context, x)),
        theirs(x, source, source, ~mask)[0].flatten(0, 1),
    )


def test_dynamic_convolution_equals_its_definition():
    torch.manual_seed(0)
    layer, x = DynamicConvolution(8, 3, 2, 0.0), torch.randn(1, 5, 8)
    taps, earlier = layer.taps(x)[0].view(5, 2, 3).softmax(-1), torch.cat([torch.zeros(2, 8), x[0]]).view(7, 2, 4)
    expected = torch.stack([sum(taps[t, :, k, None] * earlier[t + k] for k in range(3)) for t in range(5)])
    torch.testing.assert_close(layer(x[0], state_for(make_context(), x)), expected.flatten(1))


@every_decoder
@torch.no_grad()
@pytest.mark.usefixtures("either_attention")
def test_searches_agree_and_report_true_likelihoods(variant):
    decoder, context = make_decoder(variant), make_context()
    greedy = search.greedy(decoder, State(context, ALPHA), 8)
    assert [each.tokens for each in search.beam(decoder, State(context, ALPHA), 8)] == [each.tokens for each in greedy]
    coldest = search.sample(decoder, State(context, ALPHA, 3), torch.zeros(3, 3, 8), 1.0)
    assert [photo[2].tokens for photo in coldest] == [each.tokens for each in greedy]
    for photo, found in enumerate(search.beam(decoder, State(context, ALPHA, 4), 8)):
        state = State(context.map(lambda x, photo=photo: x[[photo]]), ALPHA[[photo]])
        total = decoder.log_likelihoods(torch.tensor([found.tokens + [EOS] * found.finished]), state).sum()
        assert float(total) == pytest.approx(found.log_prob, abs=1e-3)
        assert max(found.tokens) < VOCABULARY


@every_decoder
@torch.no_grad()
def test_a_prefix_binds_its_own_slot_alone_and_counts_in_its_likelihood(variant):
    decoder, context = make_decoder(variant), make_context()
    greedy = search.greedy(decoder, State(context, ALPHA), 8)
    prefixes = torch.tensor([[PAD, PAD], [7, 5]]).expand(3, 2, 2)
    sampled = search.sample(decoder, State(context, ALPHA, 2), torch.zeros(3, 2, 8), 1.0, prefixes)
    for photo, (free, bound) in enumerate(sampled):
        assert (free.tokens, bound.tokens[:2]) == (greedy[photo].tokens, [7, 5])
        state = State(context.map(lambda x, photo=photo: x[[photo]]), ALPHA[[photo]])
        total = decoder.log_likelihoods(torch.tensor([bound.tokens + [EOS] * bound.finished]), state).sum()
        assert float(total) == pytest.approx(bound.log_prob, abs=1e-3)


@pytest.mark.gpu
@every_decoder
def test_cuda_agrees_with_the_cpu(variant):
    decoder, context, captions = make_decoder(variant), make_context(), make_captions()
    expected = decoder.log_likelihoods(captions, State(context, ALPHA))
    state = State(context.map(lambda x: x.cuda()), ALPHA.cuda())
    torch.testing.assert_close(
        decoder.cuda().log_likelihoods(captions.cuda(), state).cpu(), expected, atol=1e-2, rtol=0
    )


@pytest.mark.parametrize("variant", ["pointer", "bart"])
def test_a_shortlist_writes_what_the_whole_vocabulary_would_and_never_a_barred_token(variant):
    decoder, context, draws = make_decoder(variant), make_context(), torch.rand(3, 2, 8)

    def written(**restricted):
        found = search.sample(decoder, State(context, torch.ones(3, 5), 2, **restricted), draws, 1.0)
        return [[each.tokens for each in photo] for photo in found]

    with torch.no_grad():
        assert written(shortlist=torch.arange(VOCABULARY), barred=torch.zeros(3, VOCABULARY, dtype=bool)) == written()
        shortlist = torch.cat([torch.arange(3), context.tokens.flatten()]).unique()
        barred = torch.stack([~torch.isin(shortlist, own) & (shortlist > 2) for own in context.tokens])
        for captions, own in zip(written(shortlist=shortlist, barred=barred), context.tokens.tolist(), strict=True):
            assert {token for caption in captions for token in caption} <= set(own)
