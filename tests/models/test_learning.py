"""A task in which the photo decides one word, the article another, and the template whether a third is written."""

import itertools

import pytest
import torch

from models import search
from models.context import EOS, PAD, Context, FeatureBatch, State
from models.training import BertAdam, Objective, warmup_then_decay
from tests.models.making import SOURCES, make_decoder

THING, NAME, DAY = 10, 20, 30  # the first token of each part
CASES = list(itertools.product(range(4), range(4), range(2)))
UNSEEN = [case for case in CASES if case[0] == case[1]]
SEEN = [case for case in CASES if case not in UNSEEN]


def batch(cases):
    things, names, dated = torch.tensor(cases).T
    image, text = (0.2 * torch.randn(len(cases), 4, SOURCES[name]) for name in ("image", "text"))
    image[range(len(cases)), torch.randint(4, things.shape), things] += 3
    text[range(len(cases)), torch.randint(1, 4, names.shape), names] += 3
    full, entities = torch.ones(len(cases), 4, dtype=torch.bool), torch.zeros(len(cases), 4, SOURCES["entities"])
    sources = {
        "image": FeatureBatch(image, full),
        "text": FeatureBatch(text, full),
        "entities": FeatureBatch(entities, ~full),
    }
    context = Context(sources, tokens=full * 5, marks=full[..., None] * 0)
    ends = torch.tensor([[EOS, PAD], [DAY, EOS]])[dated]
    templates = torch.tensor([[1.0, 0, 0, 0, 0], [1, 1, 0, 0, 0]])[dated]
    return context, torch.cat([torch.stack([THING + things, NAME + names], 1), ends], 1), templates


@pytest.fixture(scope="module")
def decoder():
    decoder = make_decoder("paper", disturbed=False, width=32, per_active_component=True)
    objective, optimizer, steps = Objective(decoder, "true"), BertAdam(decoder.parameters(), 0), 160
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 2e-3 * warmup_then_decay(step, steps, 0.1)
        optimizer.zero_grad()
        objective(*batch(SEEN * 2)).caption.backward()
        optimizer.step()
    return decoder


@pytest.mark.parametrize("zeroed", [None, "image", "text", "template"])
@torch.no_grad()
def test_unseen_cases_are_right_and_a_zeroed_input_loses_only_its_part(decoder, zeroed):
    torch.manual_seed(3)
    cases = UNSEEN * 4
    context, _, templates = batch(cases)
    if zeroed == "template":
        templates[:, 1] = 0
    elif zeroed:
        context = context.zeroed([zeroed])
    written = [found.tokens for found in search.greedy(decoder, State(context, templates), 6)]
    marks = [
        (THING + thing in tokens, NAME + name in tokens, (DAY in tokens) == dated)
        for (thing, name, dated), tokens in zip(cases, written, strict=True)
    ]
    for part, share in zip(("image", "text", "template"), torch.tensor(marks).float().mean(0), strict=True):
        assert share <= 0.5 if part == zeroed else share == 1, (part, written)
