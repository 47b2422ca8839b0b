"""Training one decoder, and writing all that a run's folder holds."""

import dataclasses
import datetime
import importlib.metadata
import json
import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file

from models.decoder import DecoderConfig
from pipeline.drafting.house_style import HouseStyle
from pipeline.drafting.phrases import count_phrases
from pipeline.features.registry import FEATURES
from pipeline.features.tokenizer import TextTokenizer
from pipeline.labels import spacy_version
from pipeline.runtime.hardware import Hardware
from pipeline.settings import WEIGHTS, Settings, resolve
from pipeline.settings.plugins import DECODERS, IMAGE_ENCODERS
from pipeline.settings.weights import cached_revision, local_path
from pipeline.training.checkpoint import History
from pipeline.training.distributed import fit
from pipeline.training.examples import Example, Examples
from pipeline.training.subjects import Archive
from pipeline.writers.batches import INPUT_VERSION
from pipeline.writers.loading import new_decoder, warm_start
from warehouse.atomic import follow_umask
from warehouse.errors import JoganicError
from warehouse.hashing import digest_file
from warehouse.stages.manifest import Build, Output
from warehouse.tables.parts import part_name
from warehouse.tables.schemas import CURVES, RUNS, CurvePoint, Run
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.trained.runs import PHRASES, RUN_CARD, TRAINING_ARTICLES, RunCard, RunFolder, TrainingArticle

log = logging.getLogger(__name__)
_LIBRARIES = ("joganic", "torch", "torchvision", "transformers", "spacy", "gensim", "wikipedia2vec", "lmdb", "h5py")


@dataclass(frozen=True)
class RunTrainer:
    name: str
    settings: Settings
    archive: Archive
    tokenizer: Path
    knowledge: KnowledgeBase | None
    start: RunFolder | None

    def train(self, run: RunFolder, train: Sequence[Example], val: Sequence[Example]) -> History:
        settings, cache, start, build = self.settings, self.archive.cache, self.start, self.archive.build
        tokens, hardware = TextTokenizer.load(self.tokenizer), Hardware.of(settings.build)
        first = cache[train[0].keys].items
        widths = {
            each: first[each].vectors.shape[1] if each in first else FEATURES[each].size(settings).width
            for each in settings.decoder.input_names
        }
        usual = None
        if settings.decoder.finds_subject:
            (ranker := self.archive.fit_ranker(train)).save(run)
            HouseStyle.of([row.caption for row in train]).save(run)
            train, val, usual = self.archive.focused(train, ranker), self.archive.focused(val, ranker), ranker.usual
        decoder, seen = new_decoder(settings, len(tokens), widths), {row.keys.article_key for row in train}
        if start is not None:
            if start.card.encoders["text"] != build.details.encoders["text"]:
                raise JoganicError(f"--warm-start {start.name} was trained on another --text-encoder or --text-layers.")
            warm_start(decoder, start)
            log.info("Starting from %s", start.name)
            seen |= {row.article_key for row in TRAINING_ARTICLES.read(start.path)}
        if usual is not None:
            decoder.load_state_dict({"photo.usual": torch.from_numpy(usual)}, strict=False)
        parameters = sum(parameter.numel() for parameter in decoder.parameters())
        note = " (the paper reports 205M; docs/paper.md explains)" if settings.build.preset == "paper" else ""
        log.info("%s has %.1fM parameters%s and trains on %s", self.name, parameters / 1e6, note, hardware.describe())

        read = cache.only(*widths)
        training, validation = (Examples(part, read, tokens, settings.decoder, widths) for part in (train, val))
        history = fit(decoder, training, validation, settings.training, hardware, run)

        save_file({key: tensor.contiguous() for key, tensor in decoder.state_dict().items()}, run.weights)
        follow_umask(run.weights)
        shutil.copyfile(self.tokenizer, run.tokenizer)
        TRAINING_ARTICLES.write(run.path, (TrainingArticle(article_key=key) for key in sorted(seen)))
        earlier_phrases = PHRASES.read(start.path) if start else ()
        PHRASES.write(run.path, count_phrases((row.caption for row in train), earlier_phrases))
        self._write_card(run, decoder.config, len(train))
        _write_tables(run, build, parameters, history, hardware)
        return history

    def _write_card(self, run: RunFolder, config: DecoderConfig, captions: int) -> None:
        settings = self.settings
        weights = {each: settings.flat()[each] for each in WEIGHTS.values()}
        card = RunCard(
            run=self.name,
            created=time.time_ns(),
            settings=settings.flat(),
            decoding_defaults=dataclasses.asdict(resolve({"preset": settings.build.preset}).decoding),
            local_weights={each: str(path.resolve()) for each, value in weights.items() if (path := local_path(value))},
            hub_revisions={each: commit for each, value in weights.items() if (commit := cached_revision(value))},
            decoder=dataclasses.asdict(config),
            input_version=INPUT_VERSION,
            captions=captions,
            weights=digest_file(run.weights),
            encoders=self.archive.build.details.encoders,
            knowledge=self.knowledge.digest if self.knowledge else None,
            plugins=DECODERS.stamps(config.kind)
            | IMAGE_ENCODERS.stamps(*[settings.images.image_encoder] * ("image" in config.sources)),
        )
        RUN_CARD.write(run.card_path, dataclasses.asdict(card))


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
        versions=json.dumps(versions | run.card.plugins),
        trained_run=run.name,
        decoding="{}",
    )
    RUNS.write(run.path, [row], part_name(run.name))
    points = (CurvePoint(run=run.name, step=step, name=curve, value=value) for step, curve, value in history.curve)
    CURVES.write(run.path, points, part_name(run.name))
