"""All that a plug-in may import. Names load when first used, so that a source or a metric does not load torch."""

from importlib import import_module
from typing import Any

_MODULES = {
    **dict.fromkeys(("Entry", "Unusable", "Source", "ImportRequest"), "pipeline.ingest.source"),
    **dict.fromkeys(("Corpus", "Tally", "mean"), "pipeline.scoring.metrics"),
    "ImageEncoder": "pipeline.features.image_encoders",
    **dict.fromkeys(("Decoder", "DecoderConfig", "masked_mean"), "models.decoder"),
    **dict.fromkeys(("State", "BOS"), "models.context"),
    "JoganicError": "warehouse.errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(_MODULES[name]), name)
