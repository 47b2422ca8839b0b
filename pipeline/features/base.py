"""What defines a feature, which is what a frozen model computes once for a photo or an article."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from pipeline.runtime.workspace import Job, KeyedInputs, Workspace
from pipeline.settings import Settings
from pipeline.settings.fields import Group
from warehouse.items.features import Quantised
from warehouse.stages.manifest import Encoded, WorkSummary
from warehouse.trained.knowledge_base import KnowledgeBase


class Encoder(Job[Any, Any], Protocol):
    """Computes a feature's items. An item is usually a `Quantised`, as `pack()` or, if of one shape, `as_array()`."""

    @property
    def files(self) -> Sequence[Path]:
        """Return the files of weights that an export must copy."""

    def identity(self) -> str:
        """Return a digest that is the same for the same weights, wherever they are kept."""


class Size(NamedTuple):
    """The size of one item, from which disk and time are estimated. A row is one of its vectors."""

    width: int
    rows: float  # For an article, this is the most that it can have.
    characters_per_row: float = 0  # This is 0 if every item has the same number of rows.
    operations_per_row: float = 0
    side: int = 0  # The side, in pixels, of the photo that the model takes.

    def rows_for(self, characters: float) -> float:
        return min(self.rows, characters / self.characters_per_row) if self.characters_per_row else self.rows


@dataclass(frozen=True, kw_only=True)
class Feature:
    """All that the tasks, the batches, the captioner, export and the estimates know of a feature."""

    task: str  # The Luigi task that computes it.
    item_kind: str  # Its folder under items/.
    # The column of `samples` that keys its items. That also decides what the encoder is given for each:
    # a JPEG for `photo_key`, (text, labels) for `article_key`, and (text, token limit) for `text_key`.
    key_column: Literal["photo_key", "article_key", "text_key"]
    encoder: Callable[[Settings, KnowledgeBase | None], Encoder]  # It imports the heavy libraries itself.
    size: Callable[[Settings], Size]
    group: Callable[[Settings], Group] = lambda _: Group()  # The settings that its items depend on.
    version: int = 1  # Raise it when the items change. A task with a class of its own declares it there.
    unpack: Callable[[Any], Any] = Quantised.unpack
    quantised: bool = True  # Whether an unpacked item has `codes` and `bounds`, or only float16 `vectors`.

    def cache(
        self, workspace: Workspace, identity: str, inputs: KeyedInputs, job: Job[Any, Any], unit: str, *also: str
    ) -> WorkSummary[Encoded]:
        """Compute the missing items, in the store of the encoder's `identity` and of whatever they `also` depend on."""
        store = workspace.store(self.item_kind, self.group(workspace.settings), identity, *also)
        summary = workspace.compute(store, inputs, job, "Encoding", unit)
        return dataclasses.replace(summary, details=Encoded(identity))
