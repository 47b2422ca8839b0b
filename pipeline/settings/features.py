"""Settings of the stages that label and encode."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting
from warehouse.errors import JoganicError

RANDOM = "random"


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Group):
    """Labels"""

    spacy_model: str = setting("en_core_web_lg", "The spaCy model that labels, checks and scores")


@dataclass(frozen=True, kw_only=True)
class ImageSettings(Group):
    """Image features"""

    image_encoder: str = setting(
        "resnet50", "The ResNet's architecture", choices=("resnet18", "resnet50", "resnet101", "resnet152", "tiny")
    )
    image_weights: str = setting(
        "timm/resnet50.a1_in1k",
        "A torchvision name such as `IMAGENET1K_V1`, a hub repository, a local file, or `random`",
    )
    image_batch: int = setting(16, "Photos encoded at once", minimum=1, fingerprinted=False)

    @property
    def width(self) -> int:
        return {"tiny": 32, "resnet18": 512}.get(self.image_encoder, 2048)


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
