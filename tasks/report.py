"""Report."""

import logging
from pathlib import Path

from pipeline.report import FINDINGS
from pipeline.runtime.workspace import Workspace
from tasks.drafting import GenerateCaptions
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.ingest import Ingest
from tasks.scoring import ScoreCaptions
from warehouse.atomic import copy_file
from warehouse.hashing import digest, digest_file
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.schemas import BUILDS, EXPERIMENTS, SCORES

log = logging.getLogger(__name__)


class Report(Stage):
    """Write one HTML file of scores, curves, statistics and drafts, and what changed as JSON."""

    @property
    def _guidances(self) -> tuple[str, ...]:
        templates = self.settings.report.templates if self.settings.decoder.template_guidance else ()
        return tuple(dict.fromkeys([*self.settings.selection.guidance_names, *templates]))

    def requires(self) -> list[Stage]:
        return [self.clone(ScoreCaptions, overrides={"guidance": ",".join(self._guidances)})]

    def inputs(self) -> dict[str, str]:
        parts = (path for table in (SCORES, EXPERIMENTS) for path in table.parts(self.data.tables))
        build = self.requires()[0].of(BuildFeatures).details.build
        before = [row for row in BUILDS.values(self.data.tables, "build", "previous") if row[0] == build]
        others = [before, *((path.name, digest_file(path)) for path in parts)]
        return {"drafts": self.requires()[0].result.folder.name, "scores of every run": digest(others)}

    @property
    def document(self) -> Path:
        return self.data.report("report", self.settings.build.preset, ".html")

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.report.stage import report

        (scored,) = self.requires()
        return report(
            workspace,
            self.of(BuildFeatures),
            self.of(Ingest).folder,
            scored.of(GenerateCaptions),
            scored.result,
            self._guidances,
        )

    def publish(self, output: Output) -> None:
        super().publish(output)
        copy_file(output.folder / FINDINGS, self.document.with_suffix(".json"))
        log.info("The report is %s, with its findings as JSON beside it", self.document)

    def is_published(self, output: Output) -> bool:
        return super().is_published(output) and self.document.with_suffix(".json").exists()
