"""A text encoder's configuration, read without torch.

How far each article is read.

A vector for each token of an article.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.features.base import Encoder, Feature, Size
from pipeline.settings import Settings
from pipeline.settings.features import RANDOM, TextSettings
from pipeline.settings.weights import model_config
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.features import ArticleFeatures
from warehouse.layout import ARTICLE_FEATURES
from warehouse.tables.records import RECORDS, article_texts

_FAMILIES = ("roberta", "bart", "longformer")  # all share RoBERTa's tokeniser and special ids
_RANDOM_CONFIG = {
    "model_type": "roberta",
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 1,
    "max_position_embeddings": 514,
}


def text_config(settings: TextSettings) -> dict[str, Any]:
    name = settings.text_encoder
    config = _RANDOM_CONFIG if name == RANDOM else model_config(name, "--text-encoder")
    if config.get("model_type") not in _FAMILIES:
        raise JoganicError(f"--text-encoder is a {config.get('model_type')} model. Use one of: {', '.join(_FAMILIES)}.")
    return config


def has_decoder(config: dict[str, Any]) -> bool:
    return "decoder_layers" in config


def layer_count(config: dict[str, Any]) -> int:
    return int(config["encoder_layers" if has_decoder(config) else "num_hidden_layers"])


if TYPE_CHECKING:
    from warehouse.items.store import ItemStore


def is_read_to_end(settings: Settings, position: int | None, *, has_photo: bool) -> bool:
    """A photo may stand beyond any token limit, or show something that is told there."""
    return bool(settings.decoder.use_position and position) or (settings.decoder.finds_subject and has_photo)


class TokenLimits:
    """An article that fits its limit is keyed as having none, so all the limits that it fits share its features."""

    def __init__(self, ingested: Path, settings: Settings, lengths: "ItemStore[bytes] | dict[str, bytes]") -> None:
        self._ingested = ingested
        self._settings = settings
        self._lengths = lengths
        records = RECORDS.read(ingested) if settings.decoder.use_position else ()
        self._whole = {
            each.article_key for each in records if is_read_to_end(settings, each.position, has_photo=bool(each.image))
        }

    def length(self, article_key: str) -> int:
        """Tokens in the whole article, with `<s>` and `</s>`; 0 if they have not been counted."""
        return int(self._lengths[article_key]) if article_key in self._lengths else 0

    def _limit(self, article_key: str) -> int | None:
        limit = None if article_key in self._whole else self._settings.text.text_tokens
        return None if limit and 0 < self.length(article_key) <= limit else limit

    def text_key(self, article_key: str) -> str:
        return digest(article_key, self._limit(article_key))

    def articles(self) -> Iterator[tuple[str, tuple[str, int | None]]]:
        return ((self.text_key(key), (text, self._limit(key))) for key, text in article_texts(self._ingested))


CHARACTERS_PER_TOKEN = 4.5  # measured on English news


def _encoder(settings: Settings, _: object) -> Encoder:
    from pipeline.features.text_encoder import TextEncoder
    from pipeline.runtime.hardware import Hardware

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
