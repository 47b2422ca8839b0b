"""From a build to a run's folder."""

import gc
import logging
import math
import shutil
from pathlib import Path

from pipeline.labels import load_spacy
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings
from pipeline.training.examples import Example
from pipeline.training.held_out import hold_out, learn_choice
from pipeline.training.run_trainer import RunTrainer
from pipeline.training.subjects import Archive
from pipeline.writers.cache import FeatureCache, SampleKeys
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.stages.manifest import Build, Output, Trained, WorkSummary
from warehouse.tables.schemas import RUNS, SAMPLES
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.trained.runs import RunFolder

log = logging.getLogger(__name__)
MAX_VALIDATION = 5_120
FEW_CAPTIONS = 100


def read_examples(build: Output, settings: Settings) -> tuple[list[Example], list[Example]]:
    """Training and validation examples, in an order that ignores the source's."""
    reach = settings.decoder.window if settings.decoder.use_position else settings.text.text_tokens
    splits: dict[str, list[Example]] = {"train": [], "val": []}
    for sample in SAMPLES.read(build.folder):
        if sample.split in splits and sample.caption and sample.template:
            length = min(sample.article_tokens, reach)
            splits[sample.split].append(
                Example(sample.sample_id, SampleKeys.of(sample), sample.caption, sample.template, length, sample.date)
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
    ingested: Path,
    tokenizer: Path,
    knowledge: KnowledgeBase | None,
    start: RunFolder | None,
) -> WorkSummary[Trained]:
    load_spacy.cache_clear()  # an earlier stage of this process may have left most of a gigabyte there
    gc.collect()
    run, settings = RunFolder(workspace.folder), workspace.settings
    archive = Archive(
        workspace.data, build, ingested, FeatureCache(workspace.data, build.stores, settings.features_read)
    )
    trainer, (train, val) = (
        RunTrainer(name, settings, archive, tokenizer, knowledge, start),
        read_examples(build, settings),
    )
    wanted = settings.training.choice_captions if settings.decoder.finds_subject else 0
    # Where `val` is too small to learn choosing from, a second decoder is trained without a fold of `train`.
    (held, fold), second = hold_out(train, val, wanted, start), RunFolder(run.path / "without-fold")
    if fold and not run.chooser.exists():
        log.info("Training first without %d of the captions, to learn how to choose among drafts", len(fold))
        if not RUNS.parts(second.path):
            second.path.mkdir(exist_ok=True)
            left_out = {row.sample_id for row in fold}
            trainer.train(second, [row for row in train if row.sample_id not in left_out], [])
        learn_choice(second, archive, [*fold, *held], settings.build).save(run)
    shutil.rmtree(second.path, ignore_errors=True)
    history = trainer.train(run, train, val)
    if settings.decoder.finds_subject and not run.chooser.exists():
        learn_choice(run, archive, held, settings.build).save(run)
    run.checkpoint.unlink(missing_ok=True)
    epochs = history.step / math.ceil(len(train) / settings.training.batch_size)
    figures = {"best_step": history.best_step, "waiting_for_data": history.waited / history.seconds}
    return WorkSummary(
        details=Trained(name, seconds_an_epoch=history.seconds / epochs),
        digests={"weights": run.card.weights},
        computed=len(train),
        figures={**figures, "hardware": Hardware.of(settings.build).describe()},
    )
