"""GenerateCaptions."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.settings.fields import Group
from pipeline.settings.of_run import variant_name
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.ingest import Ingest
from tasks.training import TrainDecoder
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.stages.publish import has_parts, publish_parts
from warehouse.tables.schemas import CAPTIONS, RUNS, TRACES
from warehouse.trained.runs import RunFolder

if TYPE_CHECKING:
    from pipeline.generate_captions.workload import Workload

log = logging.getLogger(__name__)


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

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.generate_captions.stage import generate

        name = variant_name(self.trained, self.settings)
        return generate(
            name, self.trained, workload_of(self), self.settings, self.item_version, self.not_before, folder
        )

    def publish(self, output: Output) -> None:
        publish_parts(self.data, output, CAPTIONS, TRACES, RUNS)
        log.info("The drafts of %s are in %s", output.details["run"], self.data.tables / CAPTIONS.name)

    def is_published(self, output: Output) -> bool:
        return has_parts(self.data, output, CAPTIONS, TRACES, RUNS, exactly=False)


def workload_of(task: Stage) -> "Workload":
    from pipeline.generate_captions.workload import Workload

    settings, ingested = task.settings, task.of(Ingest).folder
    return Workload(task.data, task.of(BuildFeatures), ingested, settings.selection, settings.decoding.photo_metadata)
