"""The base class of image encoders, and those for torchvision's ResNets and for the models of timm.

Shapes: B photos, G cells in a photo's grid. Each library is imported where it is used, since each takes seconds.
"""

import dataclasses
import io
import pickle
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from more_itertools import chunked
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pipeline.features.base import Size
from pipeline.photos.prepare import scaled
from pipeline.runtime.engine import IMAGE_PROBE_COSINE, Applied, Engine, Probe, best_engine, quantise
from pipeline.runtime.hardware import Hardware
from pipeline.settings.features import RANDOM, RESNETS, TIMM, TRANSFORMERS, ImageSettings
from pipeline.settings.plugins import IMAGE_ENCODERS
from pipeline.settings.weights import (
    WEIGHTS_FILE,
    is_single_file,
    local_path,
    model_config,
    model_files,
    weights_digest,
)
from warehouse.errors import JoganicError, suggest
from warehouse.hashing import digest

_CLASSIFIER_PREFIXES = ("fc.", "head", "classifier.")  # No feature uses the weights with these names.
PROBE_PHOTOS = [Path(__file__).with_name("photos") / name for name in ("astronaut.jpg", "coffee.jpg")]
_RESNET_SIDE = 256
_RESNET_CROP = 224
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class ImageEncoder(ABC):
    """Turns JPEGs into grids of vectors. A subclass defines the four abstract members."""

    settings: ImageSettings
    hardware: Hardware

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """Return the model's files, with the weights last, downloading them if need be. Random weights have none."""

    @abstractmethod
    def make_network(self) -> nn.Module:
        """Return the network with random weights."""

    @abstractmethod
    def preprocess(self, photo: Image.Image) -> Tensor:
        """Return an RGB photo as the network's input, which must have the same shape for every photo."""

    @abstractmethod
    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        """Return the grids [B, G, width] of a stack of inputs."""

    def load(self) -> nn.Module:
        """Return the network with its weights, in float32."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # `random` weights must be the same in every process.
            network = self.make_network().eval()
        if self.files and (fault := _load_weights(network, self.files[-1])):
            raise JoganicError(
                f"{self.files[-1]} does not hold {self.settings.image_encoder} weights ({fault}). Make --image-encoder "
                "and --image-weights agree; `--image-encoder timm` or `transformers` reads a repository's own config."
            )
        return network

    def _suited_hardware(self) -> Hardware:
        return self.hardware

    def _probe(self) -> Probe:
        # Rounding a vision transformer's first layers harms a few photos badly, which two photos would not show.
        batches = [self.pixels([path.read_bytes()]) for path in PROBE_PHOTOS]
        return Probe(batches, IMAGE_PROBE_COSINE, spares_first_layers=True)

    @cached_property
    def engine(self) -> Engine:
        return best_engine(Applied(self.load(), self.encode), self._probe, self._suited_hardware())

    @property
    def runs_on(self) -> str:
        return self.engine.name

    @property
    def chunk_size(self) -> int:
        return self.settings.image_batch

    def identity(self) -> str:
        name = self.settings.image_encoder
        weights = map(weights_digest, self.files) if self.files else [None]
        return digest(name, *weights, *IMAGE_ENCODERS.stamps(name).values())

    def size(self) -> Size:
        """Return the size of a grid, as measured on a blank photo and without the weights."""
        from torch.utils.flop_counter import FlopCounterMode

        pixels = self.preprocess(Image.new("RGB", (384, 256)))[None]
        network = self.make_network().eval()
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            _, cells, width = self.encode(network, pixels).shape
        return Size(width, cells, operations_per_row=counter.get_total_flops() / cells, side=pixels.shape[-2])

    def pixels(self, jpegs: Sequence[bytes]) -> Tensor:
        photos = [Image.open(io.BytesIO(jpeg), formats=("JPEG",)).convert("RGB") for jpeg in jpegs]
        return torch.stack([self.preprocess(photo) for photo in photos])

    def grids(self, jpegs: Sequence[bytes]) -> Tensor:
        """Return float32 [B, G, width], on the engine's device."""
        batch_size = len(jpegs) if self.engine.wants_batches else 1
        return torch.cat(self.engine.map(chunked(jpegs, batch_size), self.pixels))

    def __call__(self, jpegs: Sequence[bytes]) -> list[np.ndarray]:
        return [grid.as_array() for grid in quantise(self.grids(jpegs))]


def _load_weights(network: nn.Module, path: Path) -> str | None:
    """Load a file of weights into the network. Return what is wrong with the file, if anything is."""
    try:
        if path.suffix == ".safetensors":
            tensors = safetensors.torch.load_file(path)
        else:
            tensors = torch.load(path, "cpu", weights_only=True)
        missing, unexpected = network.load_state_dict(tensors, strict=False)
    except (RuntimeError, TypeError, EOFError, pickle.UnpicklingError, safetensors.SafetensorError) as error:
        return " ".join(str(error).split())[:160] or type(error).__name__
    unmatched = [name for name in (*missing, *unexpected) if not name.startswith(_CLASSIFIER_PREFIXES)]
    return f"see {unmatched[0]}" if unmatched else None


def build_resnet(architecture: str) -> nn.Module:
    """Return a ResNet without its pooling and classifier. `tiny` has a ResNet's stride of 32 and little else."""
    if architecture == "tiny":
        return nn.Sequential(nn.AvgPool2d(8), nn.Conv2d(3, 32, 4, 4), nn.ReLU())
    from torchvision.models import get_model

    return nn.Sequential(OrderedDict(list(get_model(architecture).named_children())[:-2]))


class ResNetEncoder(ImageEncoder):
    """The paper's image encoder (section 4.3): a ResNet's last feature map, read row by row as 49 vectors."""

    @cached_property
    def files(self) -> list[Path]:
        name = self.settings.image_weights
        if name.startswith("IMAGENET") and not local_path(name):
            return [_torchvision_file(self.settings.image_encoder, name)]
        return model_files(name, (WEIGHTS_FILE,), "--image-weights")

    def make_network(self) -> nn.Module:
        return build_resnet(self.settings.image_encoder)

    def load(self) -> nn.Module:
        """Return the network with each batch norm merged into its convolution, which is exact once it is frozen."""
        network = super().load()
        for parent in list(network.modules()):
            for (name, layer), (next_name, next_layer) in pairwise(list(parent.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                    setattr(parent, name, fuse_conv_bn_eval(layer, next_layer))
                    setattr(parent, next_name, nn.Identity())
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _suited_hardware(self) -> Hardware:
        """Prefer float16 on a GPU. It holds a ResNet's small activations, with a sixth of bfloat16's error."""
        if self.hardware.device.type == "cuda" and self.hardware.wanted_precision == "auto":
            return dataclasses.replace(self.hardware, wanted_precision="float16")
        return self.hardware

    def preprocess(self, photo: Image.Image) -> Tensor:
        """Return the photo's centre as uint8 [224, 224, 3]. A photo of that very size is taken as already cropped."""
        if photo.size != (_RESNET_CROP, _RESNET_CROP):
            photo = photo.resize(scaled(*photo.size, _RESNET_SIDE), Image.Resampling.LANCZOS)
            left = round((photo.width - _RESNET_CROP) / 2)  # torchvision rounds in this way.
            top = round((photo.height - _RESNET_CROP) / 2)
            photo = photo.crop((left, top, left + _RESNET_CROP, top + _RESNET_CROP))
        return torch.from_numpy(np.array(photo))

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        # The statistics are repeated along a row of pixels, since whole rows vectorise and triples do not.
        mean = torch.tensor(_IMAGENET_MEAN, device=pixels.device).repeat(pixels.shape[2])
        std = torch.tensor(_IMAGENET_STD, device=pixels.device).repeat(pixels.shape[2])
        normalised = pixels.flatten(2).float().mul_(1 / (255 * std)).sub_(mean / std).view_as(pixels)
        return network(normalised.permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)


def _torchvision_file(architecture: str, name: str) -> Path:
    """Return the file of torchvision's weights of this `name`, downloading it if need be."""
    from torchvision.models import get_model_weights

    try:
        url = get_model_weights(architecture)[name].url
    except (KeyError, ValueError):
        raise JoganicError(f"torchvision has no weights {name!r} for {architecture}. Try IMAGENET1K_V1.") from None
    path = Path(torch.hub.get_dir()) / "checkpoints" / Path(url).name
    if not path.exists():
        checksum = path.stem.rpartition("-")[2]  # The name is like "resnet50-0676ba61.pth".
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path), hash_prefix=checksum, progress=False)
        except OSError as error:
            raise JoganicError(
                f"Could not download {architecture}'s {name} weights ({error}). "
                f"Fetch {url} on a connected machine and pass the file as --image-weights."
            ) from error
    return path


class TimmEncoder(ImageEncoder):
    """Any model of timm, with its own size and preprocessing."""

    @cached_property
    def files(self) -> list[Path]:
        return model_files(self.settings.image_weights, ("config.json", WEIGHTS_FILE), "--image-weights")

    def make_network(self) -> nn.Module:
        import timm

        wanted = self.settings.image_encoder
        weights = self.settings.image_weights
        config = {} if weights == RANDOM or is_single_file(weights) else model_config(weights, "--image-weights")
        name = config.get("architecture", wanted) if wanted == TIMM else wanted
        if not timm.is_model(name):
            hint = "Name one." if wanted == TIMM else suggest(name, [*RESNETS, TRANSFORMERS, *timm.list_models()])
            raise JoganicError(f"--image-encoder {wanted} gives no architecture that timm knows. {hint[:200]}")
        if config and config.get("architecture") != name.partition(".")[0]:
            raise JoganicError(f"--image-weights {weights} is no {name} of timm. Give its own, or `random`.")
        arguments = config.get("model_args", {}) | {"num_classes": 0, "pretrained_cfg": config.get("pretrained_cfg")}
        return timm.create_model(name, **arguments)

    @cached_property
    def _transform(self) -> Any:
        from timm.data import create_transform, resolve_model_data_config

        return create_transform(**resolve_model_data_config(self.make_network()))

    def preprocess(self, photo: Image.Image) -> Tensor:
        return self._transform(photo)

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        features = network.forward_features(pixels)
        if features.ndim == 4 and getattr(network, "output_fmt", "NCHW") != "NHWC":
            return features.flatten(2).transpose(1, 2)  # They came as [B, width, rows, columns].
        return features.flatten(1, -2)  # They came with the width last.
