"""Settings of the stages that label and encode."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting
from warehouse.errors import JoganicError

RANDOM, SIGLIP, TRANSFORMERS, TIMM = "random", "siglip", "transformers", "timm"
SIGLIP_WEIGHTS = "google/siglip2-base-patch16-224"
# The built-in image encoders, each with its width and its operations for one photo.
RESNETS = {
    "resnet18": (512, 2.5e9),
    "resnet50": (2048, 6.5e9),
    "resnet101": (2048, 11e9),
    "resnet152": (2048, 16e9),
    "tiny": (32, 1e8),
}


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Group):
    """Labels"""

    not_in_store_name = ("spacy_model",)

    spacy_model: str = setting("en_core_web_lg", "The spaCy model that labels, checks and scores")


@dataclass(frozen=True, kw_only=True)
class ImageSettings(Group):
    """Image features"""

    not_in_store_name = ("image_encoder", "image_weights")

    image_encoder: str = setting(
        "resnet50",
        "Also a plug-in's, or a `timm` architecture. `timm` and `transformers` take it from the weights' config.json",
        choices=(*RESNETS, SIGLIP, TIMM, TRANSFORMERS),
        other_values=True,
    )
    image_weights: str = setting(
        "timm/resnet50.a1_in1k",
        "A torchvision name such as `IMAGENET1K_V1`, a hub repository, a local file or folder, or `random`",
        weights_of="image",
    )
    image_batch: int = setting(16, "Photos encoded at once", minimum=1, fingerprinted=False)


@dataclass(frozen=True, kw_only=True)
class TextSettings(Group):
    """Article features"""

    not_in_store_name = ("text_encoder", "text_tokens", "text_layers")

    text_encoder: str = setting(
        "FacebookAI/roberta-base",
        "A RoBERTa or BART model: a hub repository, a local folder, or `random`",
        weights_of="text",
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
