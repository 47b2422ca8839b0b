"""The task DownloadImages."""

import dataclasses
from functools import cached_property
from pathlib import Path

from pipeline import disk_estimates as disk
from pipeline.photos.folder import has_reappeared, local_stamps
from pipeline.photos.results import TRANSIENT
from pipeline.photos.stage import download_images
from pipeline.runtime.workspace import Workspace
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.records import DOWNLOADS, record_images

_RETRIES = 3  # Failures are no longer tried again after this many builds in a row have gained no photo.


class DownloadImages(Stage):
    """Fetch or read each photo, and keep a small upright copy of those that decode."""

    version = 3
    item_version = 2
    upstream = (Ingest,)
    groups = ("download",)

    @property
    def not_before(self) -> int:
        """`--retry-failed` runs the stage again, but unlike `--force` it keeps the stored photos."""
        return int(self.invoked) if self.settings.download.retry_failed else super().not_before

    def wants_retry(self, output: Output) -> bool:
        """Transient failures are tried again by the next few builds, even if nothing has changed."""
        has_transient_failures = not TRANSIENT.isdisjoint(output.figures["failures"])
        return has_transient_failures and output.figures["retries"] < _RETRIES and output.finished < self.invoked

    def _take_stamps(self) -> str:
        ingested = self.of(Ingest)
        return local_stamps(record_images(ingested.folder), Path(ingested.details.root))

    @cached_property
    def _stamps(self) -> str:
        return self._take_stamps()

    def inputs(self) -> dict[str, str]:
        return {"records": self.of(Ingest).digests["records"], "local photos": self._stamps}

    def estimated_bytes(self, ingested: Path) -> int:
        return disk.for_photos(ingested, self.latest(), self.settings)

    def work(self, workspace: Workspace) -> WorkSummary:
        ingested = self.of(Ingest)
        root = Path(ingested.details.root)
        summary = download_images(workspace, ingested)
        # If photos changed meanwhile, the output would be filed under the stamps of photos that it has not seen.
        if self._take_stamps() != self._stamps or has_reappeared(DOWNLOADS.read(workspace.folder), root):
            raise JoganicError(
                f"Photos in {root} went away, came back or changed during the build. "
                "Those that were read are kept: run the same command again."
            )
        earlier = self.slot().read()
        retries = 0  # It counts the builds in a row that have gained no photo.
        if earlier and earlier.rejected == summary.rejected:
            retries = earlier.figures["retries"] + 1
        return dataclasses.replace(summary, figures=summary.figures | {"retries": retries})
