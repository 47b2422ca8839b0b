"""The settings that come with a trained run."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from pipeline.settings import FIELDS, GROUPS, Settings, resolve
from pipeline.settings.features import local_path
from pipeline.settings.fields import flag, parse, shown
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder

# A decoder understands only the features that it was trained on.
_FIXED_GROUPS = ("labels", "entities", "images", "text", "decoder")
_FIXED = {"preset"} | {
    field.name
    for group in _FIXED_GROUPS
    for field in dataclasses.fields(GROUPS[group])
    if field.metadata["fingerprinted"]
}
DECODING = tuple(field.name for field in dataclasses.fields(GROUPS["decoding"]))


def local_weights(settings: Settings) -> dict[str, str]:
    """The full path of each encoder that is no download."""
    paths = {name: local_path(settings.flat()[name]) for name in ("text_encoder", "image_weights")}
    return {name: str(path.resolve()) for name, path in paths.items() if path}


def options_with(run: RunFolder, given: Mapping[str, object]) -> dict[str, str]:
    """The `given` options, completed with those that `run` was trained under."""
    trained = {name: value for name, value in run.facts["settings"].items() if name in _FIXED}
    for name in trained.keys() & given.keys() - {"preset"}:
        if parse(FIELDS[name], given[name]) != trained[name]:
            raise JoganicError(
                f"{run.name} was trained with {flag(name)} {trained[name]}, so it cannot use {given[name]}. "
                "Leave that setting out, or train again without --run."
            )
    for name, path in run.facts["local_weights"].items():  # a relative path, from another working directory
        if Path(path).exists() and Path(trained[name]).expanduser().resolve() != Path(path):
            trained[name] = path
    if run.text_encoder.exists():
        trained["text_encoder"] = run.text_encoder
    if run.image_encoder.exists():
        trained["image_weights"] = next(run.image_encoder.iterdir())
    return {name: str(value) for name, value in {**given, **trained}.items()}


def settings_of(run: RunFolder, given: Mapping[str, object] | None = None) -> Settings:
    return resolve(options_with(run, given or {}))


def variant_name(run: RunFolder, settings: Settings) -> str:
    """The run's name, followed by each decoding setting that is not its preset's: `base-1a2b3c4d+beam_size=4`."""
    usual, used = resolve({"preset": run.facts["settings"]["preset"]}).flat(), settings.flat()
    return run.name + "".join(f"+{name}={shown(used[name])}" for name in DECODING if used[name] != usual[name])
