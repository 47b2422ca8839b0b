"""A small source, a data directory, and ways to see what a build did."""

import io
import json
import logging
import shutil
import subprocess
import sys
import textwrap
from itertools import groupby
from pathlib import Path

import luigi

import tasks
from pipeline import sample
from pipeline.settings.training import INPUTS
from pipeline.writers.cache import FeatureCache, SampleKeys
from tasks.cli import main
from tests.knowledge_files import write_vectors
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.tables.schemas import CAPTIONS, SAMPLES, STAGES

SPLITS = ("train",) * 4 + ("val", "test", "test")


def stories(count, start=0):
    """Two photos each of the sample's stories, cut short."""
    rows = map(json.loads, sample.RECORDS.read_text(encoding="utf-8").splitlines())
    pairs = [pair for _, group in groupby(rows, lambda row: row["article_id"]) if len(pair := list(group)[:2]) == 2]
    return [
        {
            **{name: row[name] for name in ("id", "article_id", "headline", "image", "caption")},
            "article": "\n".join(row["article"].splitlines()[:3]),
            "position": position,
            "split": SPLITS[number % len(SPLITS)],
        }
        for number, pair in enumerate(pairs[start : start + count], start)
        for position, row in enumerate(pair)
    ]


def write_bart(folder):
    """A folder with a minute BART of random weights."""
    import torch
    from transformers import BartConfig, BartModel

    from pipeline.features.tokenizer import TextTokenizer

    tokens = TextTokenizer.of_bytes()
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 32}
    both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    torch.manual_seed(0)
    BartModel(BartConfig(vocab_size=len(tokens), d_model=16, init_std=0.2, **both)).save_pretrained(folder)
    tokens.save(folder / "tokenizer.json")
    return folder


def write_siglip(folder):
    """A folder with a minute SigLIP of random weights."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import SiglipConfig, SiglipImageProcessor, SiglipModel

    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([row["article"].lower() for row in stories(7)], 900, 1, False, ["<pad>"])
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {**sizes, "vocab_size": tokenizer.get_vocab_size(), "bos_token_id": None, "eos_token_id": None}
    torch.manual_seed(0)
    config = SiglipConfig(text_config=text, vision_config={**sizes, "image_size": 32, "patch_size": 8})
    SiglipModel(config).save_pretrained(folder)
    SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def write_vision_model(folder):
    """A folder with a minute SmolVLM of random weights."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import Idefics3Config, Idefics3ForConditionalGeneration

    special = ["<pad>", "<image>", "<fake_token_around_image>", "<end_of_utterance>", "<global-img>"]
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([row["article"] for row in stories(7)], 500, 1, False, special)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {**sizes, "model_type": "llama", "vocab_size": tokenizer.get_vocab_size(), "initializer_range": 0.25}
    vision = {**sizes, "image_size": 32, "patch_size": 8, "initializer_range": 0.25}
    config = Idefics3Config(text_config=text, vision_config=vision, image_token_id=1, pad_token_id=0)
    torch.manual_seed(0)
    Idefics3ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    files = {
        "chat_template": {"chat_template": "<image>{{ messages[0].content[1].text }}<end_of_utterance>"},
        "preprocessor_config": {
            "image_processor_type": "Idefics3ImageProcessor",
            "max_image_size": {"longest_edge": 32},
        },
        "processor_config": {"processor_class": "Idefics3Processor", "image_seq_len": 4},
        "tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


class Desk:
    def __init__(self, folder, vectors=None):
        self.folder, self.vectors = folder, vectors or folder / "vectors.txt"
        self.source, self.data = folder / "source" / "records.jsonl", DataDir(folder / "data")

    def furnish(self):
        shutil.copytree(sample.RECORDS.parent / "pictures", self.source.parent / "pictures")
        write_vectors(self.vectors)
        self.write(stories(len(SPLITS)))
        return self

    def records(self):
        return [json.loads(line) for line in self.source.read_text().splitlines()]

    def write(self, records):
        self.source.write_text("".join(json.dumps(record) + "\n" for record in records))

    def options(self, **changes):
        usual = {"source": self.source, "data_dir": self.data.root, "entity_vectors": self.vectors, "preset": "tiny"}
        return usual | {"max_caption_tokens": 12, "precision": "float32", **changes}

    def flags(self, **changes):
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.options(**changes).items()]

    def task(self, name="ScoreCaptions", **changes):
        return getattr(tasks, name)(**self.options(**changes))

    def build(self, name="ScoreCaptions", **changes):
        """Return how many items each stage that ran computed."""
        before = self.executions()
        assert luigi.build([self.task(name, **changes)], local_scheduler=True)
        return {row.stage: row.computed for row in self.executions() - before}

    def failure(self, name="ScoreCaptions", **changes):
        """The message with which a build fails, or None. It may not be a traceback."""
        handler, logger = logging.StreamHandler(io.StringIO()), logging.getLogger("luigi-interface")
        handler.setLevel(logging.WARNING)
        logger.addHandler(handler)
        try:
            if luigi.build([self.task(name, **changes)], local_scheduler=True):
                return None
        except JoganicError as error:
            return str(error)
        finally:
            logger.removeHandler(handler)
        message = handler.stream.getvalue()
        assert message and "Traceback" not in message, message
        return message

    def command(self, *words):
        return main([*map(str, words), "--data-dir", str(self.data.root)])

    def executions(self):
        return set(STAGES.read(self.data.tables))

    def samples(self):
        return {row.sample_id: row for row in SAMPLES.read(self.data.tables)}

    def features(self, **changes):
        """Every cached number of the current build, by sample."""
        cache = FeatureCache(self.data, self.task("BuildFeatures", **changes).result.stores, INPUTS)
        found = {name: cache[SampleKeys.of(row)] for name, row in self.samples().items()}
        return {name: [item.vectors for item in each.items.values()] for name, each in found.items()}

    def drafts(self, **changes):
        folder = self.task("GenerateCaptions", **changes).result.folder
        return {(row.sample_id, row.guidance): row.caption for row in CAPTIONS.read(folder)}


def assert_same_features(first, second):
    import numpy as np

    assert first.keys() == second.keys()
    for name, arrays in first.items():
        for ours, theirs in zip(arrays, second[name], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1.01 * float(np.ptp(theirs)) / 255 if theirs.size else 0)


class EditedSource:
    """A copy of the project's source, as a later release might have changed it."""

    def __init__(self, folder):
        self.folder = folder
        for package in ("tasks", "pipeline", "models", "warehouse"):
            shutil.copytree(Path(tasks.__file__).parents[1] / package, folder / package)

    def replace(self, path, old, new):
        text = (self.folder / path).read_text()
        assert text.count(old) == 1
        (self.folder / path).write_text(text.replace(old, new))

    def run(self, code, cwd=None):
        start = f"import sys; sys.path.insert(0, {str(self.folder)!r}); import luigi, tasks; from pathlib import *\n"
        command = [sys.executable, "-c", start + textwrap.dedent(code)]
        done = subprocess.run(command, cwd=cwd or self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
