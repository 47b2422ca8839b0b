"""The tasks that train and compare many runs: Ablation with PlanAblation, CrossValidate and LearningCurve."""

import logging
from functools import cached_property
from pathlib import Path

from pipeline.experiments.resplits import Division, write_experiment
from pipeline.experiments.variants import chosen_variants, overrides_for
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.tables import experiment_rows
from pipeline.text_tables import aligned
from tasks.engine.stage import Stage, graph, needed_bytes
from tasks.features import BuildFeatures
from tasks.ingest import Ingest
from tasks.scoring import ScoreBaselines, ScoreCaptions
from tasks.training import TrainDecoder
from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.records import RECORDS
from warehouse.tables.schemas import ABLATIONS, EXPERIMENTS
from warehouse.trained.names import find_run
from warehouse.trained.runs import TRAINING_ARTICLES

log = logging.getLogger(__name__)


def _tasks_by_variant(task: Stage) -> dict[str, list[Stage]]:
    """Return a ScoreCaptions for each seed of each variant."""
    by_variant = {}
    for variant, seeds in chosen_variants(task.settings).items():
        overrides = [overrides_for(variant, repeat, task.settings) for repeat in range(seeds)]
        by_variant[variant] = [task.clone(ScoreCaptions, overrides=changes) for changes in overrides]
    return by_variant


def _scoring_tasks(task: Stage) -> list[Stage]:
    return [scoring for tasks in _tasks_by_variant(task).values() for scoring in tasks]


class PlanAblation(Stage):
    """Print the time and disk that Ablation would need, and do no more."""

    upstream = (Ingest,)
    priority = 1  # Luigi runs it before the work that it forecasts.
    unit = "stages"

    @cached_property
    def _pending(self) -> list[Stage]:
        return [task for task in graph(*_scoring_tasks(self)) if not task.built()]

    @property
    def not_before(self) -> int:
        """Run again, to print the forecast, if there is work to do or this task was asked for."""
        if self._pending or self.goal == self.task_family:
            return int(self.invoked)
        return 0

    def check(self) -> None:
        if self.settings.selection.run:
            raise JoganicError("Ablation trains its own runs. Leave out --run.")
        chosen_variants(self.settings)  # it raises if --variants is wrong

    def check_records(self, ingested: Path) -> None:
        split = self.settings.selection.split_names[-1]
        if not any(record.caption and record.split == split for record in RECORDS.read(ingested)):
            raise JoganicError(f"No caption has the split {split}, so there is nothing to compare on. See --splits.")

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.experiments.ablation import plan_ablation

        ingested = self.of(Ingest).folder
        tasks = [task for task in self._pending if not task.built()]  # Ingest, at least, has run since they were listed
        pending = [(task.task_family, task.settings) for task in tasks]
        return plan_ablation(workspace, ingested, pending, needed_bytes(tasks, ingested))


class Ablation(Stage):
    """Run the paper's variants over several seeds, and write its Tables 3, 8 and 10."""

    version = 2
    publishes = (ABLATIONS,)
    unit = "runs"
    groups = ("ablation",)

    def requires(self) -> list[Stage]:
        return [self.clone(PlanAblation), *_scoring_tasks(self)]

    def inputs(self) -> dict[str, str]:
        by_variant = _tasks_by_variant(self)
        return {variant: " ".join(task.result.folder.name for task in tasks) for variant, tasks in by_variant.items()}

    @property
    def document(self) -> Path:
        return self.data.report("ablation", self.settings.build.preset, ".md")

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.experiments.ablation import VariantRun, ablation

        name = f"ablation-{self.settings.build.preset}-{self.recipe().fingerprint[:8]}"
        runs_of = {}
        for variant, tasks in _tasks_by_variant(self).items():
            runs_of[variant] = [VariantRun(task.of(TrainDecoder), task.result) for task in tasks]
        build = _scoring_tasks(self)[0].of(BuildFeatures)
        return ablation(workspace, name, runs_of, self.of(Ingest).details.benchmark, build)

    def publish(self, output: Output) -> None:
        super().publish(output)
        log.info("%s\nThese tables are in %s", self.document.read_text(encoding="utf-8"), self.document)


class _Experiment(Stage):
    """Trains and scores one run for each division of the captions, and writes the table `experiments`.

    A division is one choice of captions to train and test on, such as a fold. The runs share one cache of features.
    """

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
