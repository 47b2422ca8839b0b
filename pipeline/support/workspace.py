"""What every stage's function is given."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.settings import Settings
from pipeline.settings.fields import Group
from pipeline.support.feature import Feature
from pipeline.support.runtime.compute_missing import Job, compute_missing
from warehouse.layout import DataDir
from warehouse.stages.details import Encoded
from warehouse.stages.manifest import WorkSummary

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore

KeyedInputs = Callable[[], Iterable[tuple[str, Any]]]  # streams each item's key, with what it is computed from


@dataclass(frozen=True)
class Workspace:
    folder: Path  # where the stage writes its output
    data: DataDir
    settings: Settings
    item_version: int = 1
    not_before: int = 0  # with `--force`, items older than this are computed again

    def store(self, kind: str, group: Group, *identity: object) -> "ItemStore[Any]":
        """The store for the items of this model and these settings."""
        return self.data.store(kind, group.store_name(self.item_version, *identity), self.not_before)

    def compute(
        self, store: "ItemStore[Any]", inputs: KeyedInputs, job: Job[Any, Any], doing: str, unit: str
    ) -> WorkSummary:
        return compute_missing(self.folder, store, inputs, job, doing, unit, self.settings.build.cluster)

    def encode(
        self, feature: Feature, identity: str, inputs: KeyedInputs, job: Job[Any, Any], unit: str, *also: str
    ) -> WorkSummary[Encoded]:
        """Cache a feature, in the store of its encoder's `identity` and whatever it `also` depends on."""
        store = self.store(feature.item_kind, feature.group(self.settings), identity, *also)
        summary = self.compute(store, inputs, job, "Encoding", unit)
        return dataclasses.replace(summary, details=Encoded(identity))
