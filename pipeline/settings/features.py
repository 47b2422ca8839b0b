"""Settings of the stages that label and encode."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipeline.settings.fields import Group, setting
from warehouse.errors import JoganicError

RANDOM = "random"


class ImageArchitecture(NamedTuple):
    module: str  # of `models`, with the functions `build`, `freeze` and `encode_pixels`
    width: int
    operations: float  # for one photo


IMAGE_ENCODERS = {
    "resnet18": ImageArchitecture("resnet", 512, 2.5e9),
    "resnet50": ImageArchitecture("resnet", 2048, 6.5e9),
    "resnet101": ImageArchitecture("resnet", 2048, 11e9),
    "resnet152": ImageArchitecture("resnet", 2048, 16e9),
    "tiny": ImageArchitecture("resnet", 32, 1e8),
}


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Group):
    """Labels"""

    spacy_model: str = setting("en_core_web_lg", "The spaCy model that labels, checks and scores")


@dataclass(frozen=True, kw_only=True)
class ImageSettings(Group):
    """Image features"""

    image_encoder: str = setting("resnet50", "The ResNet's architecture", choices=tuple(IMAGE_ENCODERS))
    image_weights: str = setting(
        "timm/resnet50.a1_in1k",
        "A torchvision name such as `IMAGENET1K_V1`, a hub repository, a local file, or `random`",
    )
    image_batch: int = setting(16, "Photos encoded at once", minimum=1, fingerprinted=False)

    @property
    def width(self) -> int:
        return IMAGE_ENCODERS[self.image_encoder].width


@dataclass(frozen=True, kw_only=True)
class TextSettings(Group):
    """Article features"""

    text_encoder: str = setting(
        "FacebookAI/roberta-base", "A RoBERTa or BART model: a hub repository, a local folder, or `random`"
    )
    text_tokens: int = setting(1000, "Tokens read of an article, in spans of 512 (MSTR)", minimum=512)
    text_layers: str = setting(
        "last", "Hidden states averaged into the cached vector: `last`, `all`, or numbers such as `0,6,12`"
    )
    text_batch: int = setting(2048, "Tokens encoded at once", minimum=512, fingerprinted=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.text_layers not in ("last", "all") and not all(
            number.strip().isdecimal() for number in self.text_layers.split(",")
        ):
            raise JoganicError(f"--text-layers takes last, all or numbers such as 0,6,12, not {self.text_layers!r}.")


def local_path(name: str) -> Path | None:
    path = Path(name).expanduser()
    return path if name and name != RANDOM and path.exists() else None
