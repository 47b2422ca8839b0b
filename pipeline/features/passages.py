"""A vector for each passage of an article. The decoder does not attend to them: they are compared with the photo."""

from pipeline.encode_images.siglip_config import operations_per_token, siglip_config
from pipeline.settings import Settings
from pipeline.support.feature import Encoder, Feature, Size
from warehouse.items.features import MAX_PASSAGES, PassageFeatures
from warehouse.layout import PASSAGE_FEATURES

_CHARACTERS_PER_PASSAGE = 220  # measured on English news


def _encoder(settings: Settings, _: object) -> Encoder:
    from pipeline.encode_images.siglip import SiglipEncoder
    from pipeline.encode_passages.encoder import PassageEncoder
    from pipeline.support.runtime.hardware import Hardware

    return PassageEncoder(SiglipEncoder(settings.images, Hardware.of(settings.build)))


def _size(settings: Settings) -> Size:
    config = siglip_config(settings.images, "text")
    operations = config["max_position_embeddings"] * operations_per_token(config)
    return Size(config["hidden_size"], MAX_PASSAGES, _CHARACTERS_PER_PASSAGE, operations)


FEATURE = Feature(
    task="EncodePassages",
    item_kind=PASSAGE_FEATURES,
    key_column="article_key",
    encoder=_encoder,
    size=_size,
    unpack=PassageFeatures.unpack,
    quantised=False,
)
