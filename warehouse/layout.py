"""The data directory: where each thing lives, and how its stage outputs are found."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile
from warehouse.hashing import DIGEST_GLOB, digest
from warehouse.items.store import ItemStore
from warehouse.stages.manifest import OWN_MANIFEST, Build, Output, Recipe, Slot, read_manifest

# These are the kinds of item. Each has a folder under items/, with a store for every model and setting that was used.
PHOTOS = "photos"
CAPTION_LABELS = "caption_labels"
ARTICLE_LABELS = "article_labels"
ENTITY_FEATURES = "entity_features"
ARTICLE_FEATURES = "article_features"
ARTICLE_LENGTHS = "article_lengths"
IMAGE_FEATURES = "image_features"
PASSAGE_FEATURES = "passage_features"
DRAFTS = "drafts"

# These are the stages whose outputs the warehouse looks up by name. BUILDS and RUNS in `schemas` are tables.
INGEST = "Ingest"
VECTORS = "TrainWikipedia2Vec"
PREDICTOR = "TrainEntityPredictor"
BUILDS = "BuildFeatures"
RUNS = "TrainDecoder"

EMBEDDED = "embedded:"  # A record's `image` is this and a digest, if the source held the photo itself.


def embedded_path(fetched: Path, image: str) -> Path | None:
    """Return where an embedded photo is kept, or None if `image` is a path or a URL."""
    name = image.removeprefix(EMBEDDED)
    if image.startswith(EMBEDDED) and name.isalnum():
        return fetched / "embedded" / name[:2] / name
    return None


@dataclass(frozen=True)
class DataDir:
    root: Path

    @classmethod
    def at(cls, path: str | Path) -> "DataDir":
        return cls(Path(path).expanduser().resolve())

    def check(self) -> None:
        nearest = next(path for path in (self.root, *self.root.parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise JoganicError(f"--data-dir needs a folder, and {nearest} is not one. Choose another place.")

    @property
    def stages(self) -> Path:
        return self.root / "stages"

    @property
    def items(self) -> Path:
        return self.root / "items"

    @property
    def tables(self) -> Path:
        return self.root / "tables"

    @property
    def catalog(self) -> Path:
        return self.root / "catalog.json"

    @property
    def runs(self) -> Path:
        """It holds a link to each trained run's folder, for people. The catalog is what counts."""
        return self.root / "runs"

    @property
    def current(self) -> Path:
        """It is a link to the current build's folder, for people."""
        return self.root / "current"

    @property
    def retired(self) -> Path:
        """It holds the parts that have left the tables, while a reader's frame may still need them."""
        return self.root / "retired"

    @property
    def damaged(self) -> Path:
        """It holds the damaged shards of photos that `verify` has set aside."""
        return self.root / "damaged"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def fetched(self) -> Path:
        """It holds the replies and pages that sources have fetched, and the photos that were embedded in a source."""
        return self.root / "fetched"

    @property
    def lease(self) -> Path:
        return self.root / ".lease"

    def report(self, kind: str, preset: str, suffix: str) -> Path:
        """Return the path of a preset's newest document of this kind."""
        return self.reports / f"{kind}-{preset}{suffix}"

    def slot(self, recipe: Recipe) -> Slot:
        return Slot(self.stages, recipe)

    def manifests(self, stage: str = "*") -> list[Path]:
        return sorted(self.stages.glob(f"{stage}/{DIGEST_GLOB}.json"))

    def folders(self, stage: str = "*") -> list[Path]:
        """Return the folder of every output, even one that no build would find any more."""
        return sorted(path for path in self.stages.glob(f"{stage}/{DIGEST_GLOB}-*") if path.is_dir())

    def partials(self) -> list[Path]:
        """Return the folders of the stages that are running or were interrupted."""
        return sorted(self.stages.glob("*/*.partial"))

    def outputs(self, stage: str = "*") -> list[Output]:
        """Return the outputs that a build would find, the newest first."""
        outputs = [output for output in map(read_manifest, self.manifests(stage)) if output.folder.exists()]
        return sorted(outputs, key=lambda output: output.finished, reverse=True)

    def readable_outputs(self, stage: str = "*") -> list[Output]:
        """Return the output of each of `folders` whose own manifest is sound."""
        outputs = []
        for folder in self.folders(stage):
            with suppress(DamagedFile, FileNotFoundError):
                outputs.append(read_manifest(folder / OWN_MANIFEST))
        return outputs

    def store(self, kind: str, name: str, not_before: int = 0) -> ItemStore[Any]:
        return ItemStore(self.items / kind / name, not_before)

    def stores(self, kind: str = "*") -> list[ItemStore[Any]]:
        return [ItemStore(folder) for folder in sorted(self.items.glob(f"{kind}/*")) if folder.is_dir()]

    def temporaries(self) -> list[Path]:
        """Return what killed processes have left half written or half deleted."""
        places = ("", "*/", "*/*/", "stages/*/*/", "stages/*/*/*/", "items/*/*/")
        leftovers = [path for place in places for path in self.root.glob(f"{place}.{DIGEST_GLOB}.tmp")]
        # A shard of photos is never among them, since its listing may only be lost.
        return leftovers + [
            shard for store in self.stores() if store.kind != PHOTOS for shard in store.unlisted_shards()
        ]

    def unfinished_bytes(self) -> int:
        """Return how much the interrupted stages have stored already, and so will not need again."""
        last_finished: dict[tuple[str, str], int] = {}
        for output in reversed(self.outputs()):
            if not isinstance(output.details, Build):
                last_finished |= dict.fromkeys(output.stores.items(), output.finished)
        files = [path for partial in self.partials() for path in partial.rglob("*")]
        for store in self.stores():
            finished = last_finished.get((store.kind, store.name), 0)
            files += [listing.shard for listing in store.listings() if listing.created > finished]
        return sum(path.lstat().st_size for path in files)


def _best_last(outputs: Collection[Output], stage: str) -> list[Output]:
    """Return a stage's outputs in order of preference. The last is the newest of those that a build would find."""
    of_stage = [output for output in outputs if output.recipe.stage == stage]
    return sorted(of_stage, key=lambda output: (output.is_found(), output.finished))


def _was_joined(output: Output, build: Output[Build]) -> bool:
    """Return whether the build has this output's digests among its inputs, and refers to the same stores."""
    digests = {f"{output.recipe.stage}.{name}": value for name, value in output.digests.items()}
    return digests.items() <= build.recipe.inputs.items() and output.stores.items() <= build.stores.items()


def inputs_of(build: Output[Build], outputs: Collection[Output]) -> dict[str, list[Output]]:
    """For each stage that a build joined, return the outputs that hold what it read. The last is the one to use.

    They are matched by their digests, so a stage that ran again to the same result stands in for its earlier output.
    """
    stages = {name.partition(".")[0] for name in build.recipe.inputs}  # Each is written `STAGE.NAME`.
    joined = [output for output in outputs if output.recipe.stage in stages and _was_joined(output, build)]
    return {stage: _best_last(joined, stage) for stage in stages}


def knowledge_digest(vectors: Output, predictor: Output) -> str:
    """Return the digest by which a run knows its knowledge base: the entity vectors with their predictor."""
    return digest(vectors.digests, predictor.digests)


def knowledge_outputs(wanted: str, outputs: Collection[Output]) -> list[Output]:
    """Return the vectors of this `knowledge_digest` and then each predictor that goes with them, or nothing."""
    predictors = _best_last(outputs, PREDICTOR)
    for vectors in reversed(_best_last(outputs, VECTORS)):
        fitting = [predictor for predictor in predictors if knowledge_digest(vectors, predictor) == wanted]
        if fitting:
            return [vectors, *fitting]
    return []
