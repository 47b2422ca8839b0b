"""TrainDecoder's work: from a build to a run's folder."""

import dataclasses
import datetime
import gc
import importlib.metadata
import json
import logging
import math
import shutil
import time
from pathlib import Path

from safetensors.torch import save_file

from pipeline.decoder.batches import FeatureCache, SampleKeys
from pipeline.decoder.loading import new_decoder, warm_start
from pipeline.encode_articles.tokenizer import TextTokenizer
from pipeline.label_components.labeller import load_spacy, spacy_version
from pipeline.settings import Settings
from pipeline.settings.of_run import local_weights
from pipeline.support.runtime.hardware import Hardware
from pipeline.train_decoder.distributed import fit
from pipeline.train_decoder.examples import Example, Examples
from pipeline.train_decoder.phrases import count_phrases
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_file
from warehouse.layout import DataDir
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import CURVES, RUNS, SAMPLES, CurvePoint, Run
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.trained.runs import PHRASES, TRAINING_ARTICLES, RunFolder, TrainingArticle

log = logging.getLogger(__name__)
MAX_VALIDATION = 5_120
FEW_CAPTIONS = 100
PAPER_PARAMETERS = "205M"
_LIBRARIES = ("joganic", "torch", "torchvision", "transformers", "spacy", "gensim", "wikipedia2vec", "lmdb", "h5py")


def read_examples(build: Output, settings: Settings) -> tuple[list[Example], list[Example]]:
    """Training and validation examples, in an order that ignores the source's."""
    reach = settings.decoder.window if settings.decoder.use_position else settings.text.text_tokens
    splits: dict[str, list[Example]] = {"train": [], "val": []}
    for sample in SAMPLES.read(build.folder):
        if sample.split in splits and sample.caption and sample.template:
            length = min(sample.article_tokens, reach)
            splits[sample.split].append(
                Example(sample.sample_id, SampleKeys.of(sample), sample.caption, sample.template, length)
            )
    train, val = (sorted(rows, key=lambda row: digest(row.sample_id)) for rows in splits.values())
    if not train:
        raise JoganicError(
            f"There is nothing to train on: no sample in {build.folder} has both a caption and the split `train`. "
            "To caption this source with an earlier run, pass --run."
        )
    if len(train) < FEW_CAPTIONS and not settings.training.warm_start:
        log.warning("Only %d captions are for training, and useful drafts take hundreds", len(train))
    if not val:
        log.warning("No caption has the split `val`, so the last weights are kept rather than the best")
    return train, val[:MAX_VALIDATION]


def train_run(
    name: str,
    run: RunFolder,
    data: DataDir,
    build: Output,
    tokenizer: Path,
    knowledge: KnowledgeBase,
    start: RunFolder | None,
    settings: Settings,
) -> WorkSummary:
    load_spacy.cache_clear()  # an earlier stage of this process may have left most of a gigabyte there
    gc.collect()
    cache, tokens, hardware = (
        FeatureCache(data, build.stores),
        TextTokenizer.load(tokenizer),
        Hardware.of(settings.build),
    )
    rows = read_examples(build, settings)
    first = cache[rows[0][0].keys]
    widths = {
        "image": settings.images.width,
        "text": first.text.codes.shape[1],
        "entities": first.entities.vectors.shape[1],
    }
    decoder = new_decoder(settings, len(tokens), widths)
    seen = {row.keys.article_key for row in rows[0]}
    if start is not None:
        if start.facts["encoders"]["text"] != build.details["encoders"]["text"]:
            raise JoganicError(f"--warm-start {start.name} was trained on another --text-encoder or --text-layers.")
        warm_start(decoder, start)
        log.info("Starting from %s", start.name)
        seen |= {row.article_key for row in TRAINING_ARTICLES.read(start.path)}
    parameters = sum(parameter.numel() for parameter in decoder.parameters())
    beside = f" (the paper reports {PAPER_PARAMETERS}; docs/paper.md explains)" * (settings.build.preset == "paper")
    log.info("%s has %.1fM parameters%s and trains on %s", name, parameters / 1e6, beside, hardware.describe())

    train, val = (Examples(part, cache, tokens, settings.decoder, widths["image"]) for part in rows)
    history = fit(decoder, train, val, settings.training, hardware, run)

    save_file({key: tensor.contiguous() for key, tensor in decoder.state_dict().items()}, run.weights)
    shutil.copyfile(tokenizer, run.tokenizer)
    run.link_knowledge(knowledge)
    TRAINING_ARTICLES.write(run.path, (TrainingArticle(article_key=key) for key in sorted(seen)))
    PHRASES.write(
        run.path, count_phrases((row.caption for row in train.rows), PHRASES.read(start.path) if start else ())
    )
    weights = digest_file(run.weights)
    run.write_facts(
        {
            "run": name,
            "created": time.time_ns(),
            "settings": settings.flat(),
            "local_weights": local_weights(settings),
            "decoder": dataclasses.asdict(decoder.config),
            "captions": len(train),
            "weights": weights,
            "encoders": build.details["encoders"],
            "knowledge": knowledge.digest,
        }
    )
    versions = {library: importlib.metadata.version(library) for library in _LIBRARIES}
    models = {
        "spacy_model": spacy_version(settings.labels.spacy_model),
        **build.stores,
        "hardware": hardware.describe(),
    }
    row = Run(
        run=name,
        build=build.details["build"],
        preset=settings.build.preset,
        created=datetime.datetime.now(datetime.UTC),
        parameters=parameters,
        steps=history.step,
        val_loss=history.best_loss,
        settings=json.dumps(settings.flat()),
        versions=json.dumps(versions | models),
    )
    RUNS.write(run.path, [row], part_name(name))
    points = (CurvePoint(run=name, step=step, name=curve, value=value) for step, curve, value in history.curve)
    CURVES.write(run.path, points, part_name(name))
    run.checkpoint.unlink(missing_ok=True)
    details = {"run": name, "best_step": history.best_step, "hardware": hardware.describe()}
    epochs = history.step / math.ceil(len(train) / settings.training.batch_size)
    details |= {"seconds_an_epoch": history.seconds / epochs, "waiting_for_data": history.waited / history.seconds}
    return WorkSummary(digests={"weights": weights}, computed=len(train), details=details)
