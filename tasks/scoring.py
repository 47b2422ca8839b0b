"""ScoreBaselines and ScoreCaptions."""

import dataclasses
import logging

from pipeline.runtime.workspace import Workspace
from pipeline.scoring.metrics import METRICS
from pipeline.scoring.metrics.java import has_java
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

    version = 2
    upstream = (BuildFeatures,)
    publishes = (CAPTIONS, SCORES)
    replaceable = (TRACES, RUNS)  # every build writes the baselines' rows of `runs`
    unit = "captions"
    groups = ("scoring",)

    def inputs(self) -> dict[str, str]:
        splits, build = ",".join(self.settings.selection.split_names), self.of(BuildFeatures)
        compared = {kind: each for kind, each in build.cache_versions.items() if kind == PASSAGE_FEATURES}
        return {"samples": build.digests["samples"], "splits": splits, **compared, **_scorers(self)}

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.scoring.baselines import score_baselines

        return score_baselines(workspace, workload_of(self))


class ScoreCaptions(Stage):
    """Score the drafts against the published captions, each alone and as a run."""

    version = 3
    upstream = (ScoreBaselines, GenerateCaptions)
    publishes = (CAPTIONS, SCORES)
    unit = "captions"
    groups = ("scoring",)

    def inputs(self) -> dict[str, str]:
        return super().inputs() | _scorers(self)

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.scoring.scorer import score_captions

        drafts, seen = self.of(GenerateCaptions), workload_of(self).seen_by(self.clone(GenerateCaptions).trained)
        return dataclasses.replace(score_captions(workspace, drafts.folder, seen), figures={"run": drafts.details.run})

    def publish(self, output: Output) -> None:
        super().publish(output)
        scores = [*SCORES.read(output.folder), *SCORES.read(self.of(ScoreBaselines).folder)]
        log.info("Scores, x 100 (all are in %s):\n%s", self.data.tables / SCORES.name, score_table(scores))
        for caveat in caveats(scores):
            log.warning("%s", caveat)


def _scorers(task: Stage) -> dict[str, str]:
    """Scores made without Java, or without a plug-in's metric, are redone once it is installed."""
    return {"Java": str(task.settings.scoring.meteor and has_java()), **METRICS.stamps(*METRICS.points)}
