"""A kind of decoder. This module is imported whenever a build is planned, so torch waits in `network.py`."""

from typing import Any

FROM_TEXT_ENCODER = False


def check(settings: Any) -> None:
    """It reads any features."""


def size(settings: Any, widths: dict[str, int]) -> tuple[float, int]:
    """About how many parameters it has, and how many attention heads read the article."""
    return settings.decoder.width * (50_265 + sum(widths.values())), 0


def empty(config: Any) -> Any:
    from joganic_example.network import Gru

    return Gru(config)


def new(settings: Any, shared: dict[str, Any]) -> Any:
    from pipeline.plugin import DecoderConfig

    return empty(DecoderConfig(**shared, width=settings.decoder.width, heads=1))
