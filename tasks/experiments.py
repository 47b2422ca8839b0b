"""CrossValidate and LearningCurve. Their runs are trials on other splits of one cache."""

import logging
from pathlib import Path

from pipeline.experiments.resplits import Trial, experiment_rows
from pipeline.runtime.workspace import Workspace
from pipeline.text_tables import aligned
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.scoring import ScoreBaselines, ScoreCaptions
from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.records import RECORDS
from warehouse.tables.schemas import EXPERIMENTS

log = logging.getLogger(__name__)


class _Experiment(Stage):
    publishes = (EXPERIMENTS,)
    unit = "systems"

    def divisions(self) -> list[dict[str, str]]:
        """The settings of each trial."""
        raise NotImplementedError

    def _scoring(self) -> list[Stage]:
        shared = {"splits": "test", "guidance": "auto"}
        return [self.clone(ScoreCaptions, overrides=shared | division) for division in self.divisions()]

    def check(self) -> None:
        if self.settings.selection.run:
            raise JoganicError(f"{self.task_family} trains its own runs. Leave out --run.")

    def requires(self) -> list[Stage]:
        return [self.clone(BuildFeatures), *self._scoring()]

    def inputs(self) -> dict[str, str]:
        return {"results": " ".join(task.result.folder.name for task in self.requires())}

    def arguments(self) -> tuple[str, str, list[Trial]]:
        name = f"{self.task_family.lower()}-{self.settings.build.preset}-{self.recipe().fingerprint[:8]}"
        trials = [Trial(task.of(BuildFeatures), task.result, task.of(ScoreBaselines)) for task in self._scoring()]
        return name, self.of(BuildFeatures).details.build, trials

    def publish(self, output: Output) -> None:
        super().publish(output)
        table = aligned(experiment_rows(EXPERIMENTS.read(output.folder)), left=1)
        log.info("Scores, x 100, with 95%% intervals (all are in %s):\n%s", self.data.tables / EXPERIMENTS.name, table)


class CrossValidate(_Experiment):
    """Score every caption by --folds folds of whole articles."""

    def divisions(self) -> list[dict[str, str]]:
        folds = self.settings.experiments.folds
        return [{"fold": f"{fold + 1}/{folds}"} for fold in range(folds)]

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.experiments.resplits import cross_validate

        return cross_validate(workspace, *self.arguments())


class LearningCurve(_Experiment):
    """Score runs that learn from --shares of the captions, to show how many are needed."""

    def divisions(self) -> list[dict[str, str]]:
        return [{"train_share": str(share)} for share in self.settings.experiments.share_values]

    def check_records(self, ingested: Path) -> None:
        if not self.settings.division.fold and not any(
            caption and split == "test" for caption, split in RECORDS.values(ingested, "caption", "split")
        ):
            raise JoganicError("No caption has the split test, so there is nothing to score. Pass --fold 1/5.")

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.experiments.resplits import learning_curve

        return learning_curve(workspace, *self.arguments())
