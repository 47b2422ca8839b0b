"""A SigLIP's sizes, read without its weights or torch.

A grid of vectors for each photo.

Caching a feature of each stored photo.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pipeline.features.base import Encoder, Feature, Size
from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings
from pipeline.settings.features import RANDOM, RESNETS, SIGLIP, SIGLIP_WEIGHTS, TIMM, ImageSettings
from pipeline.settings.plugins import IMAGE_ENCODERS
from pipeline.settings.weights import model_config
from warehouse.errors import JoganicError
from warehouse.items.photos import Photo
from warehouse.items.store import ItemStore
from warehouse.layout import IMAGE_FEATURES, PHOTOS
from warehouse.stages.manifest import Encoded, Output, WorkSummary
from warehouse.tables.records import DOWNLOADS

# A config.json leaves out the values that are transformers' defaults.
_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "image_size": 224,
    "patch_size": 16,
    "max_position_embeddings": 64,
}


def siglip_config(settings: ImageSettings, half: str) -> dict[str, Any]:
    """Of the `vision` or the `text` half."""
    name = settings.image_weights
    config = {} if name == RANDOM else model_config(name, "--image-weights")
    if config.get("model_type") != SIGLIP:
        raise JoganicError(
            f"--image-weights {name} is no SigLIP model. Give one such as {SIGLIP_WEIGHTS}, or another --image-encoder."
        )
    return _DEFAULTS | config.get(f"{half}_config", {})


def operations_per_token(config: dict[str, Any]) -> float:
    """A layer has 12 square matrices' worth of weights."""
    return config["num_hidden_layers"] * 24 * config["hidden_size"] ** 2


if TYPE_CHECKING:
    from pipeline.features.image_encoders import ImageEncoder


def image_encoder(settings: Settings, _: object = None) -> "ImageEncoder":
    from pipeline.runtime.hardware import Hardware

    name = settings.images.image_encoder
    encoder: ImageEncoder = IMAGE_ENCODERS.load(name if name in IMAGE_ENCODERS.points else TIMM)(
        settings.images, Hardware.of(settings.build)
    )
    return encoder


@lru_cache(8)
def _size(settings: Settings) -> Size:
    if settings.images.image_encoder == SIGLIP:
        config = siglip_config(settings.images, "vision")
        cells = (config["image_size"] // config["patch_size"] // 2) ** 2
        return Size(config["hidden_size"], 1 + cells, 0, 4 * operations_per_token(config), config["image_size"])
    if settings.images.image_encoder not in RESNETS:
        return image_encoder(settings).size()
    width, operations = RESNETS[settings.images.image_encoder]
    return Size(width, 49, operations_per_row=operations / 49, side=224)


FEATURE = Feature(
    task="EncodeImages",
    item_kind=IMAGE_FEATURES,
    key_column="photo_key",
    encoder=image_encoder,
    size=_size,
    group=lambda settings: settings.images,
)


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
    return feature.cache(workspace, encoder.identity(), keys, job, "photos")
