"""Ablation, and the forecast that comes before it."""

import logging
from collections import defaultdict
from functools import cached_property
from itertools import chain
from pathlib import Path

from pipeline.build_features.summary import coverage
from pipeline.plan_ablation.variants import VARIANTS, changes, chosen, why_not
from pipeline.settings.fields import Group
from pipeline.support import disk
from pipeline.support.text_tables import aligned
from tasks.engine.stage import Stage, joint_graph, room_needed
from tasks.features import BuildFeatures, EncodeArticles
from tasks.ingest import Ingest
from tasks.scoring import ScoreCaptions
from tasks.training import TrainDecoder
from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.stages.publish import document_path, has_document, has_parts, publish_document, publish_parts
from warehouse.tables.parts import part_name
from warehouse.tables.records import RECORDS
from warehouse.tables.schemas import ABLATIONS

log = logging.getLogger(__name__)


def _trials(task: Stage) -> dict[str, list[Stage]]:
    return {
        name: [task.clone(ScoreCaptions, changes=changes(name, repeat, task.settings)) for repeat in range(seeds)]
        for name, seeds in chosen(task.settings).items()
    }


class PlanAblation(Stage):
    """Print the time and disk that Ablation would need, and do no more."""

    upstream = (Ingest,)
    priority = 1
    unit = "stages"

    @cached_property
    def _pending(self) -> list[Stage]:
        return [task for task in joint_graph(chain(*_trials(self).values())) if not task.built()]

    @property
    def not_before(self) -> int:
        """It speaks whenever there is work ahead, and when it is asked for."""
        return int(self.invoked) if self._pending or self.goal == self.task_family else 0

    def check(self) -> None:
        if self.settings.selection.run:
            raise JoganicError("Ablation trains its own runs. Leave out --run.")
        chosen(self.settings)

    def check_records(self, ingested: Path) -> None:
        split = self.settings.selection.split_names[-1]
        if not any(record.caption and record.split == split for record in RECORDS.read(ingested)):
            raise JoganicError(f"No caption has the split {split}, so there is nothing to compare on. See --splits.")

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.plan_ablation.duration import DataSizes, expected_seconds, readable_time
        from pipeline.support.runtime.hardware import Hardware

        ingested, hardware = self.of(Ingest).folder, Hardware.of(self.settings.build)
        rate = hardware.matrix_rate(0.3) / (2 if hardware.device.type == "cuda" else 1)
        by_limit, by_stage = {}, defaultdict(list)
        pending = [task for task in self._pending if not task.built()]
        for task in pending:
            if (limit := task.settings.text.text_tokens) not in by_limit:
                by_limit[limit] = DataSizes.read(ingested, task.settings)
            sizes = by_limit[limit].longer_than(task.shared_tokens if isinstance(task, EncodeArticles) else 0)
            by_stage[task.task_family].append(expected_seconds(task.task_family, sizes, task.settings, rate))
        rows = [
            [name, str(len(each)), readable_time(sum(each)) if any(each) else "-"] for name, each in by_stage.items()
        ]
        seconds, room = sum(map(sum, by_stage.values())), room_needed(pending, ingested)
        free = disk.readable_bytes(disk.free_bytes(self.data.root))
        lines = [
            f"Variants and seeds: {', '.join(f'{name}:{seeds}' for name, seeds in chosen(self.settings).items())}",
            *self._left_out(),
            aligned([["stage", "to run", "time"], *rows], left=1),
            f"Expect about {readable_time(seconds)} on {hardware.describe()}, without downloads and Wikipedia2Vec,",
            f"and up to {disk.readable_bytes(room)} of disk; {free} is free.",
        ]
        log.info("%s", "\n".join(lines))
        return WorkSummary(digests={}, computed=len(pending), details={"seconds": seconds, "bytes": room})

    def _left_out(self) -> list[str]:
        reasons = defaultdict(list)
        for name in VARIANTS if "all" in self.settings.ablation.variants.lower() else ():
            reasons[why_not(name, self.settings)].append(name)
        return [f"Left out: {', '.join(names)}, since {reason}" for reason, names in reasons.items() if reason]


class Ablation(Stage):
    """Run the paper's variants over several seeds, and write its Tables 3, 8 and 10."""

    unit = "runs"

    def requires(self) -> list[Stage]:
        return [self.clone(PlanAblation), *(trial for trials in _trials(self).values() for trial in trials)]

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.ablation,)

    def inputs(self) -> dict[str, str]:
        return {name: " ".join(each.result.folder.name for each in trials) for name, trials in _trials(self).items()}

    @property
    def document(self) -> Path:
        return self.data.report("ablation", self.settings.build.preset, ".md")

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.ablation.tables import Trial, as_markdown, variant_scores

        name, tasks = f"ablation-{self.settings.build.preset}-{self.recipe().fingerprint[:8]}", _trials(self)
        trials = {
            variant: [Trial(each.of(TrainDecoder), each.result) for each in runs] for variant, runs in tasks.items()
        }
        benchmark, split = self.of(Ingest).details["benchmark"], self.settings.selection.split_names[-1]
        scores = list(variant_scores(name, trials, split, benchmark, self.settings.scoring.resamples))
        ABLATIONS.write(folder, scores, part_name(name))
        known = coverage(next(iter(tasks.values()))[0].of(BuildFeatures))
        text = as_markdown(scores, benchmark, known, chosen=self.settings.decoding.candidates > 0)
        document_path(folder).write_text(text, encoding="utf-8")
        return WorkSummary(digests={}, computed=sum(map(len, trials.values())), details={"experiment": name})

    def publish(self, output: Output) -> None:
        publish_parts(self.data, output, ABLATIONS)
        publish_document(output, self.document)
        log.info("%s\nThese tables are in %s", self.document.read_text(encoding="utf-8"), self.document)

    def is_published(self, output: Output) -> bool:
        return has_parts(self.data, output, ABLATIONS) and has_document(output, self.document)
