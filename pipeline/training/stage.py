"""Trains a decoder on a build, and writes all that a run's folder holds."""

import dataclasses
import datetime
import gc
import importlib.metadata
import json
import logging
import math
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file

from models.decoder import Decoder
from pipeline.drafting.phrases import count_phrases
from pipeline.drafting.style import HouseStyle
from pipeline.features.registry import FEATURES
from pipeline.features.tokenizer import TextTokenizer
from pipeline.labels import load_spacy, spacy_version
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.workspace import Workspace
from pipeline.settings import WEIGHTS, Settings, resolve
from pipeline.settings.plugins import DECODERS, IMAGE_ENCODERS
from pipeline.settings.weights import cached_revision, local_path
from pipeline.training.checkpoint import History
from pipeline.training.choosing import TrainingData, held_out, learn_chooser
from pipeline.training.distributed import fit
from pipeline.training.examples import Example, Examples
from pipeline.writers.batches import INPUT_VERSION
from pipeline.writers.cache import SampleKeys
from pipeline.writers.loading import new_decoder, warm_start
from warehouse.atomic import follow_umask
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_file
from warehouse.stages.manifest import Build, Output, Trained, WorkSummary
from warehouse.tables.schemas import CURVES, RUNS, SAMPLES, CurvePoint, Run
from warehouse.tables.table import part_name
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.trained.runs import PHRASES, RUN_CARD, TRAINING_ARTICLES, RunCard, RunFolder, TrainingArticle

log = logging.getLogger(__name__)
MAX_VALIDATION = 5_120
FEW_CAPTIONS = 100
_LIBRARIES = ("joganic", "torch", "torchvision", "transformers", "spacy", "gensim", "wikipedia2vec", "lmdb", "h5py")


def read_examples(build: Output, settings: Settings) -> tuple[list[Example], list[Example]]:
    """Return the training and validation examples, in an order that ignores the source's."""
    reach = settings.decoder.window if settings.decoder.use_position else settings.text.text_tokens
    splits: dict[str, list[Example]] = {"train": [], "val": []}
    for sample in SAMPLES.read(build.folder):
        if sample.split in splits and sample.caption and sample.template:
            length = min(sample.article_tokens, reach)
            example = Example(sample.sample_id, SampleKeys.of(sample), sample.caption, sample.template, length)
            splits[sample.split].append(example)
    for examples in splits.values():
        examples.sort(key=lambda example: digest(example.sample_id))

    if not splits["train"]:
        raise JoganicError(
            f"There is nothing to train on: no sample in {build.folder} has both a caption and the split `train`. "
            "To caption this source with an earlier run, pass --run."
        )
    if len(splits["train"]) < FEW_CAPTIONS and not settings.training.warm_start:
        log.warning("Only %d captions are for training, and useful drafts take hundreds", len(splits["train"]))
    if not splits["val"]:
        log.warning("No caption has the split `val`, so the last weights are kept rather than the best")
    return splits["train"], splits["val"][:MAX_VALIDATION]


def train_decoder(
    workspace: Workspace,
    name: str,
    build: Output[Build],
    ingested: Path,
    tokenizer: Path,
    knowledge: KnowledgeBase | None,
    start: RunFolder | None,
) -> WorkSummary[Trained]:
    """Train the run `name` in the workspace's folder. `start` is the run of `--warm-start`, if there is one."""
    run = RunFolder(workspace.folder)
    settings = workspace.settings
    hardware = Hardware.of(settings.build)
    data = TrainingData(workspace.data, build, ingested, settings)
    train, val = read_examples(build, settings)
    tokens = TextTokenizer.load(tokenizer)

    decoder = _first_decoder(data, train[0], len(tokens), start)
    if settings.decoder.finds_subject:
        ranker = data.fit_ranker(train)
        ranker.save(run)
        HouseStyle.of([example.caption for example in train]).save(run)
        train, val = data.focused(train, ranker), data.focused(val, ranker)
        if ranker.usual is not None:  # This is the mean vector of the training photos.
            decoder.load_state_dict({"photo.usual": torch.from_numpy(ranker.usual)}, strict=False)
    load_spacy.cache_clear()  # spaCy holds most of a gigabyte.
    gc.collect()

    parameters = sum(parameter.numel() for parameter in decoder.parameters())
    note = " (the paper reports 205M; docs/paper.md explains)" if settings.build.preset == "paper" else ""
    log.info("%s has %.1fM parameters%s and trains on %s", name, parameters / 1e6, note, hardware.describe())
    widths = decoder.config.sources
    cache = data.cache.only(*widths)
    training = Examples(train, cache, tokens, settings.decoder, widths)
    validation = Examples(val, cache, tokens, settings.decoder, widths)
    history = fit(decoder, training, validation, settings.training, hardware, run)

    save_file({key: tensor.contiguous() for key, tensor in decoder.state_dict().items()}, run.weights)
    follow_umask(run.weights)
    shutil.copyfile(tokenizer, run.tokenizer)
    _write_what_it_has_seen(run, train, start)
    _write_card(run, name, data, decoder, len(train), knowledge)
    _write_tables(run, build, parameters, history, hardware)
    del decoder
    if settings.decoder.finds_subject:
        learn_chooser(run, data, held_out(val, settings.training.choice_captions, start)).save(run)
    run.checkpoint.unlink(missing_ok=True)

    epochs = history.step / math.ceil(len(train) / settings.training.batch_size)
    waiting = history.waited / history.seconds
    return WorkSummary(
        details=Trained(name, seconds_an_epoch=history.seconds / epochs),
        digests={"weights": run.card.weights},
        computed=len(train),
        figures={"best_step": history.best_step, "waiting_for_data": waiting, "hardware": hardware.describe()},
    )


def _first_decoder(data: TrainingData, example: Example, vocabulary: int, start: RunFolder | None) -> Decoder:
    """Return the decoder as it is before training: new, or with the weights of a warm start."""
    items = data.cache[example.keys].items
    widths = {}
    for name in data.settings.decoder.input_names:
        widths[name] = items[name].vectors.shape[1] if name in items else FEATURES[name].size(data.settings).width
    decoder = new_decoder(data.settings, vocabulary, widths)
    if start is not None:
        if start.card.encoders["text"] != data.build.details.encoders["text"]:
            raise JoganicError(f"--warm-start {start.name} was trained on another --text-encoder or --text-layers.")
        warm_start(decoder, start)
        log.info("Starting from %s", start.name)
    return decoder


def _write_what_it_has_seen(run: RunFolder, train: Sequence[Example], start: RunFolder | None) -> None:
    """Write the articles and the common phrases that the run was trained on, with those of its warm start."""
    articles = {example.keys.article_key for example in train}
    if start:
        articles |= {row.article_key for row in TRAINING_ARTICLES.read(start.path)}
    TRAINING_ARTICLES.write(run.path, (TrainingArticle(article_key=key) for key in sorted(articles)))
    earlier_phrases = PHRASES.read(start.path) if start else ()
    PHRASES.write(run.path, count_phrases((example.caption for example in train), earlier_phrases))


def _write_card(
    run: RunFolder, name: str, data: TrainingData, decoder: Decoder, captions: int, knowledge: KnowledgeBase | None
) -> None:
    settings = data.settings.flat()
    local_weights, hub_revisions = {}, {}
    for setting in WEIGHTS.values():
        if path := local_path(settings[setting]):
            local_weights[setting] = str(path.resolve())
        elif commit := cached_revision(settings[setting]):
            hub_revisions[setting] = commit
    plugins = DECODERS.stamps(decoder.config.kind)
    if "image" in decoder.config.sources:
        plugins |= IMAGE_ENCODERS.stamps(settings["image_encoder"])
    card = RunCard(
        run=name,
        created=time.time_ns(),
        settings=settings,
        decoding_defaults=dataclasses.asdict(resolve({"preset": settings["preset"]}).decoding),
        local_weights=local_weights,
        hub_revisions=hub_revisions,
        decoder=dataclasses.asdict(decoder.config),
        input_version=INPUT_VERSION,
        captions=captions,
        weights=digest_file(run.weights),
        encoders=data.build.details.encoders,
        knowledge=knowledge.digest if knowledge else None,
        plugins=plugins,
    )
    RUN_CARD.write(run.card_path, dataclasses.asdict(card))


def _write_tables(run: RunFolder, build: Output[Build], parameters: int, history: History, hardware: Hardware) -> None:
    settings = run.card.settings
    versions = {library: importlib.metadata.version(library) for library in _LIBRARIES}
    versions |= {"spacy_model": spacy_version(settings["spacy_model"]), **build.stores, "hardware": hardware.describe()}
    row = Run(
        run=run.name,
        build=build.details.build,
        preset=settings["preset"],
        created=datetime.datetime.now(datetime.UTC),
        parameters=parameters,
        steps=history.step,
        val_loss=history.best_loss,
        settings=json.dumps(settings),
        versions=json.dumps(versions | run.card.plugins),
        trained_run=run.name,
        decoding="{}",
    )
    RUNS.write(run.path, [row], part_name(run.name))
    points = (CurvePoint(run=run.name, step=step, name=curve, value=value) for step, curve, value in history.curve)
    CURVES.write(run.path, points, part_name(run.name))
