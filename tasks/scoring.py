"""ScoreBaselines and ScoreCaptions."""

import logging
from pathlib import Path

from pipeline.score_captions.metrics.java import has_java
from pipeline.score_captions.tables import score_table
from pipeline.settings.fields import Group
from tasks.drafting import GenerateCaptions, workload_of
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.stages.publish import has_parts, publish_parts
from warehouse.tables.schemas import CAPTIONS, RUNS, SCORES, TRACES

log = logging.getLogger(__name__)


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

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.score_baselines.stage import write_baselines
        from pipeline.score_captions.scorer import score_captions

        model = self.settings.labels.spacy_model
        write_baselines(folder, workload_of(self), model)
        return WorkSummary(digests={}, computed=score_captions(folder, folder, self.settings.scoring, model, {}))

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

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.score_captions.scorer import score_captions

        drafts, model = self.of(GenerateCaptions), self.settings.labels.spacy_model
        seen = {drafts.details["run"]: workload_of(self).seen_by(self.clone(GenerateCaptions).trained)}
        count = score_captions(drafts.folder, folder, self.settings.scoring, model, seen)
        return WorkSummary(digests={}, computed=count, details={"run": drafts.details["run"]})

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


def _java(task: Stage) -> dict[str, str]:
    """Scores made without Java are redone once it is installed."""
    return {"Java": str(task.settings.scoring.meteor and has_java())}
