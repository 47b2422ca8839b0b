"""DownloadImages."""

from functools import cached_property
from pathlib import Path

from pipeline.download_images.folder import local_stamps
from pipeline.download_images.stage import download_images
from pipeline.estimates import disk
from pipeline.support.workspace import Workspace
from tasks.engine.graph import latest
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import record_images


class DownloadImages(Stage):
    """Fetch or read each photo, and keep a small upright copy of those that decode."""

    version = 2
    item_version = 2
    upstream = (Ingest,)
    groups = ("download",)

    @property
    def not_before(self) -> int:
        """`--retry-failed` runs the stage again, but unlike `--force` it keeps the stored photos."""
        return int(self.invoked) if self.settings.download.retry_failed else super().not_before

    @cached_property
    def _stamps(self) -> str:
        ingested = self.of(Ingest)
        return local_stamps(record_images(ingested.folder), Path(ingested.details.root))

    def inputs(self) -> dict[str, str]:
        return {"records": self.of(Ingest).digests["records"], "local photos": self._stamps}

    def estimated_bytes(self, ingested: Path) -> int:
        return disk.for_photos(ingested, latest(self), self.settings)

    def work(self, workspace: Workspace) -> WorkSummary:
        return download_images(workspace, self.of(Ingest))
