"""The task GenerateCaptions."""

import logging

from pipeline.drafting.generate import generate_captions, roster_of
from pipeline.drafting.workload import Workload
from pipeline.runtime.workspace import Workspace
from pipeline.settings.plugins import DECODERS
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.ingest import Ingest
from tasks.training import TrainDecoder
from warehouse.hashing import digest
from warehouse.stages.manifest import Drafted, Output, WorkSummary
from warehouse.tables.schemas import CAPTIONS, RUNS, TRACES
from warehouse.trained.runs import RunFolder

log = logging.getLogger(__name__)


class GenerateCaptions(Stage[Drafted]):
    """Draft captions with the decoder of this build, or with that of --run."""

    version = 4
    item_version = 4
    replaceable = (CAPTIONS, TRACES, RUNS)  # It publishes these, but ScoreCaptions may put scored rows in their place.
    unit = "captions"
    groups = ("selection", "decoding")

    def check(self) -> None:
        roster_of(self.settings)  # It raises if the file of --roster cannot be read.

    def requires(self) -> list[Stage]:
        return [self.clone(BuildFeatures if self.settings.selection.run else TrainDecoder)]

    @property
    def trained(self) -> RunFolder:
        return self.given_run or RunFolder(self.of(TrainDecoder).folder)

    def inputs(self) -> dict[str, str]:
        build = self.of(BuildFeatures)
        # The cache versions name the stores of features. They change with an encoder, and when one is forced.
        inputs = {"samples": build.digests["samples"], **build.cache_versions}
        inputs |= {"run": self.trained.name, "weights": self.trained.identity}
        if roster := roster_of(self.settings):
            inputs["roster"] = digest(roster)
        return inputs | DECODERS.stamps(self.settings.decoder.decoder)

    def work(self, workspace: Workspace) -> WorkSummary[Drafted]:
        return generate_captions(workspace, self.trained, workload_of(self))

    def publish(self, output: Output[Drafted]) -> None:
        super().publish(output)
        log.info("The drafts of %s are in %s", output.details.run, self.data.tables / CAPTIONS.name)


def workload_of(task: Stage) -> Workload:
    """Return the samples of this task's build that are to be drafted."""
    return Workload(task.data, task.of(BuildFeatures), task.of(Ingest).folder, task.settings)
