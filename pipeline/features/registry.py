"""The cached features. Each has a module here, named as in `--inputs`, that defines `FEATURE`."""

from importlib import import_module

from pipeline.features.base import Encoder, Feature
from pipeline.settings import Settings
from pipeline.settings.training import DESCRIPTIONS, INPUTS, PASSAGES
from warehouse.stages.manifest import Output
from warehouse.trained.runs import RunFolder

FEATURES: dict[str, Feature] = {
    name: import_module(f"{__package__}.{name}").FEATURE for name in (*INPUTS, PASSAGES, DESCRIPTIONS)
}


def cache_versions_read(build: Output, settings: Settings) -> dict[str, str]:
    """Return the versions of the caches that a run reads. `text` always counts, since a run writes in its tokens."""
    kinds = (FEATURES[name].item_kind for name in ("text", *settings.features_read))
    return {kind: build.cache_versions[kind] for kind in kinds}


def encoders_of(run: RunFolder, settings: Settings) -> dict[str, Encoder]:
    """Return the encoders of the features that a run reads, after checking that it was trained with the same ones."""
    encoders = {name: FEATURES[name].encoder(settings, run.knowledge) for name in settings.features_read}
    run.check_encoders({name: encoder.identity() for name, encoder in encoders.items()})
    return encoders
