"""A vector for each passage of an article. The decoder does not attend to them: they are compared with the photo."""

from pipeline.settings import Settings
from pipeline.settings.weights import model_config
from pipeline.support.feature import Encoder, Feature, Size
from warehouse.items.features import PassageFeatures
from warehouse.layout import PASSAGE_FEATURES

_CHARACTERS_PER_PASSAGE = 220  # measured on English news


def _encoder(settings: Settings, _: object) -> Encoder:
    from pipeline.encode_images.siglip import SiglipEncoder
    from pipeline.encode_passages.encoder import PassageEncoder
    from pipeline.support.runtime.hardware import Hardware

    return PassageEncoder(SiglipEncoder(settings.images, Hardware.of(settings.build)))


def _size(settings: Settings) -> Size:
    config = model_config(settings.images.image_weights, "--image-weights")["text_config"]
    width, layers = config.get("hidden_size", 768), config.get("num_hidden_layers", 12)  # transformers' defaults
    return Size(width, 128, _CHARACTERS_PER_PASSAGE, 64 * layers * 24 * width**2)


FEATURE = Feature(
    task="EncodePassages",
    item_kind=PASSAGE_FEATURES,
    key_column="article_key",
    encoder=_encoder,
    size=_size,
    unpack=PassageFeatures.unpack,
    quantised=False,
)
