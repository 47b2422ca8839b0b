"""The task Report."""

import logging
from pathlib import Path

from pipeline.report import FINDINGS
from pipeline.runtime.workspace import Workspace
from tasks.drafting import GenerateCaptions
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.scoring import ScoreCaptions
from warehouse.atomic import copy_file
from warehouse.hashing import digest, digest_file
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.schemas import BUILDS, EXPERIMENTS, SCORES

log = logging.getLogger(__name__)


class Report(Stage):
    """Write one HTML file of scores, curves, statistics and drafts, and what changed as JSON."""

    version = 3

    @property
    def _guidances(self) -> tuple[str, ...]:
        guidances = list(self.settings.selection.guidance_names)
        if self.settings.decoder.template_guidance:
            guidances += self.settings.report.templates
        return tuple(dict.fromkeys(guidances))

    def requires(self) -> list[Stage]:
        return [self.clone(ScoreCaptions, overrides={"guidance": ",".join(self._guidances)})]

    def inputs(self) -> dict[str, str]:
        """The page also shows other runs, the experiments and the build before, so news of those redoes it."""
        (scoring,) = self.requires()
        build = scoring.of(BuildFeatures).details.build
        previous_of = dict(BUILDS.values(self.data.tables, "build", "previous"))
        parts = [*SCORES.parts(self.data.tables), *EXPERIMENTS.parts(self.data.tables)]
        others = digest(previous_of.get(build), [(part.name, digest_file(part)) for part in parts])
        return {"drafts": scoring.result.folder.name, "scores of every run": others}

    @property
    def document(self) -> Path:
        return self.data.report("report", self.settings.build.preset, ".html")

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.report.stage import report

        (scoring,) = self.requires()
        build = self.of(BuildFeatures)
        drafted = scoring.of(GenerateCaptions)
        return report(workspace, build, drafted, scoring.result, self._guidances)

    def publish(self, output: Output) -> None:
        super().publish(output)
        copy_file(output.folder / FINDINGS, self.document.with_suffix(".json"))
        log.info("The report is %s, with its findings as JSON beside it", self.document)

    def is_published(self, output: Output) -> bool:
        return super().is_published(output) and self.document.with_suffix(".json").exists()
