"""From a build to a run's folder."""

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

from pipeline.decoder.batches import INPUT_VERSION
from pipeline.decoder.cache import FeatureCache, SampleKeys
from pipeline.decoder.loading import new_decoder, warm_start
from pipeline.encode_articles.tokenizer import TextTokenizer
from pipeline.features import FEATURES
from pipeline.label_components.labeller import load_spacy, spacy_version
from pipeline.settings import WEIGHTS, Settings, resolve
from pipeline.settings.weights import cached_revision, local_path
from pipeline.support.runtime.hardware import Hardware
from pipeline.support.workspace import Workspace
from pipeline.train_decoder.checkpoint import History
from pipeline.train_decoder.distributed import fit
from pipeline.train_decoder.examples import Example, Examples
from pipeline.train_decoder.phrases import count_phrases
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_file
from warehouse.stages.details import Build, Trained
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import CURVES, RUNS, SAMPLES, CurvePoint, Run
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.trained.runs import PHRASES, RUN_CARD, TRAINING_ARTICLES, RunCard, RunFolder, TrainingArticle

log = logging.getLogger(__name__)
MAX_VALIDATION = 5_120
FEW_CAPTIONS = 100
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


def train_decoder(
    workspace: Workspace,
    name: str,
    build: Output[Build],
    tokenizer: Path,
    knowledge: KnowledgeBase | None,
    start: RunFolder | None,
) -> WorkSummary[Trained]:
    load_spacy.cache_clear()  # an earlier stage of this process may have left most of a gigabyte there
    gc.collect()
    run, settings, hardware = RunFolder(workspace.folder), workspace.settings, Hardware.of(workspace.settings.build)
    cache, tokens = (
        FeatureCache(workspace.data, build.stores, settings.decoder.input_names),
        TextTokenizer.load(tokenizer),
    )
    rows = read_examples(build, settings)
    first = cache[rows[0][0].keys].items
    widths = {
        each: first[each].vectors.shape[1] if each in first else FEATURES[each].size(settings).width
        for each in settings.decoder.input_names
    }
    decoder, seen = new_decoder(settings, len(tokens), widths), {row.keys.article_key for row in rows[0]}
    if start is not None:
        if start.card.encoders["text"] != build.details.encoders["text"]:
            raise JoganicError(f"--warm-start {start.name} was trained on another --text-encoder or --text-layers.")
        warm_start(decoder, start)
        log.info("Starting from %s", start.name)
        seen |= {row.article_key for row in TRAINING_ARTICLES.read(start.path)}
    parameters = sum(parameter.numel() for parameter in decoder.parameters())
    note = " (the paper reports 205M; docs/paper.md explains)" if settings.build.preset == "paper" else ""
    log.info("%s has %.1fM parameters%s and trains on %s", name, parameters / 1e6, note, hardware.describe())

    train, val = (Examples(part, cache, tokens, settings.decoder, widths) for part in rows)
    history = fit(decoder, train, val, settings.training, hardware, run)

    save_file({key: tensor.contiguous() for key, tensor in decoder.state_dict().items()}, run.weights)
    shutil.copyfile(tokenizer, run.tokenizer)
    if knowledge:
        run.link_knowledge(knowledge)
    TRAINING_ARTICLES.write(run.path, (TrainingArticle(article_key=key) for key in sorted(seen)))
    earlier_phrases = PHRASES.read(start.path) if start else ()
    PHRASES.write(run.path, count_phrases((row.caption for row in train.rows), earlier_phrases))
    weights = {each: settings.flat()[each] for each in WEIGHTS.values()}
    card = RunCard(
        run=name,
        created=time.time_ns(),
        settings=settings.flat(),
        decoding_defaults=dataclasses.asdict(resolve({"preset": settings.build.preset}).decoding),
        local_weights={each: str(path.resolve()) for each, value in weights.items() if (path := local_path(value))},
        hub_revisions={each: commit for each, value in weights.items() if (commit := cached_revision(value))},
        decoder=dataclasses.asdict(decoder.config),
        input_version=INPUT_VERSION,
        captions=len(train),
        weights=digest_file(run.weights),
        encoders=build.details.encoders,
        knowledge=knowledge.digest if knowledge else None,
    )
    RUN_CARD.write(run.card_path, dataclasses.asdict(card))
    _write_tables(run, build, parameters, history, hardware)
    run.checkpoint.unlink(missing_ok=True)
    epochs = history.step / math.ceil(len(train) / settings.training.batch_size)
    figures = {"best_step": history.best_step, "waiting_for_data": history.waited / history.seconds}
    return WorkSummary(
        details=Trained(name, seconds_an_epoch=history.seconds / epochs),
        digests={"weights": card.weights},
        computed=len(train),
        figures={**figures, "hardware": hardware.describe()},
    )


def _write_tables(run: RunFolder, build: Output[Build], parameters: int, history: History, hardware: Hardware) -> None:
    settings, versions = run.card.settings, {library: importlib.metadata.version(library) for library in _LIBRARIES}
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
        versions=json.dumps(versions),
        trained_run=run.name,
        decoding="{}",
    )
    RUNS.write(run.path, [row], part_name(run.name))
    points = (CurvePoint(run=run.name, step=step, name=curve, value=value) for step, curve, value in history.curve)
    CURVES.write(run.path, points, part_name(run.name))
