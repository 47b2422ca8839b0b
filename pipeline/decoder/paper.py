"""The paper's decoder, which starts from nothing."""

from typing import Any

from models.decoder import DecoderConfig
from models.paper_decoder import PaperDecoder
from pipeline.settings import Settings

DECODER = PaperDecoder


def new(settings: Settings, shared: dict[str, Any]) -> PaperDecoder:
    return PaperDecoder(DecoderConfig(**shared, width=settings.decoder.width, heads=settings.decoder.heads))
