"""A trained run's folder, and its export: all that captioning needs, in one place."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from warehouse.atomic import link
from warehouse.errors import JoganicError, suggest
from warehouse.formats import MARKER, Format
from warehouse.hashing import digest, digest_file
from warehouse.layout import DataDir
from warehouse.stages.manifest import OWN_MANIFEST
from warehouse.tables.table import Table
from warehouse.trained.knowledge_base import KnowledgeBase
from warehouse.upgrades import run_card_1_to_2


@dataclass(frozen=True, kw_only=True, slots=True)
class TrainingArticle:
    """An article that a run, or the run that it started from, was trained on."""

    article_key: Annotated[str, "Digest of its text"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Phrase:
    """A run of one to four words that several training captions have."""

    words: Annotated[str, "The words, without punctuation"]
    captions: Annotated[int, "Training captions that have it"]


TRAINING_ARTICLES = Table("training_articles", TrainingArticle)
PHRASES = Table("phrases", Phrase)
RUN_CARD = Format("run", {1: run_card_1_to_2})
RANKER, CHOOSER, HOUSE_STYLE = Format("ranker"), Format("chooser"), Format("house style")


@dataclass(frozen=True, kw_only=True)
class RunCard:
    """The content of run.json."""

    run: str
    created: int  # nanoseconds since the epoch
    settings: dict[str, Any]
    decoding_defaults: dict[str, Any]  # those of its preset when it was trained
    local_weights: dict[str, str]  # setting -> full path, for each encoder that is no download
    hub_revisions: dict[str, str]  # setting -> commit, for each that is
    decoder: dict[str, Any]  # the fields of `DecoderConfig`
    input_version: int  # how features and marks were turned into the decoder's input
    captions: int
    weights: str  # a digest of decoder.safetensors
    encoders: dict[str, str]  # feature -> a digest of its encoder's weights
    knowledge: str | None  # a digest of the entity vectors and predictor, if it reads entities


def tokenizer_path(folder: Path) -> Path:
    return folder / "tokenizer.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def card_path(self) -> Path:
        return self.path / "run.json"

    @property
    def weights(self) -> Path:
        return self.path / "decoder.safetensors"

    @property
    def checkpoint(self) -> Path:
        """Optimiser state and all; it exists only while training is unfinished."""
        return self.path / "checkpoint.safetensors"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def tokenizer(self) -> Path:
        return tokenizer_path(self.path)

    @property
    def ranker(self) -> Path:
        """Only a run that finds subjects has this and the next two."""
        return self.path / "ranker.json"

    @property
    def chooser(self) -> Path:
        return self.path / "chooser.json"

    @property
    def house_style(self) -> Path:
        return self.path / "house_style.json"

    def encoder(self, feature: str) -> Path:
        """Only an export has its own copy of each encoder."""
        return self.path / f"{feature}_encoder"

    @property
    def knowledge(self) -> KnowledgeBase | None:
        digest = self.card.knowledge
        return KnowledgeBase(self.path / "vectors", self.path / "predictor", digest) if digest else None

    def link_knowledge(self, knowledge: KnowledgeBase) -> None:
        link(self.path / "vectors", knowledge.vectors)
        link(self.path / "predictor", knowledge.predictor)

    @cached_property
    def card(self) -> RunCard:
        return RunCard(**RUN_CARD.read(self.card_path))

    @property
    def identity(self) -> str:
        """A digest of all that it has learned."""
        others = [digest_file(path) for path in (self.ranker, self.chooser) if path.exists()]
        return digest(self.card.weights, others) if others else self.card.weights

    def check_encoders(self, identities: Mapping[str, str]) -> None:
        """A decoder understands only the features of the very weights that it was trained on."""
        for name in self.card.decoder["sources"].keys() & self.card.encoders.keys():
            if self.card.encoders[name] != identities[name]:
                raise JoganicError(
                    f"The weights of the {name} encoder have changed since {self.name} was trained. Restore them."
                )

    def not_exported(self) -> tuple[str, ...]:
        """Files that `export` does not copy."""
        return self.tensorboard.name, OWN_MANIFEST

    @property
    def name(self) -> str:
        return self.card.run


def run_names(data: DataDir) -> list[str]:
    """Trained runs and the names given to them, newest first. The trials of an ablation come after all others."""
    runs = [RunFolder(path) for path in data.runs.glob("[!.]*")]
    finished = [run for run in runs if run.card_path.exists()]
    finished.sort(key=lambda run: (_trial_mark(data, run.path.name).exists(), -run.card.created))
    return [run.path.name for run in finished]


def _trial_mark(data: DataDir, name: str) -> Path:
    return data.runs / f".{name}.trial"


def find_run(data: DataDir, name: str) -> RunFolder:
    """The run of this name or in this exported folder. A preset's name means its newest run; no name, the newest."""
    for folder in (Path(name).expanduser(), data.runs / name):
        if name and RunFolder(folder).card_path.exists():
            return RunFolder(folder.resolve())
    known = run_names(data)
    newest = (run for run in known if not name or re.fullmatch(re.escape(name) + "-[0-9a-f]{8}", run))
    if found := next(newest, None):
        return RunFolder((data.runs / found).resolve())
    if not known:
        raise JoganicError(
            f"{data.root} has no trained run{f', and {name!r} is not an exported one' if name else ''}. "
            "Train one with `luigi --module tasks TrainDecoder`, or give --data-dir."
        )
    raise JoganicError(f"There is no run {name!r} in {data.root}. {suggest(name, known)}")


def link_run(data: DataDir, name: str, folder: Path, *, trial: bool = False) -> None:
    """Mark it as a trial only if it has never been asked for outside an ablation."""
    if not trial:
        _trial_mark(data, name).unlink(missing_ok=True)
    elif not (data.runs / name).exists():
        MARKER.write(_trial_mark(data, name), {})
    link(data.runs / name, folder)


def is_linked(data: DataDir, name: str, *, trial: bool) -> bool:
    return (data.runs / name).exists() and (trial or not _trial_mark(data, name).exists())


def name_run(data: DataDir, run: RunFolder, name: str) -> None:
    """Give a run a second name, which also keeps it from being collected."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name) or re.fullmatch(r".*-[0-9a-f]{8}", name):
        raise JoganicError(f"{name!r} cannot name a run. Use letters, digits, dots and dashes, as in desk-2026.")
    if not run.path.is_relative_to(data.stages):
        raise JoganicError(f"{run.path} is not in {data.root}. An exported run goes by its folder.")
    link_run(data, name, run.path)
