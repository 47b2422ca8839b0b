"""Any model of `timm`, with its own size and preprocessing."""

from functools import cached_property
from pathlib import Path
from typing import Any

import timm
from PIL import Image
from torch import Tensor, nn

from pipeline.features.image_encoders import ImageEncoder
from pipeline.settings.features import RANDOM, RESNETS, TIMM, TRANSFORMERS
from pipeline.settings.weights import WEIGHTS_FILE, model_config, model_files
from warehouse.errors import JoganicError, suggest


class TimmEncoder(ImageEncoder):
    @cached_property
    def files(self) -> list[Path]:
        return model_files(self.settings.image_weights, ("config.json", WEIGHTS_FILE), "--image-weights")

    def make_network(self) -> nn.Module:
        wanted, weights = self.settings.image_encoder, self.settings.image_weights
        has_config = weights != RANDOM and not Path(weights).expanduser().is_file()
        config = model_config(weights, "--image-weights") if has_config else {}
        name = config.get("architecture", wanted) if wanted == TIMM else wanted
        if not timm.is_model(name):
            hint = suggest(name, [*RESNETS, TRANSFORMERS, *timm.list_models()]) if wanted != TIMM else "Name one."
            raise JoganicError(f"--image-encoder {wanted} gives no architecture that timm knows. {hint[:200]}")
        if config and config.get("architecture") != name.partition(".")[0]:
            raise JoganicError(f"--image-weights {weights} is no {name} of timm. Give its own, or `random`.")
        own = config.get("model_args", {}) | {"num_classes": 0, "pretrained_cfg": config.get("pretrained_cfg")}
        return timm.create_model(name, **own)

    @cached_property
    def _transform(self) -> Any:
        return timm.data.create_transform(**timm.data.resolve_model_data_config(self.make_network()))

    def preprocess(self, photo: Image.Image) -> Tensor:
        return self._transform(photo)

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        features = network.forward_features(pixels)
        channels_first = features.ndim == 4 and getattr(network, "output_fmt", "NCHW") != "NHWC"
        return features.flatten(2).transpose(1, 2) if channels_first else features.flatten(1, -2)
