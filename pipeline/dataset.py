"""The cache as a torch data set, for other people's models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.writers.batches import padded
from warehouse.errors import JoganicError, suggest
from warehouse.frames import KINDS, open_features
from warehouse.items.labels import COMPONENTS
from warehouse.layout import DataDir
from warehouse.stages.current_build import current_output
from warehouse.tables.records import SPLITS
from warehouse.tables.schemas import SAMPLES


def _width(features: Mapping[str, np.ndarray]) -> int:
    return next(iter(features.values())).shape[1] if features else 0


class CaptionDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """The captioned samples of a split of the current build. It holds no open file, so workers may fork or spawn.

    An item has `sample_id`, `caption`, `components` (a 0 or 1 for each of the five) and, for each of `kinds`, an array
    [rows, width]. A feature that the sample lacks has no rows.
    """

    def __init__(
        self, data_dir: str | Path = "data", split: str = "train", kinds: Sequence[str] = ("images", "articles")
    ) -> None:
        if split not in SPLITS:
            raise JoganicError(f"There is no split {split!r}. {suggest(split, SPLITS)}")
        self._features = {kind: open_features(kind, data_dir) for kind in kinds}
        rows = SAMPLES.values(current_output(DataDir.at(data_dir)).folder, "split", "sample_id", "caption", *COMPONENTS)
        self._rows = [
            (sample_id, caption, components)
            for row_split, sample_id, caption, *components in rows
            if row_split == split and caption
        ]
        self.widths = {kind: _width(features) for kind, features in self._features.items()}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample_id, caption, components = self._rows[index]
        item = {"sample_id": sample_id, "caption": caption, "components": np.array(components, np.float32)}
        for kind, features in self._features.items():
            item[kind] = features[sample_id] if sample_id in features else np.zeros((0, self.widths[kind]), np.float32)
        return item


def collate(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return a batch. Each kind is padded to [B, rows, width], and `KIND_mask` [B, rows] is true at its real rows."""
    without_features = [{key: value for key, value in item.items() if key not in KINDS} for item in items]
    batch = torch.utils.data.default_collate(without_features)
    for kind in KINDS.keys() & items[0].keys():
        batch[kind], batch[f"{kind}_mask"] = padded([item[kind] for item in items])
    return batch
