"""The data directory: where each thing lives."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile
from warehouse.hashing import DIGEST_GLOB
from warehouse.stages.manifest import OWN_MANIFEST, Build, Output, Recipe, Slot, read_manifest

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore

# Kinds of item. Each has a folder under items/, with a store for every encoder and setting that has been used.
PHOTOS = "photos"
CAPTION_LABELS = "caption_labels"
ARTICLE_LABELS = "article_labels"
ENTITY_FEATURES = "entity_features"
ARTICLE_FEATURES = "article_features"
ARTICLE_LENGTHS = "article_lengths"
IMAGE_FEATURES = "image_features"
PASSAGE_FEATURES = "passage_features"
DRAFTS = "drafts"

EMBEDDED = "embedded:"  # and a digest: a record's `image`, if the source held the photo itself


def embedded_path(fetched: Path, image: str) -> Path | None:
    name = image.removeprefix(EMBEDDED)
    return fetched / "embedded" / name[:2] / name if name != image and name.isalnum() else None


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
    def runs(self) -> Path:
        """A link to each trained run's folder, for people. The catalog is what counts."""
        return self.root / "runs"

    @property
    def current(self) -> Path:
        """Likewise, a link to the folder of the current build."""
        return self.root / "current"

    @property
    def catalog(self) -> Path:
        return self.root / "catalog.json"

    @property
    def retired(self) -> Path:
        """Parts that have left the tables, while a reader's frame may still need them."""
        return self.root / "retired"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def fetched(self) -> Path:
        """Replies and pages that sources have fetched, and photos that were embedded in one."""
        return self.root / "fetched"

    @property
    def lease(self) -> Path:
        """Builds share a lock on this file, and whatever deletes takes it alone."""
        return self.root / ".lease"

    def report(self, kind: str, preset: str, suffix: str) -> Path:
        """The newest document of its kind for a preset."""
        return self.reports / f"{kind}-{preset}{suffix}"

    def slot(self, recipe: Recipe) -> Slot:
        return Slot(self.stages, recipe)

    def outputs(self, stage: str = "*") -> list[Output]:
        """Every finished output of a stage, newest first."""
        found = map(read_manifest, self.manifests(stage))
        return sorted((output for output in found if output.folder.exists()), key=lambda output: -output.finished)

    def manifests(self, stage: str = "*") -> list[Path]:
        return sorted(self.stages.glob(f"{stage}/{DIGEST_GLOB}.json"))

    def folders(self, stage: str = "*") -> list[Path]:
        """Of every output, even one that no manifest points to any more."""
        return sorted(path for path in self.stages.glob(f"{stage}/{DIGEST_GLOB}-*") if path.is_dir())

    def readable_outputs(self, stage: str = "*") -> list[Output]:
        """Those in `folders` whose own manifests are sound."""
        found = []
        for folder in self.folders(stage):
            with suppress(DamagedFile, FileNotFoundError):
                found.append(read_manifest(folder / OWN_MANIFEST))
        return found

    def store(self, kind: str, name: str, not_before: int = 0) -> "ItemStore[Any]":
        from warehouse.items.store import ItemStore

        return ItemStore(self.items / kind / name, not_before)

    def stores(self) -> list["ItemStore[Any]"]:
        return [self.store(path.parent.name, path.name) for path in sorted(self.items.glob("*/*")) if path.is_dir()]

    def unfinished_bytes(self) -> int:
        """What interrupted stages have stored already, and so will not need again."""
        finished = {
            pair: each.finished
            for each in reversed(self.outputs())
            for pair in each.stores.items()
            if not isinstance(each.details, Build)
        }
        stored = sum(
            shard.path.stat().st_size
            for store in self.stores()
            for shard in store.listings()
            if shard.created > finished.get((store.kind, store.name), 0)
        )
        return stored + sum(path.lstat().st_size for path in self.stages.glob("*/*.partial/**/*"))
