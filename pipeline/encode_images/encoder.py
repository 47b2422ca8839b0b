"""Photos to grids of features."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import safetensors.torch
import torch
import torchvision
from torch import nn

from pipeline.download_images.prepare import scaled
from pipeline.settings.features import IMAGE_ENCODERS, RANDOM, ImageSettings, local_path
from pipeline.support.runtime.hardware import Hardware
from pipeline.support.weights import WEIGHTS_FILE, model_folder
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_file
from warehouse.items.photos import Photo
from warehouse.items.quantised import Quantised
from warehouse.items.store import ItemStore


@dataclass(frozen=True)
class ImageEncoder:
    settings: ImageSettings
    hardware: Hardware

    @cached_property
    def weights_file(self) -> Path | None:
        name = self.settings.image_weights
        if name == RANDOM:
            return None
        if (path := local_path(name)) is not None and path.is_file():
            return path
        if name.startswith("IMAGENET"):
            return _torchvision_file(self.settings.image_encoder, name)
        return model_folder(name, (WEIGHTS_FILE,), "--image-weights") / WEIGHTS_FILE

    def identity(self) -> str:
        """The same for the same weights, wherever they are kept."""
        return digest(self.settings.image_encoder, self.weights_file and digest_file(self.weights_file))

    @property
    def _module(self) -> ModuleType:
        return import_module(f"models.{IMAGE_ENCODERS[self.settings.image_encoder].module}")

    @cached_property
    def trunk(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            trunk = self._module.build(self.settings.image_encoder).eval()
        if self.weights_file is not None:
            self._load(trunk, self.weights_file)
        return self._module.freeze(trunk, self.hardware.device, self.hardware.dtype, packed=self.hardware.packs_weights)

    def _load(self, trunk: nn.Module, path: Path) -> None:
        try:
            if path.suffix == ".safetensors":
                tensors = safetensors.torch.load_file(path)
            else:
                tensors = torch.load(path, map_location="cpu", weights_only=True)
            trunk.load_state_dict({name: value for name, value in tensors.items() if not name.startswith("fc.")})
        except (RuntimeError, AttributeError, EOFError, pickle.UnpicklingError, safetensors.SafetensorError) as error:
            raise JoganicError(
                f"{path} does not hold {self.settings.image_encoder} weights under torchvision's names "
                f"({' '.join(str(error).split())[:160]}). Make --image-encoder and --image-weights agree."
            ) from error

    def grids(self, jpegs: Sequence[bytes]) -> np.ndarray:
        """float32 [photos, 49, width]."""
        pixels = torch.from_numpy(np.stack([photo_pixels(jpeg) for jpeg in jpegs])).to(self.hardware.device)
        trunk = self.trunk
        with torch.inference_mode(), self.hardware.autocast():
            return self._module.encode_pixels(trunk, pixels).cpu().float().numpy()

    def __call__(self, jpegs: Sequence[bytes]) -> list[Quantised]:
        return [Quantised.of(grid) for grid in self.grids(jpegs)]


@dataclass(frozen=True)
class StoredPhotoEncoder:
    """Takes keys and reads the photos itself, so that they need not travel to a worker."""

    encoder: ImageEncoder
    photos: ItemStore[bytes]

    @property
    def chunk_size(self) -> int:
        return self.encoder.settings.image_batch

    def __call__(self, download_keys: Sequence[str]) -> list[np.ndarray]:
        return [grid.joined() for grid in self.encoder([Photo.unpack(self.photos[key]).jpeg for key in download_keys])]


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


def photo_pixels(jpeg: bytes) -> "np.ndarray":
    """The uint8 [224, 224, 3] centre of a prepared photo. One of that very size is taken as already cropped."""
    import numpy as np
    from PIL import Image

    image = Image.open(io.BytesIO(jpeg), formats=("JPEG",)).convert("RGB")
    if image.size != (224, 224):
        image = image.resize(scaled(*image.size, 256), Image.Resampling.LANCZOS)
        left, top = (round((side - 224) / 2) for side in image.size)  # rounded as torchvision does
        image = image.crop((left, top, left + 224, top + 224))
    return np.array(image)
