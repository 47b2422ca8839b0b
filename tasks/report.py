"""Report."""

import logging
from pathlib import Path

from pipeline.support.workspace import Workspace
from tasks.drafting import GenerateCaptions
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.scoring import ScoreCaptions
from warehouse.hashing import digest, digest_file
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.schemas import SCORES

log = logging.getLogger(__name__)


class Report(Stage):
    """Write one HTML file of scores, curves, statistics and drafts."""

    @property
    def _guidances(self) -> tuple[str, ...]:
        templates = self.settings.report.templates if self.settings.decoder.template_guidance else ()
        return tuple(dict.fromkeys([*self.settings.selection.guidance_names, *templates]))

    def requires(self) -> list[Stage]:
        return [self.clone(ScoreCaptions, overrides={"guidance": ",".join(self._guidances)})]

    def inputs(self) -> dict[str, str]:
        others = [(path.name, digest_file(path)) for path in SCORES.parts(self.data.tables)]
        return {"drafts": self.requires()[0].result.folder.name, "scores of every run": digest(others)}

    @property
    def document(self) -> Path:
        return self.data.report("report", self.settings.build.preset, ".html")

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.report.stage import report

        (scored,) = self.requires()
        return report(workspace, self.of(BuildFeatures), scored.of(GenerateCaptions), scored.result, self._guidances)

    def publish(self, output: Output) -> None:
        super().publish(output)
        log.info("The report is %s", self.document)
