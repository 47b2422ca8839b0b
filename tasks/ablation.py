"""The task Ablation, and PlanAblation, which forecasts its cost."""

import logging
from functools import cached_property
from pathlib import Path

from pipeline.experiments.variants import chosen_variants, overrides_for
from pipeline.runtime.workspace import Workspace
from tasks.engine.stage import Stage, graph, needed_bytes
from tasks.features import BuildFeatures
from tasks.ingest import Ingest
from tasks.scoring import ScoreCaptions
from tasks.training import TrainDecoder
from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.records import RECORDS
from warehouse.tables.schemas import ABLATIONS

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
    priority = 1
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
        from pipeline.experiments.forecast import plan_ablation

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
