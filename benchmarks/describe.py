"""Describing 24 photos, against stock transformers: `python -m benchmarks.describe FOLDER_OF_PHOTOS`.

The stock side calls `generate` for one photo and one question at a time. It has our model, precision, single tile,
prompts, barred tokens and full stop, so both sides write the same words but for near ties. Loading is not timed.
"""

import io
import sys
import time
from pathlib import Path
from statistics import fmean, median

import tasks  # noqa: F401  Importing it sets the process up as a build does.

# isort: split
from more_itertools import chunked
from PIL import Image

from pipeline.features.describer import QUESTIONS, Describer
from pipeline.features.descriptions import Description
from pipeline.photos.prepare import prepare_photo
from pipeline.runtime.hardware import Hardware, dtype_name
from pipeline.settings.drafting import VISION_MODEL

PHOTOS = 24
TURNS = 3


def ours(describer, jpegs):
    items = [item for chunk in chunked(jpegs, describer.chunk_size) for item in describer(chunk)]
    return [answer for item in items for answer in Description.unpack(item)]


def stock(describer, jpegs):
    processor, hardware = describer.processor, describer.hardware
    answers = []
    for jpeg in jpegs:
        for question in QUESTIONS:
            photo = Image.open(io.BytesIO(jpeg)).convert("RGB")
            inputs = processor(text=describer.prompt(question), images=[photo], return_tensors="pt")
            tokens = describer.model.generate(
                **inputs.to(hardware.device, hardware.dtype),
                do_sample=False,
                min_new_tokens=question.fewest_tokens,
                max_new_tokens=28,
                eos_token_id=processor.tokenizer.convert_tokens_to_ids("."),
                logits_processor=[lambda _, logits: logits + describer.token_bias],
            )
            answers.append(question.opening + processor.tokenizer.decode(tokens[0, inputs.input_ids.shape[1] :]))
    return answers


def main():
    paths = sorted(Path(sys.argv[1]).glob("*.jpg"))
    jpegs = [prepare_photo(path.read_bytes()).jpeg for path in paths[:: max(1, len(paths) // PHOTOS)][:PHOTOS]]
    describer = Describer(VISION_MODEL, Hardware("auto", dtype_name(Hardware().dtype)))  # This rules out 8 bits.
    describer.model.lm_head.requires_grad_(True)  # It is so in a stock model, and torch's product is slow if not.
    ours(describer, jpegs[:1])
    ratios = []
    for _ in range(TURNS):
        seconds, answers = [], []
        for side in (ours, stock):
            started = time.perf_counter()
            answers.append(side(describer, jpegs))
            seconds.append(time.perf_counter() - started)
        ratios.append(seconds[1] / seconds[0])
        print(f"ours {seconds[0]:.1f} s, stock {seconds[1]:.1f} s", flush=True)
    same = fmean(one == other for one, other in zip(*answers, strict=True))
    print(
        f"ratio {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}); {same:.0%} of the answers are the same"
    )
    if same < 0.5:
        sys.exit("ERROR: the two sides' answers differ")


if __name__ == "__main__":
    main()
