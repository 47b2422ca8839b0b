"""A text encoder's configuration, read without torch."""

from typing import Any

from pipeline.settings.features import RANDOM, TextSettings
from pipeline.settings.weights import model_config
from warehouse.errors import JoganicError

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
