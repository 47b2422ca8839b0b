"""What every image encoder shares. Shapes: B photos, G cells of a photo's grid."""

import io
import pickle
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from pipeline.features.base import Size
from pipeline.runtime.engine import IMAGE_COSINE, Applied, Engine, Trial, best_engine
from pipeline.runtime.hardware import Hardware
from pipeline.settings.features import ImageSettings
from pipeline.settings.plugins import IMAGE_ENCODERS
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_file
from warehouse.items.features import Quantised

_CLASSIFIERS = ("fc.", "head", "classifier.")  # prefixes of weights that no feature uses
_PHOTOS = Path(__file__).with_name("photos")


@dataclass(frozen=True)
class ImageEncoder(ABC):
    """A subclass gives its `files` and `make_network`, and can `preprocess` a photo and `encode` a batch."""

    settings: ImageSettings
    hardware: Hardware

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """All that the model is made from, downloaded if need be. Random weights have none."""

    @abstractmethod
    def make_network(self) -> nn.Module:
        """The network with random weights."""

    @abstractmethod
    def preprocess(self, photo: Image.Image) -> Tensor:
        """An RGB photo as the network's input, which has the same shape for every photo."""

    @abstractmethod
    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        """A stack of inputs to [B, G, width]."""

    def load(self) -> nn.Module:
        """The network with its weights, of which the last of `files` must have every one."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            network = self.make_network().eval()
        if not self.files:
            return network
        path = self.files[-1]
        try:
            safe = path.suffix == ".safetensors"
            tensors = safetensors.torch.load_file(path) if safe else torch.load(path, "cpu", weights_only=True)
            unmatched = chain(*network.load_state_dict(tensors, strict=False))
            fault = next((f"see {name}" for name in unmatched if not name.startswith(_CLASSIFIERS)), None)
        except (RuntimeError, TypeError, EOFError, pickle.UnpicklingError, safetensors.SafetensorError) as error:
            fault = " ".join(str(error).split())[:160]
        if fault is not None:
            raise JoganicError(
                f"{path} does not hold {self.settings.image_encoder} weights ({fault}). Make --image-encoder and "
                "--image-weights agree; `--image-encoder timm` or `transformers` reads a repository's own config."
            )
        return network

    @cached_property
    def running(self) -> Hardware:
        """What it runs on, in the precision that suits this network."""
        return self.hardware

    @cached_property
    def loaded(self) -> nn.Module:
        return self.load()

    @cached_property
    def network(self) -> nn.Module:
        return self.loaded.to(self.hardware.device).requires_grad_(False)

    def _trial(self) -> Trial:
        first, second = (
            self.pixels(path.read_bytes()) for path in (_PHOTOS / "calibration.jpg", _PHOTOS / "check.jpg")
        )
        return Trial(first, second, IMAGE_COSINE)

    @cached_property
    def engine(self) -> Engine | None:
        return best_engine(Applied(self.loaded, self.encode), self._trial, self.hardware)

    @property
    def runs_on(self) -> str:
        return self.engine.name if self.engine else self.running.describe()

    @property
    def chunk_size(self) -> int:
        return self.settings.image_batch

    def identity(self) -> str:
        name = self.settings.image_encoder
        weights = map(digest_file, self.files) if self.files else [None]
        return digest(name, *weights, *IMAGE_ENCODERS.stamps(name).values())

    def size(self) -> Size:
        """Measured on a blank photo, without the weights."""
        pixels, network = self.preprocess(Image.new("RGB", (384, 256)))[None], self.make_network().eval()
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            _, cells, width = self.encode(network, pixels).shape
        return Size(width, cells, operations_per_row=counter.get_total_flops() / cells, side=pixels.shape[-2])

    def pixels(self, jpeg: bytes) -> Tensor:
        """A batch of one."""
        return self.preprocess(Image.open(io.BytesIO(jpeg), formats=("JPEG",)).convert("RGB"))[None]

    def grids(self, jpegs: Sequence[bytes]) -> np.ndarray:
        """float32 [B, G, width]."""
        if self.engine:
            return torch.cat(self.engine.map(jpegs, self.pixels)).numpy()
        pixels, network = torch.cat([self.pixels(jpeg) for jpeg in jpegs]), self.network
        with torch.inference_mode(), self.running.autocast():
            return self.encode(network, pixels.to(self.hardware.device)).cpu().float().numpy()

    def __call__(self, jpegs: Sequence[bytes]) -> list[np.ndarray]:
        return [Quantised.of(grid).as_array() for grid in self.grids(jpegs)]
