"""Ablation, and the forecast that comes before it."""

import logging
from functools import cached_property
from itertools import chain
from pathlib import Path

from pipeline.experiments.variants import chosen_variants, overrides_for
from pipeline.runtime.workspace import Workspace
from tasks.engine.graph import graph, needed_bytes
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.ingest import Ingest
from tasks.scoring import ScoreCaptions
from tasks.training import TrainDecoder
from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.records import RECORDS
from warehouse.tables.schemas import ABLATIONS

log = logging.getLogger(__name__)


def _trials(task: Stage) -> dict[str, list[Stage]]:
    return {
        name: [
            task.clone(ScoreCaptions, overrides=overrides_for(name, repeat, task.settings)) for repeat in range(seeds)
        ]
        for name, seeds in chosen_variants(task.settings).items()
    }


class PlanAblation(Stage):
    """Print the time and disk that Ablation would need, and do no more."""

    upstream = (Ingest,)
    priority = 1
    unit = "stages"

    @cached_property
    def _pending(self) -> list[Stage]:
        return [task for task in graph(*chain(*_trials(self).values())) if not task.built()]

    @property
    def not_before(self) -> int:
        """Run again, to print the forecast, if any trial is unbuilt or this task was requested."""
        return int(self.invoked) if self._pending or self.goal == self.task_family else 0

    def check(self) -> None:
        if self.settings.selection.run:
            raise JoganicError("Ablation trains its own runs. Leave out --run.")
        chosen_variants(self.settings)

    def check_records(self, ingested: Path) -> None:
        split = self.settings.selection.split_names[-1]
        if not any(record.caption and record.split == split for record in RECORDS.read(ingested)):
            raise JoganicError(f"No caption has the split {split}, so there is nothing to compare on. See --splits.")

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.experiments.forecast import Pending, plan_ablation

        ingested, tasks = self.of(Ingest).folder, [task for task in self._pending if not task.built()]
        pending = [Pending(task.task_family, task.settings, getattr(task, "shared_tokens", 0)) for task in tasks]
        return plan_ablation(workspace, ingested, pending, needed_bytes(tasks, ingested))


class Ablation(Stage):
    """Run the paper's variants over several seeds, and write its Tables 3, 8 and 10."""

    publishes = (ABLATIONS,)
    unit = "runs"
    groups = ("ablation",)

    def requires(self) -> list[Stage]:
        return [self.clone(PlanAblation), *(trial for trials in _trials(self).values() for trial in trials)]

    def inputs(self) -> dict[str, str]:
        return {name: " ".join(each.result.folder.name for each in trials) for name, trials in _trials(self).items()}

    @property
    def document(self) -> Path:
        return self.data.report("ablation", self.settings.build.preset, ".md")

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.experiments.ablation import Trial, ablation

        name, tasks = f"ablation-{self.settings.build.preset}-{self.recipe().fingerprint[:8]}", _trials(self)
        trials = {variant: [Trial(t.of(TrainDecoder), t.result) for t in runs] for variant, runs in tasks.items()}
        build = next(iter(tasks.values()))[0].of(BuildFeatures)
        return ablation(workspace, name, trials, self.of(Ingest).details.benchmark, build)

    def publish(self, output: Output) -> None:
        super().publish(output)
        log.info("%s\nThese tables are in %s", self.document.read_text(encoding="utf-8"), self.document)
