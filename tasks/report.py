"""Report."""

import logging
from pathlib import Path

from tasks.drafting import GenerateCaptions
from tasks.engine.stage import Stage
from tasks.features import BuildFeatures
from tasks.scoring import ScoreCaptions
from warehouse.hashing import digest
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.stages.publish import document_path, has_document, publish_document
from warehouse.tables.schemas import SCORES

log = logging.getLogger(__name__)


class Report(Stage):
    """Write one HTML file of scores, curves, statistics and drafts."""

    @property
    def _guidances(self) -> tuple[str, ...]:
        templates = self.settings.report.templates if self.settings.decoder.template_guidance else ()
        return tuple(dict.fromkeys([*self.settings.selection.guidance_names, *templates]))

    def requires(self) -> list[Stage]:
        return [self.clone(ScoreCaptions, changes={"guidance": ",".join(self._guidances)})]

    def inputs(self) -> dict[str, str]:
        others = [(path.name, path.stat().st_mtime_ns) for path in SCORES.parts(self.data.tables)]
        return {"drafts": self.requires()[0].result.folder.name, "scores of every run": digest(others)}

    @property
    def document(self) -> Path:
        return self.data.report("report", self.settings.build.preset, ".html")

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.report.stage import write_report

        (scored,) = self.requires()
        outputs = self.of(BuildFeatures), scored.of(GenerateCaptions), scored.result
        shown = write_report(
            document_path(folder), self.data, *outputs, self._guidances, self.settings.labels.spacy_model
        )
        return WorkSummary(digests={}, computed=shown)

    def publish(self, output: Output) -> None:
        publish_document(output, self.document)
        log.info("The report is %s", self.document)

    def is_published(self, output: Output) -> bool:
        return has_document(output, self.document)
