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

_GROUPS_BEFORE_FEATURES = {"build", "source", "download", "wikipedia", "predictor", "division"}
_GROUPS_AFTER_DECODER = {"training", "selection", "decoding", "scoring", "ablation", "experiments", "report"}


def _fingerprinted(groups: Iterable[str]) -> list[str]:
    fields = [field for group in groups for field in dataclasses.fields(GROUPS[group])]
    return [field.name for field in fields if field.metadata["fingerprinted"]]


# A decoder understands only the features that it was trained on, so their settings and its own are fixed with it.
_FIXED = ["preset", "photo_side", *_fingerprinted(GROUPS.keys() - _GROUPS_BEFORE_FEATURES - _GROUPS_AFTER_DECODER)]
_DECODING = _fingerprinted(["decoding"])


def stored_values(stored: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return these settings of a stored run or recipe. One that it lacks has its `before` value."""
    return {name: stored.get(name, FIELDS[name].metadata["before"]) for name in names}


def options_with(run: RunFolder, given: Mapping[str, object]) -> dict[str, str]:
    """Return the `given` options, completed with those that `run` was trained under."""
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
    if "vision_model" in given:  # A run has a vision model of its own, but works with any.
        del trained["vision_model"]
    options = {**stored_values(run.card.decoding_defaults, _DECODING), **given, **trained}
    return {name: str(value) for name, value in options.items()}


def _locate_weights(run: RunFolder, feature: str, value: str) -> str | Path:
    """Return where the weights of a feature's encoder are now. `value` is the setting as it was given in training."""
    if exported := list(run.encoder(feature).glob("[!.]*")):
        return exported[0] if len(exported) == 1 else run.encoder(feature)
    path = run.card.local_weights.get(WEIGHTS[feature])
    if path and Path(path).exists() and Path(value).expanduser().resolve() != Path(path):
        return path  # It was given as a relative path, from another working directory.
    revision = run.card.hub_revisions.get(WEIGHTS[feature])
    if revision and revision != cached_revision(value):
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
