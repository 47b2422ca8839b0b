"""A trained run's folder, and its export: all that captioning needs, in one place."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile, Format, parsing
from warehouse.hashing import digest, digest_file
from warehouse.layout import DataDir, knowledge_outputs
from warehouse.stages.manifest import OWN_MANIFEST, UNCHECKED
from warehouse.tables.table import Table
from warehouse.trained.knowledge_base import KnowledgeBase, predictor_folder, vectors_folder
from warehouse.upgrades import ranker_1_to_2, run_card_1_to_2


@dataclass(frozen=True, kw_only=True, slots=True)
class TrainingArticle:
    """An article that a predictor, a run, or the run that it started from was trained on."""

    article_key: Annotated[str, "Digest of its text"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Phrase:
    """A sequence of one to four words that several training captions have."""

    words: Annotated[str, "The words, without punctuation"]
    captions: Annotated[int, "Training captions that have it"]


TRAINING_ARTICLES = Table("training_articles", TrainingArticle)
PHRASES = Table("phrases", Phrase)
RUN_CARD = Format("run", {1: run_card_1_to_2})
RANKER = Format("ranker", {1: ranker_1_to_2})
CHOOSER = Format("chooser")
HOUSE_STYLE = Format("house style")


@dataclass(frozen=True, kw_only=True)
class RunCard:
    """The content of run.json."""

    run: str
    created: int  # In nanoseconds since the epoch.
    settings: dict[str, Any]
    decoding_defaults: dict[str, Any]  # Its preset's decoding settings at the time of training.
    local_weights: dict[str, str]  # The full path of each local encoder, by its setting.
    hub_revisions: dict[str, str]  # The commit of each downloaded encoder, by its setting.
    decoder: dict[str, Any]  # The fields of `DecoderConfig`.
    input_version: int  # The version of how features and marks become the decoder's input.
    captions: int
    weights: str  # A digest of decoder.safetensors.
    encoders: dict[str, str]  # A digest of each encoder's weights, by its feature.
    knowledge: str | None  # A digest of the entity vectors and predictor, if it reads entities.
    plugins: dict[str, str] = field(default_factory=dict)  # The package and version of each plug-in, by its role.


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
        """It holds the optimiser's state too, and exists only while training is unfinished."""
        return self.path / "checkpoint.safetensors"

    @property
    def tensorboard(self) -> Path:
        return self.path / UNCHECKED

    @property
    def tokenizer(self) -> Path:
        return tokenizer_path(self.path)

    @property
    def ranker(self) -> Path:
        """Only a run that finds subjects has a ranker, a chooser and a house style."""
        return self.path / "ranker.json"

    @property
    def chooser(self) -> Path:
        return self.path / "chooser.json"

    @property
    def house_style(self) -> Path:
        return self.path / "house_style.json"

    @property
    def retraction(self) -> Path:
        """`joganic forget` writes this file if the run has learned from a forgotten article."""
        return self.path / "retracted.json"

    def refuse_if_retracted(self, purpose: str) -> None:
        if self.retraction.exists():
            raise JoganicError(
                f"{self.name} has learned from a forgotten article and may repeat its words, so it cannot {purpose}. "
                "Train a new run, which the next build does."
            )

    def encoder(self, feature: str) -> Path:
        """Return the folder in which an export has its copy of an encoder."""
        return self.path / f"{feature}_encoder"

    @cached_property
    def knowledge(self) -> KnowledgeBase | None:
        """The entity vectors and predictor. An export has its own copy, and a data directory has them as outputs."""
        wanted = self.card.knowledge
        if not wanted:
            return None
        if vectors_folder(self.path).is_dir() and predictor_folder(self.path).is_dir():
            return KnowledgeBase(vectors_folder(self.path), predictor_folder(self.path), wanted)
        data = DataDir(self.path.parents[2])  # A run's folder is DATA/stages/TrainDecoder/NAME.
        outputs = knowledge_outputs(wanted, data.readable_outputs("Train*"))  # The vectors, and then the predictors.
        if not outputs:
            raise DamagedFile(self.path, "its entity vectors are missing")
        return KnowledgeBase(vectors_folder(outputs[0].folder), predictor_folder(outputs[-1].folder), wanted)

    @property
    def folders(self) -> list[Path]:
        """The outputs or the export that drafting with this run reads."""
        if not self.knowledge:
            return [self.path]
        return list(dict.fromkeys([self.path, self.knowledge.vectors.parent, self.knowledge.predictor.parent]))

    @cached_property
    def card(self) -> RunCard:
        with parsing(self.card_path):
            return RunCard(**RUN_CARD.read(self.card_path))

    @property
    def identity(self) -> str:
        """A digest of all that it has learned."""
        others = [digest_file(path) for path in (self.ranker, self.chooser) if path.exists()]
        return digest(self.card.weights, others) if others else self.card.weights

    def check_encoders(self, identities: Mapping[str, str]) -> None:
        """Refuse other encoders, since a decoder understands only the features that it was trained on."""
        for name in self.card.decoder["sources"].keys() & self.card.encoders.keys():
            if self.card.encoders[name] != identities[name]:
                raise JoganicError(
                    f"The weights of the {name} encoder have changed since {self.name} was trained. Restore them."
                    + "".join(f" Its {part} was that of {package}." for part, package in self.card.plugins.items())
                )

    def not_exported(self) -> tuple[str, ...]:
        """Return the names of the files that `export` does not copy from here."""
        return self.tensorboard.name, OWN_MANIFEST, vectors_folder(self.path).name, predictor_folder(self.path).name

    @property
    def name(self) -> str:
        return self.card.run
