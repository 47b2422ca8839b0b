"""Registries of what a plug-in can add through entry points, such as decoders, with the built-in ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any

from pipeline.settings.features import RESNETS, SIGLIP, TIMM, TRANSFORMERS
from warehouse.errors import JoganicError, suggest


@cache
def _installed() -> EntryPoints:
    points = entry_points()
    return EntryPoints(point for point in points if point.group.startswith("joganic."))


def _package(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else "joganic"


@dataclass(frozen=True)
class Registry:
    """The implementations of one kind, such as all the decoders, by name."""

    group: str  # The entry points' group.
    what: str  # What one is called in messages, such as "decoder".
    built_in: Mapping[str, str]  # These are not in pyproject.toml, so that an updated checkout needs no reinstall.

    @property
    def points(self) -> dict[str, EntryPoint]:
        """Return each entry point by name: the plug-ins' in alphabetical order, and then the built-in ones."""
        plugins = sorted(_installed().select(group=self.group), key=lambda point: point.name)
        built_in = [EntryPoint(name, value, self.group) for name, value in self.built_in.items()]
        points: dict[str, EntryPoint] = {}
        for point in (*plugins, *built_in):
            if point.name in points:
                raise JoganicError(
                    f"Both {_package(points[point.name])} and {_package(point)} have the {self.what} {point.name!r}. "
                    "Uninstall a plug-in."
                )
            points[point.name] = point
        return points

    def check(self, name: str) -> None:
        if name not in self.points:
            raise JoganicError(
                f"There is no {self.what} {name!r}. {suggest(name, self.points)} If it is a plug-in's, install that."
            )

    def load(self, name: str) -> Any:
        self.check(name)
        point = self.points[name]
        if not point.dist:  # A built-in one that fails to load is our own fault, and keeps its traceback.
            return point.load()
        try:
            return point.load()
        except Exception as error:
            raise JoganicError(
                f"The {self.what} {name!r} of {_package(point)} cannot be loaded ({type(error).__name__}: {error}). "
                "Mend or uninstall that package."
            ) from error

    def stamps(self, *names: str) -> dict[str, str]:
        """Return the packages that supply these names, as in {"decoder mine": "my-plugin 1.2"}, for a fingerprint.

        A name that is built in or unknown is left out.
        """
        points = self.points
        return {f"{self.what} {name}": _package(points[name]) for name in names if name in points and points[name].dist}


DECODERS = Registry(
    "joganic.decoders", "decoder", {"paper": "pipeline.writers.kinds:PAPER", "bart": "pipeline.writers.kinds:BART"}
)
IMAGE_ENCODERS = Registry(
    "joganic.image_encoders",
    "image encoder",
    {
        **dict.fromkeys(RESNETS, "pipeline.features.image_encoders:ResNetEncoder"),
        SIGLIP: "pipeline.features.transformers_encoders:SiglipEncoder",
        TIMM: "pipeline.features.image_encoders:TimmEncoder",
        TRANSFORMERS: "pipeline.features.transformers_encoders:TransformersEncoder",
    },
)


def check_installed(run: str, needed: Mapping[str, str]) -> None:
    """Raise a JoganicError if a run needs a plug-in that is not installed. `needed` is as `stamps` returns it."""
    installed = DECODERS.stamps(*DECODERS.points) | IMAGE_ENCODERS.stamps(*IMAGE_ENCODERS.points)
    for name, package in needed.items():
        if name not in installed:
            raise JoganicError(f"{run} needs the {name}, from the plug-in {package}. Install that package.")
