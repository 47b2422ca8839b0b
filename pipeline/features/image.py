"""The feature `image`: a grid of vectors for each photo. Its encoders are in `image_encoders.py`, which needs torch."""

import dataclasses
import logging
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pipeline.features.base import Encoder, Feature, Size
from pipeline.runtime.workspace import KeyedInputs, Workspace
from pipeline.settings import Settings
from pipeline.settings.features import RANDOM, RESNETS, SIGLIP, SIGLIP_WEIGHTS, TIMM, ImageSettings
from pipeline.settings.plugins import IMAGE_ENCODERS
from pipeline.settings.weights import is_single_file, model_config
from warehouse.errors import JoganicError
from warehouse.items.features import Quantised
from warehouse.items.photos import Photo
from warehouse.items.store import ItemStore
from warehouse.layout import IMAGE_FEATURES, PHOTOS
from warehouse.stages.manifest import Encoded, Output, WorkSummary
from warehouse.tables.records import DOWNLOADS

if TYPE_CHECKING:
    from pipeline.features.image_encoders import ImageEncoder

log = logging.getLogger(__name__)

# A config.json leaves out the values that are transformers' defaults.
_SIGLIP_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "image_size": 224,
    "patch_size": 16,
    "max_position_embeddings": 64,
}


def siglip_config(settings: ImageSettings, half: str) -> dict[str, Any]:
    """Return the sizes of SigLIP's `vision` or `text` half, without loading its weights."""
    name = settings.image_weights
    config = {} if name == RANDOM or is_single_file(name) else model_config(name, "--image-weights")
    if config.get("model_type") != SIGLIP:
        raise JoganicError(
            f"--image-weights {name} is no SigLIP model. Give one such as {SIGLIP_WEIGHTS}, or name its architecture, "
            "as with --image-encoder resnet50."
        )
    return _SIGLIP_DEFAULTS | config.get(f"{half}_config", {})


def operations_per_token(config: dict[str, Any]) -> float:
    """Return a transformer's work for one token. A layer's weights fill 12 square matrices, at 2 operations each."""
    return config["num_hidden_layers"] * 24 * config["hidden_size"] ** 2


def image_encoder(settings: Settings, _: object = None) -> "ImageEncoder":
    """Return the encoder that the settings name. A name that is not registered is taken as an architecture of timm."""
    from pipeline.runtime.hardware import Hardware

    name = settings.images.image_encoder
    encoder_class = IMAGE_ENCODERS.load(name if name in IMAGE_ENCODERS.points else TIMM)
    return encoder_class(settings.images, Hardware.of(settings.build))


@lru_cache(8)
def _size(settings: Settings) -> Size:
    images = settings.images
    if images.image_encoder == SIGLIP:
        config = siglip_config(images, "vision")
        patches_across = config["image_size"] // config["patch_size"]
        rows = 1 + (patches_across // 2) ** 2 if images.image_patches else 1
        operations = patches_across**2 * operations_per_token(config)
        return Size(config["hidden_size"], rows, operations_per_row=operations / rows, side=config["image_size"])
    if images.image_encoder in RESNETS:
        width, operations = RESNETS[images.image_encoder]
        return Size(width, rows=49, operations_per_row=operations / 49, side=224)
    return image_encoder(settings).size()


FEATURE = Feature(
    task="EncodeImages",
    item_kind=IMAGE_FEATURES,
    key_column="photo_key",
    encoder=image_encoder,
    size=_size,
    group=lambda settings: settings.images,
)


@dataclass(frozen=True)
class StoredPhotoEncoder:
    """Wraps an encoder so that it takes keys and reads the photos itself. They then need not be sent to a worker."""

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


def _copy_vectors_from_grids(workspace: Workspace, identity: str, photos: KeyedInputs) -> None:
    """Copy each photo's own vector, the first row, from its grid with patches if that is cached, to save encoding."""
    settings = workspace.settings.images
    grids = workspace.store(IMAGE_FEATURES, dataclasses.replace(settings, image_patches=True), identity)
    vectors = workspace.store(IMAGE_FEATURES, settings, identity)
    with vectors.exclusive(), vectors.writer() as writer:
        for key in sorted({key for key, _ in photos() if key in grids and key not in vectors}):
            writer.put(key, Quantised.of(Quantised.unpack(grids[key]).vectors[:1]).as_array())


def encode_images(
    workspace: Workspace, feature: Feature, downloads: Output, wanted: Container[str] | None = None
) -> WorkSummary[Encoded]:
    """Cache a feature of each stored photo, or only of those whose paths or URLs are `wanted`."""

    def photo_and_download_keys() -> Iterator[tuple[str, str]]:
        rows = (row for row in DOWNLOADS.read(downloads.folder) if wanted is None or row.image in wanted)
        return ((row.photo_key, row.download_key) for row in rows if row.photo_key and row.download_key)

    settings = workspace.settings
    side = feature.size(settings).side
    if side > settings.download.photo_side:
        log.warning("The encoder takes %d pixels, so the stored photos are enlarged. See --photo-side.", side)
    encoder = feature.encoder(settings, None)  # Only entities need a knowledge base.
    identity = encoder.identity()
    if feature is FEATURE and not settings.images.image_patches:  # `feature` may also be `descriptions`.
        _copy_vectors_from_grids(workspace, identity, photo_and_download_keys)
    job = StoredPhotoEncoder(encoder, workspace.data.store(PHOTOS, downloads.stores[PHOTOS]))
    return feature.cache(workspace, identity, photo_and_download_keys, job, "photos")
