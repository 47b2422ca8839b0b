"""A vector for each token of an article."""

from pipeline.encode_articles.config import has_decoder, layer_count, text_config
from pipeline.settings import Settings
from pipeline.settings.features import RANDOM
from pipeline.support.feature import Encoder, Feature, Size
from warehouse.items.features import ArticleFeatures
from warehouse.layout import ARTICLE_FEATURES

CHARACTERS_PER_TOKEN = 4.5  # measured on English news


def _encoder(settings: Settings, _: object) -> Encoder:
    from pipeline.encode_articles.encoder import TextEncoder
    from pipeline.support.runtime.hardware import Hardware

    return TextEncoder(settings.text, Hardware.of(settings.build))


def _size(settings: Settings) -> Size:
    config = text_config(settings.text)
    width = config["d_model" if has_decoder(config) else "hidden_size"]
    characters = 1 if settings.text.text_encoder == RANDOM else CHARACTERS_PER_TOKEN  # its tokens are bytes
    # A layer has 12 square matrices' worth of weights, and attends over a span of 512 tokens.
    return Size(width, settings.text.text_tokens, characters, layer_count(config) * (24 * width**2 + 4 * 512 * width))


FEATURE = Feature(
    task="EncodeArticles",
    item_kind=ARTICLE_FEATURES,
    key_column="text_key",
    encoder=_encoder,
    size=_size,
    group=lambda settings: settings.text,
    unpack=ArticleFeatures.unpack,
)
