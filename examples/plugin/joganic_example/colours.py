"""An image encoder: the mean colour of each sixteenth of a photo."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from pipeline.plugin import ImageEncoder


class Colours(ImageEncoder):
    @property
    def files(self) -> list[Path]:
        return []  # a pretrained model lists its weights here, and they are loaded into the network

    def make_network(self) -> torch.nn.Module:
        return torch.nn.AdaptiveAvgPool2d(4)

    def preprocess(self, photo: Image.Image) -> torch.Tensor:
        return torch.tensor(np.array(photo.resize((32, 32)))).permute(2, 0, 1) / 255

    def encode(self, network: torch.nn.Module, pixels: torch.Tensor) -> torch.Tensor:
        return network(pixels).flatten(2).mT  # [photos, 16, 3]
