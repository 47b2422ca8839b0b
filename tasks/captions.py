"""TrainDecoder, GenerateCaptions, ScoreBaselines and ScoreCaptions."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline import disk
from pipeline.metrics.java import has_java
from pipeline.settings.fields import Group
from pipeline.settings.runs import variant_name
from pipeline.summary import score_table
from tasks.features import BuildFeatures, EncodeArticles
from tasks.ingest import Ingest
from tasks.knowledge import EmbedEntities
from tasks.stage import Stage
from warehouse.errors import JoganicError
from warehouse.layout import ARTICLE_FEATURES, ENTITY_FEATURES, IMAGE_FEATURES
from warehouse.publishing import has_parts, publish_parts
from warehouse.runs import RunFolder, find_run, is_linked, link_run, tokenizer_path
from warehouse.schemas import CAPTIONS, CURVES, RUNS, SCORES, TRACES
from warehouse.stages import Outcome, Output

if TYPE_CHECKING:
    from pipeline.generating import Workload

log = logging.getLogger(__name__)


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

    def work(self, folder: Path) -> Outcome:
        from pipeline.training.run import train_run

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


class GenerateCaptions(Stage):
    """Draft captions with the decoder of this build, or with that of --run."""

    version = 3
    item_version = 3
    unit = "captions"

    def requires(self) -> list[Stage]:
        return [self.clone(BuildFeatures if self.settings.selection.run else TrainDecoder)]

    def groups(self) -> tuple[Group, ...]:
        return self.settings.selection, self.settings.decoding

    @property
    def trained(self) -> RunFolder:
        return self.given_run or RunFolder(self.of(TrainDecoder).folder)

    def inputs(self) -> dict[str, str]:
        run = {"run": self.trained.name, "weights": self.trained.facts["weights"]}
        build = self.of(BuildFeatures)
        return {"samples": build.digests["samples"], **build.details["editions"], **run}

    def work(self, folder: Path) -> Outcome:
        from pipeline.drafting.generate import generate

        name = variant_name(self.trained, self.settings)
        return generate(name, self.trained, _workload(self), self.settings, self.item_version, self.not_before, folder)

    def publish(self, output: Output) -> None:
        publish_parts(self.data, output, CAPTIONS, TRACES, RUNS)
        log.info("The drafts of %s are in %s", output.details["run"], self.data.tables / CAPTIONS.name)

    def is_published(self, output: Output) -> bool:
        return has_parts(self.data, output, CAPTIONS, TRACES, RUNS, exactly=False)


class ScoreBaselines(Stage):
    """Score the headline, the lead sentence and the sentence next to the photo, as runs of their own."""

    version = 2
    upstream = (BuildFeatures,)
    unit = "captions"

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.scoring,)

    def inputs(self) -> dict[str, str]:
        splits = ",".join(self.settings.selection.split_names)
        return {"samples": self.of(BuildFeatures).digests["samples"], "splits": splits, **_java(self)}

    def work(self, folder: Path) -> Outcome:
        from pipeline.generating import write_baselines
        from pipeline.scoring import score_captions

        model = self.settings.labels.spacy_model
        write_baselines(folder, _workload(self), model)
        return Outcome(digests={}, computed=score_captions(folder, folder, self.settings.scoring, model, {}))

    def publish(self, output: Output) -> None:
        publish_parts(self.data, output, CAPTIONS, TRACES, SCORES, RUNS)

    def is_published(self, output: Output) -> bool:
        return has_parts(self.data, output, CAPTIONS, SCORES)


class ScoreCaptions(Stage):
    """Score the drafts against the published captions, each alone and as a run."""

    version = 3
    upstream = (ScoreBaselines, GenerateCaptions)
    unit = "captions"

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.scoring,)

    def inputs(self) -> dict[str, str]:
        return super().inputs() | _java(self)

    def work(self, folder: Path) -> Outcome:
        from pipeline.scoring import score_captions

        drafts, model = self.of(GenerateCaptions), self.settings.labels.spacy_model
        seen = {drafts.details["run"]: _workload(self).seen_by(self.clone(GenerateCaptions).trained)}
        count = score_captions(drafts.folder, folder, self.settings.scoring, model, seen)
        return Outcome(digests={}, computed=count, details={"run": drafts.details["run"]})

    def publish(self, output: Output) -> None:
        publish_parts(self.data, output, CAPTIONS, SCORES)
        scores = [*SCORES.read(output.folder), *SCORES.read(self.of(ScoreBaselines).folder)]
        log.info("Scores, x 100 (all are in %s):\n%s", self.data.tables / SCORES.name, score_table(scores))
        if overlap := max((score.seen_in_training for score in scores), default=0):
            log.warning("%d of the captions scored belong to articles that the run was trained on", overlap)
        if helped := max((score.with_facts for score in scores), default=0):
            log.warning("%d of the drafts scored were given a who, when or where, and the baselines were not", helped)

    def is_published(self, output: Output) -> bool:
        return has_parts(self.data, output, CAPTIONS, SCORES)


def _workload(task: Stage) -> "Workload":
    from pipeline.generating import Workload

    settings, ingested = task.settings, task.of(Ingest).folder
    return Workload(task.data, task.of(BuildFeatures), ingested, settings.selection, settings.decoding.photo_metadata)


def _java(task: Stage) -> dict[str, str]:
    """Scores made without Java are redone once it is installed."""
    return {"Java": str(task.settings.scoring.meteor and has_java())}
