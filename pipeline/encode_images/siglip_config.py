"""A SigLIP's sizes, read without its weights or torch."""

from typing import Any

from pipeline.settings.features import RANDOM, SIGLIP, SIGLIP_WEIGHTS, ImageSettings
from pipeline.settings.weights import model_config
from warehouse.errors import JoganicError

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
