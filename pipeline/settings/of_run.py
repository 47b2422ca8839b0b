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

# A decoder understands only the features that it was trained on, so all settings but these groups' are fixed with it.
_EARLIER = {"build", "source", "download", "wikipedia", "predictor", "division"}
_LATER = {"training", "selection", "decoding", "scoring", "ablation", "experiments", "report"}
_FIXED = {"preset", "photo_side"} | {
    field.name
    for group in GROUPS.keys() - _EARLIER - _LATER
    for field in dataclasses.fields(GROUPS[group])
    if field.metadata["fingerprinted"]
}
_DECODING = [field.name for field in dataclasses.fields(GROUPS["decoding"]) if field.metadata["fingerprinted"]]


def stored_values(stored: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """These settings of a stored run or recipe. One that it lacks was added later, and has its `before` value."""
    return {name: stored.get(name, FIELDS[name].metadata["before"]) for name in names}


def options_with(run: RunFolder, given: Mapping[str, object]) -> dict[str, str]:
    """The `given` options, completed with those that `run` was trained under."""
    card, trained = run.card, stored_values(run.card.settings, _FIXED)
    check_installed(run.name, card.plugins)
    for name in trained.keys() & given.keys() - {"preset"}:
        if parse(FIELDS[name], given[name]) != trained[name]:
            raise JoganicError(
                f"{run.name} was trained with {flag(name)} {trained[name]}, so it cannot use {given[name]}. "
                "Leave that setting out, or train again without --run."
            )
    for feature, name in WEIGHTS.items():
        path, revision = card.local_weights.get(name), card.hub_revisions.get(name)
        if exported := list(run.encoder(feature).glob("[!.]*")):
            trained[name] = exported[0] if len(exported) == 1 else run.encoder(feature)
        elif path and Path(path).exists() and Path(trained[name]).expanduser().resolve() != Path(path):
            trained[name] = path  # it was given as a relative path, from another working directory
        elif revision and revision != cached_revision(trained[name]):
            trained[name] = f"{trained[name].partition('@')[0]}@{revision}"
    options = {**stored_values(card.decoding_defaults, _DECODING), **given, **trained}
    return {name: str(value) for name, value in options.items()}


def settings_of(run: RunFolder, given: Mapping[str, object] | None = None) -> Settings:
    return resolve(options_with(run, given or {}))


def changed_decoding(run: RunFolder, settings: Settings) -> dict[str, Any]:
    """The decoding settings that differ from the defaults that the run was trained with."""
    usual, used = stored_values(run.card.decoding_defaults, _DECODING), settings.flat()
    return {name: used[name] for name in _DECODING if used[name] != usual[name]}


def variant_name(run: RunFolder, settings: Settings) -> str:
    """The name of its drafts in the tables, such as `base-1a2b3c4d+beam_size=4`."""
    return run.name + "".join(f"+{name}={shown(value)}" for name, value in changed_decoding(run, settings).items())
