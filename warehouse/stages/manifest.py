"""Stage outputs. A manifest, named by the stage's fingerprint, points to a folder that never changes."""

import dataclasses
import shutil
import time
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from warehouse.atomic import flush, locked
from warehouse.formats import Format
from warehouse.hashing import digest
from warehouse.stages.details import ROLES, Details
from warehouse.upgrades import manifest_1_to_2

OWN_MANIFEST = "manifest.json"  # the copy inside an output, which outlives a forced rebuild
MANIFEST = Format("manifest", {1: manifest_1_to_2})
D = TypeVar("D", bound=Details, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that decides a stage's result."""

    stage: str
    version: int
    settings: dict[str, Any]
    inputs: dict[str, str]  # digests of what upstream stages produced, and stamps of the user's files

    @property
    def fingerprint(self) -> str:
        return digest(self.stage, self.version, self.settings, self.inputs)

    def covers(self, other: "Recipe") -> bool:
        """Whether it is the `other`, perhaps with more inputs."""
        return dataclasses.replace(other, inputs=self.inputs) == self and self.inputs.items() >= other.inputs.items()


@dataclass(frozen=True, kw_only=True)
class WorkSummary(Generic[D]):
    """What a stage's function returns."""

    details: D = field(default_factory=Details)  # type: ignore[assignment]
    digests: dict[str, str] = field(default_factory=dict)  # one for each thing that a later stage may depend on
    computed: int = 0
    reused: int = 0
    rejected: int = 0
    stores: dict[str, str] = field(default_factory=dict)  # kind of item -> the store that this output refers to
    cache_versions: dict[str, str] = field(default_factory=dict)  # kind of item -> `ItemStore.cache_version`
    figures: dict[str, Any] = field(default_factory=dict)  # for the table `stages`; no code reads them


@dataclass(frozen=True, kw_only=True)
class Output(WorkSummary[D]):
    """A finished stage: its summary, with the folder that it wrote."""

    recipe: Recipe
    folder: Path
    finished: int  # nanoseconds since the epoch
    made_from: list[str] = field(default_factory=list)  # the upstream outputs' folders, by name


def read_manifest(path: Path) -> Output:
    content = MANIFEST.read(path)
    folder = path.parent if path.name == OWN_MANIFEST else path.parent / content["folder"]
    content["details"] = ROLES[content.pop("role")](**content["details"])
    return Output(**{**content, "recipe": Recipe(**content["recipe"]), "folder": folder})


class Slot:
    """Where one recipe's output is built and found."""

    def __init__(self, stages: Path, recipe: Recipe) -> None:
        self.recipe = recipe
        self.manifest = stages / recipe.stage / f"{recipe.fingerprint}.json"
        self._partial = self.manifest.with_suffix(".partial")

    def read(self) -> Output | None:
        if not self.manifest.exists():
            return None
        output = read_manifest(self.manifest)
        return output if output.folder.exists() else None

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.manifest.with_suffix(".lock"), f"running {self.recipe.stage}")

    def begin(self, *, resume: bool) -> Path:
        """The folder to work in. With `resume`, it holds whatever an interrupted attempt left."""
        if not resume:
            shutil.rmtree(self._partial, ignore_errors=True)
        self._partial.mkdir(parents=True, exist_ok=True)
        return self._partial

    def finish(self, summary: WorkSummary, made_from: list[Output]) -> Output:
        for path in self._partial.rglob("*"):
            if path.is_file():
                flush(path)
        # A forced rebuild gets a folder of its own: older runs may still need the former one.
        folder = self._partial.with_name(f"{self.recipe.fingerprint}-{uuid.uuid4().hex[:8]}")
        content = dataclasses.asdict(summary) | {
            "recipe": dataclasses.asdict(self.recipe),
            "role": summary.details.role,
            "folder": folder.name,
            "finished": time.time_ns(),
            "made_from": [output.folder.name for output in made_from],
        }
        MANIFEST.write(self._partial / OWN_MANIFEST, content)
        self._partial.rename(folder)
        MANIFEST.write(self.manifest, content)
        return read_manifest(self.manifest)
