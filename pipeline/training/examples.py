"""Training examples, and the order in which they come."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.context import PAD
from pipeline.features.tokenizer import TextTokenizer
from pipeline.settings.training import DecoderSettings
from pipeline.writers.batches import MAX_CAPTION_TOKENS, StoredContext, make_context, padded
from pipeline.writers.cache import FeatureCache, SampleKeys
from pipeline.writers.kinds import has_leading_space
from pipeline.writers.photo_position import Focus
from warehouse.items.labels import Template

SHUFFLE_WINDOW = 8_192  # This many examples are mixed at a time.
_BLOCK_EXAMPLES = 512


class Example(NamedTuple):
    sample_id: str
    keys: SampleKeys
    caption: str
    template: Template
    length: int  # The decoder reads about this many of the article's tokens.
    focus: Focus | None = None  # It is on the first person whom the caption names.

    def unplaced(self) -> "Example":
        return self._replace(keys=self.keys.unplaced())


class Pick(NamedTuple):
    """One example of a batch."""

    row: int
    is_unplaced: bool = False  # Whether the photo's position is hidden.


class Batch(NamedTuple):
    context: StoredContext
    captions: Tensor  # [B, T]
    templates: Tensor  # [B, 5]


@dataclass(frozen=True)
class Examples(torch.utils.data.Dataset[Batch]):
    """A dataset that turns a list of picks into a batch. It holds no open file, so it can go to a loader process."""

    rows: Sequence[Example]
    cache: FeatureCache
    tokens: TextTokenizer
    settings: DecoderSettings
    widths: dict[str, int]  # The width of each feature that the decoder reads.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, picks: Sequence[Pick]) -> Batch:
        rows = [self.rows[pick.row].unplaced() if pick.is_unplaced else self.rows[pick.row] for pick in picks]
        space = has_leading_space(self.settings)
        captions = [np.array(self.tokens.caption(row.caption, MAX_CAPTION_TOKENS, leading_space=space)) for row in rows]
        features = [self.cache[row.keys]._replace(focus=row.focus) for row in rows]
        return Batch(
            make_context(features, self.settings, self.widths),
            padded(captions, PAD)[0],
            torch.tensor([row.template for row in rows], dtype=torch.float32),
        )


def blocks_of(rows: Sequence[Example]) -> np.ndarray:
    """Number the examples in blocks of neighbouring article keys. A set that fits one window is a single block.

    Articles are stored in the order of their keys, so a window of a few blocks reads only a few shards. The blocks
    depend on the examples alone, and not on how the shards fell.
    """
    if len(rows) <= SHUFFLE_WINDOW:
        return np.zeros(len(rows), int)
    order = np.argsort([row.keys.article_key for row in rows], kind="stable")
    ranks = np.argsort(order)
    return ranks // _BLOCK_EXAMPLES


def epoch_batches(lengths: np.ndarray, blocks: np.ndarray, size: int, random: np.random.Generator) -> list[list[int]]:
    """Return an epoch's batches of rows. Blocks come in random order, and a window's rows are batched by length."""
    order = random.permutation(len(lengths))
    block_turns = random.permutation(blocks.max() + 1)
    order = order[np.argsort(block_turns[blocks[order]], kind="stable")]
    window_size = max(size, SHUFFLE_WINDOW // size * size)  # A window holds whole batches.
    batches = []
    for start in range(0, len(order), window_size):
        window = order[start : start + window_size]
        # The noise keeps one article's photos from always sharing a batch.
        window = window[np.argsort(lengths[window] * random.uniform(0.8, 1.2, len(window)))]
        batches += [window[first : first + size].tolist() for first in random.permutation(range(0, len(window), size))]
    return batches


def schedule(
    rows: Sequence[Example], size: int, seed: int, first_step: int, steps: int, unplaced_share: float = 0
) -> Iterator[list[Pick]]:
    """Yield the batches from `first_step` on. They depend on the seed and step alone, which makes resuming exact."""
    lengths, blocks = np.array([row.length for row in rows]), blocks_of(rows)
    per_epoch = math.ceil(len(rows) / size)
    for epoch in range(first_step // per_epoch, math.ceil(steps / per_epoch)):
        random = np.random.default_rng([seed, epoch])
        batches = epoch_batches(lengths, blocks, size, random)
        picks = [[Pick(row, random.random() < unplaced_share) for row in batch] for batch in batches]
        steps_before = epoch * per_epoch
        yield from picks[max(0, first_step - steps_before) : steps - steps_before]
