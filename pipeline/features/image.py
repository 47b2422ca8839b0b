"""A grid of vectors for each photo."""

from functools import lru_cache
from typing import TYPE_CHECKING

from pipeline.encode_images.siglip_config import operations_per_token, siglip_config
from pipeline.settings import Settings
from pipeline.settings.features import RESNETS, SIGLIP, TIMM
from pipeline.settings.plugins import IMAGE_ENCODERS
from pipeline.support.feature import Feature, Size
from warehouse.layout import IMAGE_FEATURES

if TYPE_CHECKING:
    from pipeline.encode_images.encoder import ImageEncoder


def image_encoder(settings: Settings, _: object = None) -> "ImageEncoder":
    from pipeline.support.runtime.hardware import Hardware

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
