"""Settings of the stages that label, encode and learn from Wikipedia."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting
from warehouse.errors import JoganicError

RANDOM = "random"
SIGLIP = "siglip"
TIMM = "timm"
TRANSFORMERS = "transformers"
SIGLIP_WEIGHTS = "google/siglip2-base-patch16-224"
# Each ResNet has the width of its vectors, and the arithmetic operations that one photo costs.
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

    spacy_model: str = setting("en_core_web_lg", "The spaCy model that finds names in articles, captions and drafts")


@dataclass(frozen=True, kw_only=True)
class WikipediaSettings(Group):
    """Wikipedia2Vec"""

    wikipedia: str = setting(
        "excerpt",
        "A Wikipedia dump to train entity vectors on, or `excerpt` for the 106 articles that gensim installs",
        fingerprinted=False,
    )
    entity_vectors: str = setting("", "Published Wikipedia2Vec vectors, used instead of a dump", fingerprinted=False)
    entity_width: int = setting(300, "Dimensions of the vectors trained on a dump", minimum=1)
    wikipedia_iterations: int = setting(5, "Passes over the dump", minimum=1)
    wikipedia_articles: int = setting(0, "Articles to read from the start of the dump; 0 is all", minimum=0)


@dataclass(frozen=True, kw_only=True)
class PredictorSettings(Group):
    """Entity predictor"""

    predictor_epochs: int = setting(5, "Passes over the linked paragraphs", minimum=1)


@dataclass(frozen=True, kw_only=True)
class EntitySettings(Group):
    """Entity features"""

    not_in_store_name = ("max_entities",)  # EmbedEntities puts it into the name itself.

    max_entities: int = setting(70, "How many of an article's first entity mentions get a vector", minimum=1)


@dataclass(frozen=True, kw_only=True)
class ImageSettings(Group):
    """Image features"""

    not_in_store_name = ("image_encoder", "image_weights")

    image_encoder: str = setting(
        "resnet50",
        "The model that encodes photos, which may also be a plug-in's or any architecture of timm. "
        "`timm` and `transformers` take the architecture from the weights' config.json",
        choices=(*RESNETS, SIGLIP, TIMM, TRANSFORMERS),
        other_values=True,
    )
    image_weights: str = setting(
        "timm/resnet50.a1_in1k",
        "A torchvision name such as `IMAGENET1K_V1`, a hub repository, a local file or folder, or `random`",
        weights_of="image",
    )
    image_patches: bool = setting(
        True, "With `siglip`, also cache 49 vectors of the photo's parts, for the decoder to attend to", before=True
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
    text_tokens: int = setting(1000, "How many of an article's tokens are read, in spans of 512", minimum=512)
    text_layers: str = setting(
        "last", "Hidden states averaged into the cached vector: `last`, `all`, or numbers such as `0,6,12`"
    )
    text_batch: int = setting(
        0, "Tokens that torch encodes at once; 0 is 2,048, or 16,384 on a GPU", minimum=0, fingerprinted=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        are_numbers = all(number.strip().isdecimal() for number in self.text_layers.split(","))
        if self.text_layers not in ("last", "all") and not are_numbers:
            raise JoganicError(f"--text-layers takes last, all or numbers such as 0,6,12, not {self.text_layers!r}.")
