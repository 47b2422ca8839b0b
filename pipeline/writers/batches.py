"""Stacks cached features into a decoder's batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.context import PAD, Context, FeatureBatch
from pipeline.features.registry import FEATURES
from pipeline.settings.training import DecoderSettings
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.photo_position import MARKS_PER_TOKEN, reading_window
from warehouse.items.features import LEVELS, Quantised

# Raise it with any change to what a decoder is given, such as a mark's id, the reading window or a photo's crop.
# Each run records its own, and is refused under any other until the code learns to give it the inputs of that one.
INPUT_VERSION = 1
MAX_CAPTION_TOKENS = 200


def padded(arrays: Sequence[np.ndarray], value: int = 0) -> tuple[Tensor, Tensor]:
    """Stack arrays that differ in length, to a length of at least 1. Also return a mask of what is real."""
    lengths = torch.tensor([len(array) for array in arrays])
    longest = max(1, int(lengths.max()))
    stacked = np.full((len(arrays), longest, *arrays[0].shape[1:]), value, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(stacked), torch.arange(longest) < lengths[:, None]


class StoredContext(NamedTuple):
    """A batch that is still at one byte a number, as it travels from a loader process and on to a GPU."""

    sources: dict[str, FeatureBatch]
    bounds: dict[str, Tensor]  # [B, 2, width] for each source that is quantised
    tokens: Tensor
    marks: Tensor

    def to(self, device: torch.device, dtype: torch.dtype) -> Context:
        """Move the batch to a device, and there turn its quantised codes back into vectors."""
        context = Context(self.sources, self.tokens, self.marks)
        context = context.map(lambda tensor: tensor.to(device, non_blocking=True))
        for name, (vectors, mask) in context.sources.items():
            if name in self.bounds:
                low, high = self.bounds[name].to(device, non_blocking=True).float().split(1, dim=1)
                vectors = vectors.float().mul_((high - low) / LEVELS).add_(low)
            context.sources[name] = FeatureBatch(vectors.to(dtype), mask)
        return context


class _Reading(NamedTuple):
    """What the decoder reads of one article."""

    rows: slice | np.ndarray  # which of the cached tokens are read
    ids: np.ndarray
    marks: np.ndarray


def _reading(sample: SampleFeatures, settings: DecoderSettings) -> _Reading:
    text = sample.items.get("text")
    ids = np.zeros(0, np.int64) if text is None else text.tokens.astype(np.int64)
    if text is None or not settings.use_position:
        return _Reading(slice(None), ids, np.zeros((len(ids), MARKS_PER_TOKEN), np.int64))
    kept, marks = reading_window(text, sample.labels, sample.position, settings.window, sample.focus)
    return _Reading(kept, ids[kept], marks)


def make_context(batch: Sequence[SampleFeatures], settings: DecoderSettings, widths: dict[str, int]) -> StoredContext:
    """Stack the features that `widths` names."""
    readings = [_reading(sample, settings) for sample in batch]
    sources, bounds = {}, {}
    for name, width in widths.items():
        absent = Quantised(np.zeros((0, width), np.uint8), np.zeros((2, width), np.float16))
        items = [sample.items.get(name, absent) for sample in batch]
        if FEATURES[name].quantised:
            rows = [item.codes for item in items]
            bounds[name] = torch.from_numpy(np.stack([item.bounds for item in items]))
        else:
            rows = [item.vectors for item in items]
        if name == "text":
            rows = [of_article[reading.rows] for of_article, reading in zip(rows, readings, strict=True)]
        sources[name] = FeatureBatch(*padded(rows))
    ids, _ = padded([reading.ids for reading in readings], PAD)
    marks, _ = padded([reading.marks for reading in readings])
    return StoredContext(sources, bounds, ids, marks)
