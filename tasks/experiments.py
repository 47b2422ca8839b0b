"""The tasks CrossValidate and LearningCurve. Their runs are trials on other splits of one feature cache."""

import logging
from pathlib import Path

from pipeline.experiments.resplits import Division, write_experiment
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.tables import experiment_rows
from pipeline.text_tables import aligned
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.scoring import ScoreBaselines, ScoreCaptions
from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.records import RECORDS
from warehouse.tables.schemas import EXPERIMENTS
from warehouse.trained.names import find_run
from warehouse.trained.runs import TRAINING_ARTICLES

log = logging.getLogger(__name__)


class _Experiment(Stage):
    """Trains and scores one run for each division of the captions, and writes the table `experiments`."""

    version = 2
    publishes = (EXPERIMENTS,)
    unit = "systems"
    kind: str  # its value in the table's column `kind`

    def division_settings(self) -> list[dict[str, str]]:
        """Return, for each division, the settings that make it."""
        raise NotImplementedError

    def _scoring_tasks(self) -> list[Stage]:
        shared = {"splits": "test", "guidance": "auto"}
        return [self.clone(ScoreCaptions, overrides=shared | division) for division in self.division_settings()]

    def check(self) -> None:
        if self.settings.selection.run:
            raise JoganicError(f"{self.task_family} trains its own runs. Leave out --run.")

    def check_records(self, ingested: Path) -> None:
        """Refuse a warm start that knows these captions: it would be tested on them, or learn from over its share."""
        if not self.settings.training.warm_start:
            return
        start = find_run(self.data, self.settings.training.warm_start)
        learned = {row.article_key for row in TRAINING_ARTICLES.read(start.path)}
        captioned = {key for key, caption in RECORDS.values(ingested, "article_key", "caption") if caption}
        if learned & captioned:
            raise JoganicError(
                f"{start.name} was trained on {len(learned & captioned):,} of this source's articles, so the scores of "
                f"{self.task_family} would be too high. Leave out --warm-start, or start from another archive's run."
            )

    def requires(self) -> list[Stage]:
        return [self.clone(BuildFeatures), *self._scoring_tasks()]

    def inputs(self) -> dict[str, str]:
        return {"results": " ".join(task.result.folder.name for task in self.requires())}

    def work(self, workspace: Workspace) -> WorkSummary:
        name = f"{self.task_family.lower()}-{self.settings.build.preset}-{self.recipe().fingerprint[:8]}"
        build = self.of(BuildFeatures).details.build
        tasks = self._scoring_tasks()
        divisions = [Division(task.of(BuildFeatures), task.result, task.of(ScoreBaselines)) for task in tasks]
        return write_experiment(workspace, name, self.kind, build, divisions)

    def publish(self, output: Output) -> None:
        super().publish(output)
        table = aligned(experiment_rows(EXPERIMENTS.read(output.folder)), left=1)
        log.info("Scores, x 100, with 95%% intervals (all are in %s):\n%s", self.data.tables / EXPERIMENTS.name, table)


class CrossValidate(_Experiment):
    """Score every caption by --folds folds of whole articles."""

    kind = "folds"

    def division_settings(self) -> list[dict[str, str]]:
        folds = self.settings.experiments.folds
        return [{"fold": f"{fold}/{folds}"} for fold in range(1, folds + 1)]


class LearningCurve(_Experiment):
    """Score runs that learn from --shares of the captions, to show how many are needed."""

    kind = "curve"

    def division_settings(self) -> list[dict[str, str]]:
        return [{"train_share": str(share)} for share in self.settings.experiments.share_values]

    def check_records(self, ingested: Path) -> None:
        super().check_records(ingested)
        captioned_splits = {split for caption, split in RECORDS.values(ingested, "caption", "split") if caption}
        if "test" not in captioned_splits and not self.settings.division.fold:
            raise JoganicError("No caption has the split test, so there is nothing to score. Pass --fold 1/5.")
