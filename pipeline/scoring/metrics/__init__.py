"""The metrics, one to a file. Each has a `measure`, which gives None where it does not apply."""

from pipeline.settings.plugins import Registry, modules_of

_BUILT_IN = "bleu rouge meteor cider entities components people untraced template_met before_ranking"
METRICS = Registry("joganic.metrics", "metric", modules_of(__name__, _BUILT_IN, "measure"))
