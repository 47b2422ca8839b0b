"""The parts that another package can add through entry points, with the built-in ones of each kind."""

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
    """The parts of one kind, by name."""

    group: str  # The entry points' group.
    what: str  # What such a part is called in messages.
    built_in: Mapping[str, str]  # These are not in pyproject.toml, so that an updated checkout needs no reinstall.

    @property
    def points(self) -> dict[str, EntryPoint]:
        """Return the plug-ins in the order of their names, and then the built-in parts in their own order."""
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
        if not point.dist:  # A built-in part that fails to load is our own fault, and keeps its traceback.
            return point.load()
        try:
            return point.load()
        except Exception as error:
            raise JoganicError(
                f"The {self.what} {name!r} of {_package(point)} cannot be loaded ({type(error).__name__}: {error}). "
                "Mend or uninstall that package."
            ) from error

    def stamps(self, *names: str) -> dict[str, str]:
        """Return the package and version of each of these parts that is a plug-in, for a fingerprint."""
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


def check_installed(run: str, stamps: Mapping[str, str]) -> None:
    """Raise a JoganicError if a plug-in is missing that a run was trained with, as its `stamps` record."""
    installed = DECODERS.stamps(*DECODERS.points) | IMAGE_ENCODERS.stamps(*IMAGE_ENCODERS.points)
    for part, package in stamps.items():
        if part not in installed:
            raise JoganicError(f"{run} needs the {part}, from the plug-in {package}. Install that package.")
