"""TrainDecoder."""

from pathlib import Path

from pipeline.settings.fields import Group
from pipeline.support import disk
from tasks.engine.stage import Stage
from tasks.entities import EmbedEntities
from tasks.features import BuildFeatures, EncodeArticles
from warehouse.errors import JoganicError
from warehouse.layout import ARTICLE_FEATURES, ENTITY_FEATURES, IMAGE_FEATURES
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.stages.publish import has_parts, publish_parts
from warehouse.tables.schemas import CURVES, RUNS
from warehouse.trained.runs import RunFolder, find_run, is_linked, link_run, tokenizer_path


class TrainDecoder(Stage):
    """Train a decoder on the cached features of the train and val samples."""

    version = 3
    upstream = (BuildFeatures,)
    resumable = True
    lasting = 1 / disk.TRAINING_COPIES

    def check(self) -> None:
        if self.settings.selection.run:
            raise JoganicError(
                "--run applies a finished run and trains nothing. To train on from it, use --warm-start."
            )
        if self.settings.decoder.decoder == "bart" and self.settings.text.text_layers != "last":
            raise JoganicError("--decoder bart reads its encoder's last layer. Set --text-layers last.")

    def groups(self) -> tuple[Group, ...]:
        return self.settings.decoder, self.settings.training

    @property
    def start(self) -> RunFolder | None:
        return find_run(self.data, self.settings.training.warm_start) if self.settings.training.warm_start else None

    def inputs(self) -> dict[str, str]:
        build = self.of(BuildFeatures)
        return {
            "train and val samples": build.digests["training"],
            **{kind: build.details["editions"][kind] for kind in (IMAGE_FEATURES, ARTICLE_FEATURES, ENTITY_FEATURES)},
            "warm start": self.start.facts["weights"] if self.start else "",
        }

    def room(self, ingested: Path) -> int:
        return disk.for_training(self.settings)

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.train_decoder.stage import train_run

        name = f"{self.settings.build.preset}-{self.recipe().fingerprint[:8]}"
        tokenizer, knowledge = tokenizer_path(self.of(EncodeArticles).folder), self.clone(EmbedEntities).knowledge()
        build = self.of(BuildFeatures)
        return train_run(name, RunFolder(folder), self.data, build, tokenizer, knowledge, self.start, self.settings)

    def publish(self, output: Output) -> None:
        link_run(self.data, output.details["run"], output.folder, trial=self.is_trial)
        publish_parts(self.data, output, RUNS, CURVES)

    def is_published(self, output: Output) -> bool:
        return is_linked(self.data, output.details["run"], trial=self.is_trial) and has_parts(
            self.data, output, RUNS, CURVES
        )
