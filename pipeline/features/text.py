"""The feature `text`: a vector for each token of an article. Its encoder is in `text_encoder.py`, which needs torch."""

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

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore

CHARACTERS_PER_TOKEN = 4.5  # Measured on English news.
_FAMILIES = ("roberta", "bart", "longformer")  # These all share RoBERTa's tokenizer and special ids.
_RANDOM_CONFIG = {
    "model_type": "roberta",
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 1,
    "max_position_embeddings": 514,
}


def text_config(settings: TextSettings) -> dict[str, Any]:
    """Return the text encoder's config.json, without loading its weights."""
    name = settings.text_encoder
    config = _RANDOM_CONFIG if name == RANDOM else model_config(name, "--text-encoder")
    if config.get("model_type") not in _FAMILIES:
        raise JoganicError(f"--text-encoder is a {config.get('model_type')} model. Use one of: {', '.join(_FAMILIES)}.")
    return config


def has_decoder(config: dict[str, Any]) -> bool:
    return "decoder_layers" in config


def layer_count(config: dict[str, Any]) -> int:
    return int(config["encoder_layers" if has_decoder(config) else "num_hidden_layers"])


def _encoder(settings: Settings, _: object) -> Encoder:
    from pipeline.features.text_encoder import TextEncoder
    from pipeline.runtime.hardware import Hardware

    return TextEncoder(settings.text, Hardware.of(settings.build))


def _size(settings: Settings) -> Size:
    config = text_config(settings.text)
    width = config["d_model" if has_decoder(config) else "hidden_size"]
    # The random encoder's tokens are single bytes.
    characters_per_token = 1 if settings.text.text_encoder == RANDOM else CHARACTERS_PER_TOKEN
    # For one token, a layer multiplies by 12 square matrices, and by 512 keys and values, at 2 operations a number.
    operations = layer_count(config) * (24 * width**2 + 4 * 512 * width)
    return Size(width, settings.text.text_tokens, characters_per_token, operations)


FEATURE = Feature(
    task="EncodeArticles",
    item_kind=ARTICLE_FEATURES,
    key_column="text_key",
    encoder=_encoder,
    size=_size,
    group=lambda settings: settings.text,
    unpack=ArticleFeatures.unpack,
)


def is_read_to_end(settings: Settings, position: int | None, *, has_photo: bool) -> bool:
    """Say whether an article has no token limit, since its photo may stand beyond it or show what is told there."""
    return bool(settings.decoder.use_position and position) or (settings.decoder.finds_subject and has_photo)


class TokenLimits:
    """Decides how far each article is read, which goes into the key of its features.

    An article that fits its limit is keyed as having none, so that all the limits that it fits share one item.
    """

    def __init__(self, ingested: Path, settings: Settings, lengths: "ItemStore[bytes] | dict[str, bytes]") -> None:
        self._ingested = ingested
        self._token_limit = settings.text.text_tokens
        self._lengths = lengths
        self._read_to_end = set()
        if settings.decoder.use_position:
            for record in RECORDS.read(ingested):
                if is_read_to_end(settings, record.position, has_photo=bool(record.image)):
                    self._read_to_end.add(record.article_key)

    def length(self, article_key: str) -> int:
        """Return the whole article's number of tokens, with `<s>` and `</s>`, or 0 if they have not been counted."""
        return int(self._lengths[article_key]) if article_key in self._lengths else 0

    def _limit(self, article_key: str) -> int | None:
        if article_key in self._read_to_end or 0 < self.length(article_key) <= self._token_limit:
            return None
        return self._token_limit

    def text_key(self, article_key: str) -> str:
        return digest(article_key, self._limit(article_key))

    def articles(self) -> Iterator[tuple[str, tuple[str, int | None]]]:
        """Yield each article's `text_key`, with its text and its limit."""
        for article_key, text in article_texts(self._ingested):
            yield self.text_key(article_key), (text, self._limit(article_key))
