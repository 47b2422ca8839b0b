"""The settings that come with a trained run."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pipeline.settings import FIELDS, GROUPS, WEIGHTS, Settings, resolve
from pipeline.settings.fields import flag, parse, shown
from pipeline.settings.plugins import check_installed
from pipeline.settings.weights import cached_revision
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder

# A decoder understands only the features that it was trained on, so their settings and its own are fixed with it.
# The groups that stay free are listed, and not the fixed ones, so that a new feature's group is fixed by default.
_GROUPS_BEFORE_FEATURES = {"build", "source", "download", "wikipedia", "predictor", "division"}
_GROUPS_AFTER_DECODER = {"training", "selection", "decoding", "scoring", "ablation", "experiments", "report"}
_FIXED_GROUPS = GROUPS.keys() - _GROUPS_BEFORE_FEATURES - _GROUPS_AFTER_DECODER


def _fingerprinted(groups: Iterable[str]) -> list[str]:
    fields = [field for group in groups for field in dataclasses.fields(GROUPS[group])]
    return [field.name for field in fields if field.metadata["fingerprinted"]]


_FIXED = ["preset", "photo_side", *_fingerprinted(_FIXED_GROUPS)]  # A stored photo's size changes its features too.
_DECODING = _fingerprinted(["decoding"])


def stored_values(stored: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return these settings of a stored run or recipe. For one added since, give what held `before` it existed."""
    return {name: stored.get(name, FIELDS[name].metadata["before"]) for name in names}


def options_with(run: RunFolder, given: Mapping[str, object]) -> dict[str, str]:
    """Return the `given` options, completed with those that `run` was trained under.

    A fixed setting keeps the run's value, and to give another is an error, with two exceptions. Another preset is
    ignored, since it is only defaults. Another vision model is used, since no decoder reads its descriptions.
    A decoding setting that is not given has the default that held when the run was trained.
    """
    check_installed(run.name, run.card.plugins)
    trained = stored_values(run.card.settings, _FIXED)
    for name in trained.keys() & given.keys():
        if name not in ("preset", "vision_model") and parse(FIELDS[name], given[name]) != trained[name]:
            raise JoganicError(
                f"{run.name} was trained with {flag(name)} {trained[name]}, so it cannot use {given[name]}. "
                "Leave that setting out, or train again without --run."
            )
    for feature, name in WEIGHTS.items():
        trained[name] = _locate_weights(run, feature, trained[name])
    if "vision_model" in given:
        del trained["vision_model"]
    options = {**stored_values(run.card.decoding_defaults, _DECODING), **given, **trained}
    return {name: str(value) for name, value in options.items()}


def _locate_weights(run: RunFolder, feature: str, value: str) -> str | Path:
    """Return where the weights of a feature's encoder are now. `value` is the setting as it was given in training."""
    if exported := list(run.encoder(feature).glob("[!.]*")):  # An export has its own copy.
        # Bare weights are named by their file, and a model with a config by its folder.
        return exported[0] if len(exported) == 1 else run.encoder(feature)
    path = run.card.local_weights.get(WEIGHTS[feature])
    if path and Path(path).exists() and Path(value).expanduser().resolve() != Path(path):
        return path  # It was given as a relative path, from another working directory.
    revision = run.card.hub_revisions.get(WEIGHTS[feature])
    if revision and revision != cached_revision(value):  # The name alone may now mean other weights than in training.
        repository, _, _ = value.partition("@")
        return f"{repository}@{revision}"
    return value


def settings_of(run: RunFolder, given: Mapping[str, object] | None = None) -> Settings:
    return resolve(options_with(run, given or {}))


def changed_decoding(run: RunFolder, settings: Settings) -> dict[str, Any]:
    """Return the decoding settings that differ from the defaults that the run was trained with."""
    defaults = stored_values(run.card.decoding_defaults, _DECODING)
    used = settings.flat()
    return {name: used[name] for name in _DECODING if used[name] != defaults[name]}


def variant_name(run: RunFolder, settings: Settings) -> str:
    """Return the name of a run's drafts in the tables, such as `base-1a2b3c4d+beam_size=4`."""
    return run.name + "".join(f"+{name}={shown(value)}" for name, value in changed_decoding(run, settings).items())
