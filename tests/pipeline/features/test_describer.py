"""The vision model, with random weights: what it may say, and that sharing work changes nothing."""

import io
import re

import pytest
import torch
from PIL import Image

from pipeline import sample
from pipeline.features.describer import QUESTIONS, Describer
from pipeline.features.descriptions import Description
from pipeline.runtime.hardware import Hardware

JPEGS = [path.read_bytes() for path in sorted((sample.RECORDS.parent / "pictures").iterdir())[:6]]


@pytest.fixture(scope="module")
def describer(vision_model):
    return Describer(str(vision_model), Hardware("cpu", "float32"))


def plain_answer(describer, jpeg, question):
    """Ask one question of one photo with transformers' own `generate`, under the same bars."""
    inputs = describer.processor(text=describer.prompt(question), images=[Image.open(io.BytesIO(jpeg))])
    inputs = inputs.convert_to_tensors("pt")
    start, full_stop = inputs.input_ids.shape[1], describer.processor.tokenizer.convert_tokens_to_ids(".")
    output = describer.model.generate(
        **inputs,
        max_new_tokens=28,
        min_new_tokens=question.fewest_tokens,
        eos_token_id=full_stop,
        logits_processor=[lambda _, logits: logits + describer.token_bias],
    )
    text = describer.processor.tokenizer.decode(output[0, start:])
    return question.opening + text if text.endswith(".") else ""


def test_it_says_what_stock_generation_says(describer):
    ours = [Description.unpack(item) for item in describer(JPEGS)]
    assert ours == [tuple(plain_answer(describer, jpeg, question) for question in QUESTIONS) for jpeg in JPEGS]
    assert len({description.scene for description in ours}) > 2


def test_it_cannot_write_a_name_a_number_or_lettering(describer):
    tokenizer = describer.processor.tokenizer
    allowed = [tokenizer.decode([token]) for token in torch.isfinite(describer.token_bias).nonzero()[:, 0].tolist()]
    assert " the" in allowed and not {" two", " that"} & set(allowed)
    assert not re.search(r"[A-Z\d\"“:<]", "".join(allowed))
