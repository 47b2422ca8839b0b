"""Any vision model of transformers, or the vision half of one such as CLIP, with its own size and preprocessing."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from transformers import AutoConfig, AutoImageProcessor, AutoModel

from pipeline.features.image_encoders import ImageEncoder
from pipeline.settings.features import RANDOM
from pipeline.settings.weights import WEIGHTS_FILE, model_files, model_folder
from warehouse.errors import JoganicError

CONFIGS = ("config.json", "preprocessor_config.json")


class TransformersEncoder(ImageEncoder):
    @property
    def _weights(self) -> str:
        if self.settings.image_weights == RANDOM:
            raise JoganicError(
                f"--image-encoder {self.settings.image_encoder} needs a repository or a folder as --image-weights."
            )
        return self.settings.image_weights

    @cached_property
    def _folder(self) -> Path:
        return model_folder(self._weights, CONFIGS, "--image-weights")

    @cached_property
    def files(self) -> list[Path]:
        return model_files(self._weights, (*CONFIGS, WEIGHTS_FILE), "--image-weights")

    def make_network(self) -> nn.Module:
        model = AutoModel.from_config(AutoConfig.from_pretrained(self._folder), dtype=torch.float32)
        return getattr(model, "vision_model", model)

    def whole_model(self) -> Any:
        folder = self.files[-1].parent  # which has the weights too
        model, loaded = AutoModel.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
        if missing := [name for name in loaded["missing_keys"] if "pooler" not in name]:
            raise JoganicError(f"{self.files[-1]} lacks {min(missing)}. Give --image-weights a whole model.")
        return model

    def load(self) -> nn.Module:
        model = self.whole_model()
        return getattr(model, "vision_model", model)

    @cached_property
    def _processor(self) -> Callable[[Image.Image], Tensor]:
        processor = AutoImageProcessor.from_pretrained(self._folder)
        return lambda photo: processor(photo, return_tensors="pt")["pixel_values"][0]

    @cached_property
    def _keeps_aspect(self) -> bool:
        return len({self._processor(Image.new("RGB", size)).shape for size in ((96, 64), (64, 96))}) > 1

    def preprocess(self, photo: Image.Image) -> Tensor:
        """A model that takes any shape gets the central square, since every grid must have the same size."""
        return self._processor(ImageOps.fit(photo, (min(photo.size),) * 2) if self._keeps_aspect else photo)

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        features = network(pixel_values=pixels).last_hidden_state
        return features.flatten(2).transpose(1, 2) if features.ndim == 4 else features
