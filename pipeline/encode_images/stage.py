"""Caching a feature of each stored photo."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.support.feature import Encoder, Feature
from pipeline.support.workspace import Workspace
from warehouse.items.photos import Photo
from warehouse.items.store import ItemStore
from warehouse.layout import PHOTOS
from warehouse.stages.details import Encoded
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.records import DOWNLOADS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredPhotoEncoder:
    """Takes keys and reads the photos itself, so that they need not be sent to a worker."""

    encoder: Encoder
    photos: ItemStore[bytes]

    @property
    def chunk_size(self) -> int:
        return self.encoder.chunk_size

    @property
    def runs_on(self) -> str | None:
        return getattr(self.encoder, "runs_on", None)

    def __call__(self, download_keys: Sequence[str]) -> Iterable[Any]:
        return self.encoder([Photo.unpack(self.photos[key]).jpeg for key in download_keys])


def encode_images(workspace: Workspace, feature: Feature, downloads: Output) -> WorkSummary[Encoded]:
    def keys() -> Iterator[tuple[str, str]]:
        rows = DOWNLOADS.read(downloads.folder)
        return ((row.photo_key, row.download_key) for row in rows if row.photo_key and row.download_key)

    if (side := feature.size(workspace.settings).side) > workspace.settings.download.photo_side:
        log.warning("The encoder takes %d pixels, so the stored photos are enlarged. See --photo-side.", side)
    encoder = feature.encoder(workspace.settings, None)
    job = StoredPhotoEncoder(encoder, workspace.data.store(PHOTOS, downloads.stores[PHOTOS]))
    return workspace.encode(feature, encoder.identity(), keys, job, "photos")
