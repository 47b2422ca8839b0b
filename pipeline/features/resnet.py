"""The built-in ResNets."""

import dataclasses
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn

from models import resnet
from pipeline.features.image_encoders import ImageEncoder
from pipeline.photos.prepare import scaled
from pipeline.runtime.hardware import Hardware
from pipeline.settings.weights import WEIGHTS_FILE, local_path, model_files
from warehouse.errors import JoganicError

_RESIZED, _CROPPED = 256, 224


class ResNetEncoder(ImageEncoder):
    @cached_property
    def files(self) -> list[Path]:
        name = self.settings.image_weights
        if name.startswith("IMAGENET") and not local_path(name):
            return [_torchvision_file(self.settings.image_encoder, name)]
        return model_files(name, (WEIGHTS_FILE,), "--image-weights")

    def make_network(self) -> nn.Module:
        return resnet.build(self.settings.image_encoder)

    @cached_property
    def running(self) -> Hardware:
        """A ResNet's activations are small, so float16 holds them, with a sixth of bfloat16's error."""
        halves = self.hardware.device.type == "cuda" and self.hardware.wanted_precision == "auto"
        return dataclasses.replace(self.hardware, wanted_precision="float16") if halves else self.hardware

    @cached_property
    def network(self) -> nn.Module:
        return resnet.freeze(self.loaded, self.hardware.device, self.running.dtype)

    def preprocess(self, photo: Image.Image) -> Tensor:
        """The uint8 [224, 224, 3] centre. A photo of that very size is taken as already cropped."""
        if photo.size != (_CROPPED, _CROPPED):
            photo = photo.resize(scaled(*photo.size, _RESIZED), Image.Resampling.LANCZOS)
            left, top = (round((side - _CROPPED) / 2) for side in photo.size)  # rounded as torchvision does
            photo = photo.crop((left, top, left + _CROPPED, top + _CROPPED))
        return torch.from_numpy(np.array(photo))

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        return resnet.encode_pixels(network, pixels)


def _torchvision_file(architecture: str, name: str) -> Path:
    try:
        url = torchvision.models.get_model_weights(architecture)[name].url
    except (KeyError, ValueError):
        raise JoganicError(f"torchvision has no weights {name!r} for {architecture}. Try IMAGENET1K_V1.") from None
    path = Path(torch.hub.get_dir()) / "checkpoints" / Path(url).name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2], progress=False)
        except OSError as error:
            raise JoganicError(
                f"Could not download {architecture}'s {name} weights ({error}). "
                f"Fetch {url} on a connected machine and pass the file as --image-weights."
            ) from error
    return path
