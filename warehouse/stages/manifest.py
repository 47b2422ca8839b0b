"""A stage's output: a folder, and a manifest that records its recipe, what it holds and its files' checksums.

The manifest is kept twice. One copy is inside the folder. The other lies beside it and is named by the recipe's
fingerprint, which is how a build finds the output.
"""

import dataclasses
import json
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from warehouse.atomic import flush, locked
from warehouse.errors import JoganicError
from warehouse.formats import MARKER, DamagedFile, Format, parsing
from warehouse.hashing import digest, digest_file
from warehouse.tables.table import check_part
from warehouse.upgrades import manifest_1_to_2, manifest_2_to_3

MANIFEST = Format("manifest", {1: manifest_1_to_2, 2: manifest_2_to_3}, sealed=True)
OWN_MANIFEST = "manifest.json"  # This is the copy inside the folder.
BEGUN = "begun.json"  # It says when unfinished work was last taken up.
UNCHECKED = "tensorboard"  # Nothing of ours reads this folder, so its files have no checksums.


@dataclass(frozen=True)
class Details:
    """What a stage tells the later ones. The type is also the output's role, by which gc decides what to keep."""

    role: ClassVar[str] = "prepared"


@dataclass(frozen=True)
class Ingested(Details):
    role = "records"
    root: str  # The folder or archive in which photos' relative paths are looked up.
    benchmark: str  # `GoodNews`, `NYTimes800k`, or empty.


@dataclass(frozen=True)
class Encoded(Details):
    role = "feature"
    encoder: str  # A digest of the model's weights.


@dataclass(frozen=True)
class Build(Details):
    role = "build"
    build: str  # Its name in the tables.
    articles: int
    splits: dict[str, int]  # The number of samples in each split.
    reasons: dict[str, int]  # The number of rejects for each reason.
    encoders: dict[str, str]  # Each feature's `Encoded.encoder`.
    ingested: str  # The name of Ingest's output folder.


@dataclass(frozen=True)
class Trained(Details):
    role = "run"
    run: str
    seconds_an_epoch: float


@dataclass(frozen=True)
class Derived(Details):
    """The details of scores and documents, which gc keeps for as long as all that they were made from."""

    role = "result"


@dataclass(frozen=True)
class Drafted(Derived):
    role = "drafts"
    run: str  # The name in the tables, with any changed decoding settings.
    trained: str  # The trained run's own name.


ROLES = {kind.role: kind for kind in (Details, Ingested, Encoded, Build, Trained, Derived, Drafted)}
D = TypeVar("D", bound=Details, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that decides a stage's result."""

    stage: str
    version: int
    settings: dict[str, Any]
    inputs: dict[str, str]  # Digests of what earlier stages made, and of the user's files.

    @property
    def fingerprint(self) -> str:
        return digest(self.stage, self.version, self.settings, self.inputs)

    def with_inputs(self, inputs: dict[str, str]) -> "Recipe":
        return dataclasses.replace(self, inputs=inputs)


@dataclass(frozen=True, kw_only=True)
class WorkSummary(Generic[D]):
    """What a stage's function returns."""

    details: D = field(default_factory=Details)  # type: ignore[assignment]
    digests: dict[str, str] = field(default_factory=dict)  # One for each thing that a later stage may depend on.
    computed: int = 0
    reused: int = 0
    rejected: int = 0
    stores: dict[str, str] = field(default_factory=dict)  # The store that it refers to, for each kind of item.
    cache_versions: dict[str, str] = field(default_factory=dict)  # Each store's name and last `--force`, by kind.
    figures: dict[str, Any] = field(default_factory=dict)  # These go into the table `stages`.


@dataclass(frozen=True, kw_only=True)
class Output(WorkSummary[D]):
    """A finished stage: its summary, with the folder that it wrote."""

    recipe: Recipe
    folder: Path
    finished: int  # In nanoseconds since the epoch.
    made_from: list[str] = field(default_factory=list)  # The names of the earlier stages' folders.
    files: dict[str, tuple[int, str]] = field(default_factory=dict)  # Each file's size and checksum.

    @property
    def manifest(self) -> Path:
        return self.folder.with_name(f"{self.recipe.fingerprint}.json")

    def is_found(self) -> bool:
        """Return whether a build would find it: the manifest that is named by its fingerprint points to its folder."""
        return self.manifest.exists() and read_manifest(self.manifest).folder == self.folder

    def withdraw(self) -> None:
        """Have the next build that needs it make it again. Its folder stays."""
        if self.is_found():
            self.manifest.unlink()

    def write_manifest(self, path: Path) -> None:
        MANIFEST.write(path, dataclasses.asdict(self) | {"role": self.details.role, "folder": self.folder.name})

    def save(self) -> None:
        """Write both copies of its manifest again."""
        if self.is_found():
            self.write_manifest(self.manifest)
        self.write_manifest(self.folder / OWN_MANIFEST)

    @contextmanager
    def editing(self, path: Path) -> Iterator[None]:
        """Let one of its files be rewritten. The file has no checksum meanwhile, so an interruption is no damage."""
        output = read_manifest(self.folder / OWN_MANIFEST)
        name = str(path.relative_to(self.folder))
        output.files.pop(name, None)
        output.save()
        yield
        output.files[name] = size_and_checksum(path)
        output.save()

    def check_sizes(self) -> None:
        for name, (size, _) in self.files.items():
            path = self.folder / name
            if not path.is_file():
                raise DamagedFile(path, "it is missing")
            if path.stat().st_size != size:
                raise DamagedFile(path, "its size has changed")

    def checksums(self) -> dict[Path, str | None]:
        """Return the files that it has or should have, each with its checksum if one is recorded."""
        recorded = {self.folder / name: checksum for name, (_, checksum) in self.files.items()}
        return dict.fromkeys(content_files(self.folder)) | recorded


def read_manifest(path: Path) -> Output:
    content = MANIFEST.read(path)
    with parsing(path):
        content["folder"] = path.parent if path.name == OWN_MANIFEST else path.parent / content["folder"]
        content["recipe"] = Recipe(**content["recipe"])
        content["details"] = ROLES[content.pop("role")](**content["details"])
        content["files"] = {name: (size, checksum) for name, (size, checksum) in content["files"].items()}
        return Output(**content)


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
        """Return the folder to work in. With `resume`, it holds whatever an interrupted attempt left."""
        if not resume:
            shutil.rmtree(self._partial, ignore_errors=True)
        MARKER.write(self._partial / BEGUN, {"at": time.time_ns()})
        return self._partial

    def finish(self, summary: WorkSummary, made_from: list[Output]) -> Output:
        """Turn the folder from `begin` into the recipe's output."""
        for leftover in (self._partial / BEGUN, *self._partial.rglob("*.tmp")):
            leftover.unlink(missing_ok=True)
        files = {}
        for path in content_files(self._partial):
            flush(path)
            files[str(path.relative_to(self._partial))] = size_and_checksum(path)
        output: Output = Output(
            **{attribute.name: getattr(summary, attribute.name) for attribute in dataclasses.fields(WorkSummary)},
            recipe=self.recipe,
            # A forced rebuild gets a folder of its own, since older runs may still need the former one.
            folder=self._partial.with_name(f"{self.recipe.fingerprint}-{uuid.uuid4().hex[:8]}"),
            finished=time.time_ns(),
            made_from=[earlier.folder.name for earlier in made_from],
            files=files,
        )
        output.write_manifest(self._partial / OWN_MANIFEST)
        self._partial.rename(output.folder)
        output.write_manifest(self.manifest)
        return read_manifest(self.manifest)


def content_files(folder: Path) -> list[Path]:
    """Return the files of an output or an export that should never change."""
    files = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file())
    return [path for path in files if path.relative_to(folder).parts[0] not in (UNCHECKED, OWN_MANIFEST)]


def size_and_checksum(path: Path) -> tuple[int, str]:
    return path.stat().st_size, digest_file(path)


def _check_readable(path: Path) -> None:
    """Raise DamagedFile unless a file can be read as what its suffix says."""
    import numpy as np
    from safetensors import SafetensorError, safe_open

    try:
        with parsing(path):
            if path.suffix == ".parquet":
                check_part(path)
            elif path.suffix == ".json":
                json.loads(path.read_bytes())
            elif path.suffix == ".npy":
                np.load(path, mmap_mode="r")
            elif path.suffix == ".safetensors":
                safe_open(path, "np")
    except (SafetensorError, EOFError) as error:
        raise DamagedFile(path, error) from None


def find_damage(checksums: dict[Path, str | None]) -> Iterator[DamagedFile]:
    """Yield an error for each file that is missing or damaged. One that has no checksum is parsed instead."""
    for path, checksum in checksums.items():
        if not path.is_file():
            yield DamagedFile(path, "it is missing")
        elif checksum is None:
            try:
                _check_readable(path)
            except DamagedFile as error:
                yield error
        elif digest_file(path) != checksum:
            yield DamagedFile(path, "its checksum has changed")


def folder_damage(folder: Path) -> Iterator[DamagedFile]:
    """Yield an error for each damaged file of an output or an export."""
    if (folder / OWN_MANIFEST).exists():
        return find_damage(read_manifest(folder / OWN_MANIFEST).checksums())
    return find_damage(dict.fromkeys(content_files(folder)))


@contextmanager
def blaming_damage(folders_read: Callable[[], Iterable[Path]]) -> Iterator[None]:
    """If a library fails, check the outputs or exports that were read, and name a damaged file if there is one."""
    try:
        yield
    except JoganicError:
        raise
    except Exception as error:
        for folder in folders_read():
            for damage in folder_damage(folder):
                raise damage from error
        raise
