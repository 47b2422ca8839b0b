"""The parts that another package can add through entry points, with the built-in ones of each kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pipeline.settings.features import RESNETS, SIGLIP, TIMM, TRANSFORMERS
from warehouse.errors import JoganicError, suggest


@cache
def _installed() -> list[EntryPoint]:
    found = entry_points()
    return [each for group in found.groups if group.startswith("joganic.") for each in found.select(group=group)]


def _package(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else "joganic"


@dataclass(frozen=True)
class Registry:
    group: str
    what: str
    built_in: Mapping[str, str]  # listed here and not in pyproject.toml, so that an updated checkout needs no reinstall

    @property
    def points(self) -> dict[str, EntryPoint]:
        """Plug-ins by name, then the built-in ones in their order."""
        own = (EntryPoint(name, value, self.group) for name, value in self.built_in.items())
        found: dict[str, EntryPoint] = {}
        for each in (*sorted((x for x in _installed() if x.group == self.group), key=lambda x: x.name), *own):
            if found.setdefault(each.name, each) is not each:
                raise JoganicError(
                    f"Both {_package(found[each.name])} and {_package(each)} have the {self.what} {each.name!r}. "
                    "Uninstall a plug-in."
                )
        return found

    def check(self, name: str) -> None:
        if name not in (points := self.points):
            raise JoganicError(
                f"There is no {self.what} {name!r}. {suggest(name, points)} If it is a plug-in's, install that."
            )

    def load(self, name: str) -> Any:
        self.check(name)
        if not (point := self.points[name]).dist:
            return point.load()
        try:
            return point.load()
        except Exception as error:
            raise JoganicError(
                f"The {self.what} {name!r} of {_package(point)} cannot be loaded ({type(error).__name__}: {error}). "
                "Mend or uninstall that package."
            ) from error

    def stamps(self, *names: str) -> dict[str, str]:
        """For a fingerprint: the package and version of each of these that is a plug-in."""
        points = self.points
        return {f"{self.what} {name}": _package(points[name]) for name in names if name in points and points[name].dist}


def modules_of(package: str, names: str, attribute: str = "") -> dict[str, str]:
    return {name: f"{package}.{name}{attribute and ':'}{attribute}" for name in names.split()}


DECODERS = Registry("joganic.decoders", "decoder", modules_of("pipeline.writers", "paper bart"))
IMAGE_ENCODERS = Registry(
    "joganic.image_encoders",
    "image encoder",
    {
        **dict.fromkeys(RESNETS, "pipeline.features.resnet:ResNetEncoder"),
        SIGLIP: "pipeline.features.siglip:SiglipEncoder",
        TIMM: "pipeline.features.timm_model:TimmEncoder",
        TRANSFORMERS: "pipeline.features.transformers_model:TransformersEncoder",
    },
)


def check_installed(run: str, stamps: Mapping[str, str]) -> None:
    """`stamps` are those that a run was trained with."""
    present = {name for each in (DECODERS, IMAGE_ENCODERS) for name in each.stamps(*each.points)} if stamps else set()
    for part in stamps.keys() - present:
        raise JoganicError(f"{run} needs the {part}, from the plug-in {stamps[part]}. Install that package.")
