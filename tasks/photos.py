"""DownloadImages."""

from functools import cached_property
from pathlib import Path

from pipeline.download_images.folder import local_stamps
from pipeline.download_images.stage import gather_photos
from pipeline.settings.fields import Group
from pipeline.support import disk
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from warehouse.layout import PHOTOS
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import record_images


class DownloadImages(Stage):
    """Fetch or read each photo, and keep a small upright copy of those that decode."""

    version = 2
    item_version = 2
    upstream = (Ingest,)

    @property
    def not_before(self) -> int:
        return int(self.invoked) if self.settings.download.retry_failed else super().not_before

    @property
    def _root(self) -> Path:
        return Path(self.of(Ingest).details["root"])

    @cached_property
    def _stamps(self) -> str:
        return local_stamps(record_images(self.of(Ingest).folder), self._root)

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.download,)

    def inputs(self) -> dict[str, str]:
        return {"records": self.of(Ingest).digests["records"], "local photos": self._stamps}

    def room(self, ingested: Path) -> int:
        return disk.for_photos(disk.new_photos(ingested, disk.known_photos(self.latest())))

    def work(self, folder: Path) -> WorkSummary:
        name = self.settings.download.store_name(self.item_version)
        store = self.data.blobs(PHOTOS, name, super().not_before)  # only --force discards photos, not a retry
        records, cluster = self.of(Ingest).folder, self.settings.build.cluster
        gathered = gather_photos(records, self._root, store, self.settings.download, folder, cluster)
        return WorkSummary(
            digests={"photos": gathered.photos_digest, "downloads": gathered.table_digest},
            computed=gathered.computed,
            reused=gathered.reused,
            rejected=sum(gathered.failures.values()),
            stores={PHOTOS: name},
            details={"failures": gathered.failures},
        )
