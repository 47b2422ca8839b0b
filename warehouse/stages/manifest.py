"""What a stage tells the later ones. The type is also the output's role, by which gc decides what to keep.

Stage outputs. A manifest, named by the stage's fingerprint, points to a folder that never changes.
"""

import dataclasses
import shutil
import time
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from warehouse.atomic import flush, locked
from warehouse.formats import MARKER, DamagedFile, Format, parsing
from warehouse.hashing import digest, digest_file
from warehouse.upgrades import manifest_1_to_2


@dataclass(frozen=True)
class Details:
    """Of a stage that prepares part of a build, and has nothing to tell."""

    role: ClassVar[str] = "prepared"


@dataclass(frozen=True)
class Ingested(Details):
    role = "records"
    root: str  # the folder or archive in which photos' relative paths are looked up
    benchmark: str  # `GoodNews`, `NYTimes800k`, or empty


@dataclass(frozen=True)
class Encoded(Details):
    role = "feature"
    encoder: str  # a digest of the model's weights


@dataclass(frozen=True)
class Build(Details):
    role = "build"
    build: str  # its name in the tables
    articles: int
    splits: dict[str, int]  # the number of samples in each
    reasons: dict[str, int]  # the number of rejects for each
    encoders: dict[str, str]  # by feature, as in `Encoded`
    ingested: str  # the name of Ingest's output folder


@dataclass(frozen=True)
class Trained(Details):
    role = "run"
    run: str
    seconds_an_epoch: float


@dataclass(frozen=True)
class Derived(Details):
    """Of scores and documents, which are kept for as long as all that they were made from."""

    role = "result"


@dataclass(frozen=True)
class Drafted(Derived):
    role = "drafts"
    run: str  # the name in the tables, with any changed decoding settings
    trained: str  # the trained run's own name


ROLES = {kind.role: kind for kind in (Details, Ingested, Encoded, Build, Trained, Derived, Drafted)}


OWN_MANIFEST = "manifest.json"  # the copy inside an output, which outlives a forced rebuild
BEGUN = "begun.json"  # in unfinished work: when it was last taken up
UNCHECKED = "tensorboard"  # a folder that nothing of ours reads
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
    figures: dict[str, Any] = field(default_factory=dict)  # for the table `stages`


@dataclass(frozen=True, kw_only=True)
class Output(WorkSummary[D]):
    """A finished stage: its summary, with the folder that it wrote."""

    recipe: Recipe
    folder: Path
    finished: int  # nanoseconds since the epoch
    made_from: list[str] = field(default_factory=list)  # the upstream outputs' folders, by name
    files: dict[str, tuple[int, str]] = field(default_factory=dict)  # each one's size and checksum, if they are known

    @property
    def manifest(self) -> Path:
        return self.folder.with_name(f"{self.folder.name.partition('-')[0]}.json")

    def is_found(self) -> bool:
        """Whether a build would take it for its recipe's result."""
        return self.manifest.exists() and read_manifest(self.manifest).folder == self.folder

    def withdraw(self) -> None:
        """Have the next build that needs it make it again. Its folder stays."""
        if self.is_found():
            self.manifest.unlink()

    def check_sizes(self) -> None:
        for name, (size, _) in self.files.items():
            if not (path := self.folder / name).is_file() or path.stat().st_size != size:
                raise DamagedFile(path, "its size has changed" if path.exists() else "it is missing")


def read_manifest(path: Path) -> Output:
    content = MANIFEST.read(path)
    with parsing(path):
        folder = path.parent if path.name == OWN_MANIFEST else path.parent / content["folder"]
        content["details"] = ROLES[content.pop("role")](**content["details"])
        content["files"] = {name: (size, checksum) for name, (size, checksum) in content.get("files", {}).items()}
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
        MARKER.write(self._partial / BEGUN, {"at": time.time_ns()})
        return self._partial

    def finish(self, summary: WorkSummary, made_from: list[Output]) -> Output:
        files = {}
        for path in sorted(self._partial.rglob("*")):
            name = path.relative_to(self._partial)
            if path.suffix == ".tmp" or str(name) in (BEGUN, OWN_MANIFEST):  # an interrupted attempt may leave any
                path.unlink()
            elif path.is_file() and name.parts[0] != UNCHECKED:
                flush(path)
                files[str(name)] = path.stat().st_size, digest_file(path)
        # A forced rebuild gets a folder of its own: older runs may still need the former one.
        folder = self._partial.with_name(f"{self.recipe.fingerprint}-{uuid.uuid4().hex[:8]}")
        content = dataclasses.asdict(summary) | {
            "recipe": dataclasses.asdict(self.recipe),
            "role": summary.details.role,
            "folder": folder.name,
            "finished": time.time_ns(),
            "made_from": [output.folder.name for output in made_from],
            "files": files,
        }
        MANIFEST.write(self._partial / OWN_MANIFEST, content)
        self._partial.rename(folder)
        MANIFEST.write(self.manifest, content)
        return read_manifest(self.manifest)
