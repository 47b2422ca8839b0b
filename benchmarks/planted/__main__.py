"""Trains the paper's decoder on each planted archive, with and without the part that can know the planted word.

python -m benchmarks.planted [--quick] [--seed N]
"""

import argparse
import logging
import random
import re
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import luigi

from benchmarks.planted import archives
from pipeline.text_tables import aligned
from tasks import GenerateCaptions
from warehouse.frames import open_table


@dataclass(frozen=True)
class Experiment:
    clue: str
    make_story: Callable[[random.Random, str], archives.Story]
    words: Collection[str]
    with_part: dict[str, object]
    without_part: dict[str, object]
    quick_steps: int


EXPERIMENTS = {
    "photo": Experiment(
        "The photo",
        archives.photo_story,
        archives.COLOURS,
        with_part={"inputs": "image,text"},
        without_part={"inputs": "text"},
        quick_steps=140,
    ),
    "late-text": Experiment(
        "Text after token 512",
        archives.late_text_story,
        archives.CARGOES,
        with_part={"text_tokens": 1000},
        without_part={"text_tokens": 512},
        quick_steps=140,
    ),
    "entity": Experiment(
        "A new name's vector",
        archives.entity_story,
        archives.TRADES,
        with_part={"inputs": "image,text,entities"},
        without_part={"inputs": "image,text"},
        quick_steps=60,
    ),
    "template": Experiment(
        "The template",
        archives.template_story,
        archives.ENDINGS,
        with_part={"train_components": "true", "guidance": "oracle"},
        without_part={"template_guidance": False},
        quick_steps=80,
    ),
}
# The paper's architecture, optimiser and schedule, made small, over frozen encoders with random weights.
SMALL_PAPER = {
    "preset": "paper",
    "inputs": "image,text",
    "image_encoder": "tiny",
    "image_weights": "random",
    "spacy_model": "en_core_web_sm",
    "width": 64,
    "heads": 2,
    "learning_rate": 2e-3,
    "max_caption_tokens": 12,
    "precision": "float32",
}


class Size(NamedTuple):
    articles: dict[str, int]
    batch_size: int
    steps: int | None  # None takes each experiment's `quick_steps`


FULL = Size({"train": 800, "val": 80, "test": 400}, batch_size=16, steps=400)
QUICK = Size({"train": 96, "val": 8, "test": 48}, batch_size=8, steps=None)


class Result(NamedTuple):
    """The shares of held-out captions that have the planted word and none of its rivals."""

    with_part: float
    without_part: float
    chance: float


def share_right(options: dict[str, object], stories: dict[str, archives.Story], words: Collection[str]) -> float:
    if not luigi.build([GenerateCaptions(**options)], local_scheduler=True, log_level="WARNING"):
        raise SystemExit("ERROR: The build failed.")
    drafts = open_table("captions", str(options["data_dir"]), run="current", build="current", split="test").compute()
    right = 0
    for sample_id, caption in zip(drafts.sample_id, drafts.caption, strict=True):
        written = set(re.findall(r"\w+", caption)) & set(words)
        if written == {stories[sample_id].planted_word}:
            right += 1
    return right / len(drafts)


def run_experiment(experiment: Experiment, folder: Path, size: Size, seed: int = 0) -> Result:
    source = folder / "archive"
    stories = archives.write_archive(source, experiment.make_story, size.articles, seed)
    texts = [text for story in stories.values() for text in (story.article, story.caption)]
    archives.write_text_encoder(folder / "roberta", texts)
    steps = size.steps or experiment.quick_steps
    options = SMALL_PAPER | {
        "source": source / "records.jsonl",
        "data_dir": folder / "data",
        "entity_vectors": source / "vectors.txt",
        "text_encoder": folder / "roberta",
        "batch_size": size.batch_size,
        "steps": steps,
        "validate_every": steps // 4,
        "seed": seed,
    }
    return Result(
        with_part=share_right(options | experiment.with_part, stories, experiment.words),
        without_part=share_right(options | experiment.without_part, stories, experiment.words),
        chance=1 / len(experiment.words),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Use the sizes of the test")
    parser.add_argument("--seed", type=int, default=0, help="Seed of the archives and of training")
    arguments = parser.parse_args()
    size = QUICK if arguments.quick else FULL
    for package in ("tasks", "pipeline"):
        logging.getLogger(package).setLevel(logging.ERROR)

    print(f"The planted word in {size.articles['test']} held-out captions of each generated archive:", flush=True)
    rows = [["It can be known only from", "With that part", "Without", "Chance"]]
    for experiment in EXPERIMENTS.values():
        with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
            result = run_experiment(experiment, Path(scratch), size, arguments.seed)
        rows.append([experiment.clue, *(f"{share:.1%}" for share in result)])
    print(aligned(rows, left=1))


if __name__ == "__main__":
    main()
