"""The paper's decoder, which is trained from scratch."""

from typing import TYPE_CHECKING, Any

from pipeline.features.text import text_config
from pipeline.settings import Settings

if TYPE_CHECKING:
    from models.decoder import Decoder, DecoderConfig

FROM_TEXT_ENCODER = False
_BLOCKS = 8


def check(settings: Settings) -> None:
    """It reads any features."""


def size(settings: Settings, widths: dict[str, int]) -> tuple[float, int]:
    width, vocabulary = settings.decoder.width, text_config(settings.text).get("vocab_size", 260)
    block = width * (11 * width + 3 * width * len(widths) + 2 * sum(widths.values()))
    return vocabulary * width + _BLOCKS * block, _BLOCKS * settings.decoder.heads


def empty(config: "DecoderConfig") -> "Decoder":
    from models.paper_decoder import PaperDecoder

    return PaperDecoder(config)


def new(settings: Settings, shared: dict[str, Any]) -> "Decoder":
    from models.decoder import DecoderConfig

    return empty(DecoderConfig(**shared, width=settings.decoder.width, heads=settings.decoder.heads))
