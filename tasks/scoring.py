"""The tasks ScoreBaselines and ScoreCaptions."""

import dataclasses
import logging

from pipeline.runtime.workspace import Workspace
from pipeline.scoring.meteor import has_java
from pipeline.scoring.metrics import METRICS
from pipeline.scoring.tables import caveats, score_table
from tasks.drafting import GenerateCaptions, workload_of
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from warehouse.layout import PASSAGE_FEATURES
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.schemas import CAPTIONS, RUNS, SCORES, TRACES

log = logging.getLogger(__name__)


class ScoreBaselines(Stage):
    """Score the headline, the lead sentence, the sentence next to the photo and the desk's rules, each as a run."""

    version = 5
    upstream = (BuildFeatures,)
    publishes = (CAPTIONS, SCORES)
    replaceable = (TRACES, RUNS)  # Every build writes the baselines' rows of `runs` anew.
    unit = "captions"
    groups = ("scoring",)

    def inputs(self) -> dict[str, str]:
        build = self.of(BuildFeatures)
        inputs = {"samples": build.digests["samples"], "splits": ",".join(self.settings.selection.split_names)}
        if PASSAGE_FEATURES in build.cache_versions:  # The untrained writers are scored too, and read the features.
            inputs |= build.cache_versions
        return inputs | _scorers(self)

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.scoring.baselines import score_baselines

        return score_baselines(workspace, workload_of(self))


class ScoreCaptions(Stage):
    """Score the drafts against the published captions, each alone and as a run."""

    version = 5
    upstream = (ScoreBaselines, GenerateCaptions)
    publishes = (CAPTIONS, SCORES)
    unit = "captions"
    groups = ("scoring",)

    def inputs(self) -> dict[str, str]:
        return super().inputs() | _scorers(self)

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.scoring.scorer import score_captions

        drafts = self.of(GenerateCaptions)
        seen_articles = workload_of(self).seen_by(self.clone(GenerateCaptions).trained)
        summary = score_captions(workspace, drafts.folder, seen_articles)
        return dataclasses.replace(summary, figures={"run": drafts.details.run})

    def publish(self, output: Output) -> None:
        super().publish(output)
        scores = [*SCORES.read(output.folder), *SCORES.read(self.of(ScoreBaselines).folder)]
        log.info("Scores, x 100 (all are in %s):\n%s", self.data.tables / SCORES.name, score_table(scores))
        for caveat in caveats(scores):
            log.warning("%s", caveat)


def _scorers(task: Stage) -> dict[str, str]:
    """Return the inputs that make a stage score again once Java or a plug-in's metric is installed."""
    return {"Java": str(task.settings.scoring.meteor and has_java()), **METRICS.stamps(*METRICS.points)}
