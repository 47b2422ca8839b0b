"""The inputs of a decoder, and what it remembers while it writes.

Shapes: B photos, S article tokens, N captions being decoded, T caption tokens, D width, L tokens on a shortlist.
Layers work on "packed" tensors, which hold only the n of the N x T tokens that are not padding, caption after caption.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

BOS, PAD, EOS = 0, 1, 2  # The ids of `<s>`, `<pad>` and `</s>` in RoBERTa and BART.
COMPONENT_COUNT = 5


class FeatureBatch(NamedTuple):
    """One feature of a batch. Its rows are a photo's cells, an article's tokens or an article's entities."""

    vectors: Tensor  # [B, rows, width]
    mask: Tensor  # [B, rows], false at the padding


@dataclass(frozen=True)
class Context:
    """The cached features of a batch of photos and their articles."""

    sources: dict[str, FeatureBatch]
    tokens: Tensor  # [B, S], the ids of the article's tokens, which the pointer copies
    marks: Tensor  # [B, S, marks for a token], ids that say where each token stands in relation to the photo

    @property
    def text(self) -> Tensor:
        return self.sources["text"].vectors

    def map(self, change: Callable[[Tensor], Tensor]) -> "Context":
        """Return a copy with `change` applied to every tensor."""
        sources = {name: FeatureBatch(change(vectors), change(mask)) for name, (vectors, mask) in self.sources.items()}
        return Context(sources, change(self.tokens), change(self.marks))

    def zeroed(self, names: Collection[str]) -> "Context":
        """Return a copy with these features set to zero (the paper's section 5.1). Zeroed text cannot be copied."""
        sources = dict(self.sources)
        for name in sources.keys() & set(names):
            sources[name] = sources[name]._replace(vectors=torch.zeros_like(sources[name].vectors))
        if "text" in names:
            return Context(sources, torch.full_like(self.tokens, PAD), torch.zeros_like(self.marks))
        return Context(sources, self.tokens, self.marks)


@dataclass
class State:
    """N captions of a batch of photos, part of the way through decoding.

    Each photo has `slots` slots for captions, which share its features. Slots are numbered from 0 to B * slots, and
    `rows` gives the slot of each caption that is still being written.
    """

    context: Context
    alpha: Tensor  # [B, 5], the weight of each component
    slots: int = 1
    rows: Tensor | None = None  # [N], or None while every slot is in use
    openings: Tensor | None = None  # [B, tokens], the padded tokens that each photo's captions must start with
    shortlist: Tensor | None = None  # [L], sorted ids from 0; if given, a step gives probabilities of these alone
    barred: Tensor | None = None  # [B, L], true for the shortlist's tokens that a photo may not use
    position: int = 0  # The number of tokens read so far.
    # Caches, keyed by module. `past` has a row for each caption, and `shared` is computed once from the context.
    past: dict[object, Tensor] = field(default_factory=dict)
    shared: dict[object, tuple[Tensor, ...]] = field(default_factory=dict)

    def columns(self, tokens: Tensor) -> Tensor:
        """Return the columns that these tokens have in a step's probabilities."""
        return tokens if self.shortlist is None else torch.searchsorted(self.shortlist, tokens.contiguous())

    @cached_property
    def article_columns(self) -> Tensor:
        return self.columns(self.context.tokens)

    def set_padding(self, tokens: Tensor, is_real: Tensor | None = None) -> None:
        """Prepare to pack the next [N, T] `tokens`. Leaving `is_real` out means no padding, and spares a GPU a wait."""
        self._shape = tokens.shape[:2]
        self._real_indices = None if is_real is None else is_real.flatten().nonzero()[:, 0]
        photo_of_caption = self.per_caption(torch.arange(len(self.alpha), device=tokens.device))
        self._photo_of_token = self.pack(photo_of_caption[:, None].expand(self._shape))
        self.__dict__.pop("tokens_by_photo", None)  # This clears the cached property.

    @cached_property
    def tokens_by_photo(self) -> tuple[list[int], list[int]]:
        """Return the photos that the n tokens belong to, in order, and the number of tokens that each has."""
        photos, counts = self._photo_of_token.unique_consecutive(return_counts=True)
        return photos.tolist(), counts.tolist()

    def pack(self, x: Tensor) -> Tensor:
        """Turn [N, T, ...] into [n, ...] by dropping the padding."""
        x = x.flatten(0, 1)
        return x if self._real_indices is None else x.index_select(0, self._real_indices)

    def unpack(self, x: Tensor) -> Tensor:
        """Turn [n, ...] into [N, T, ...], with zeros for the padding."""
        if self._real_indices is not None:
            x = x.new_zeros(self._shape.numel(), *x.shape[1:]).index_copy_(0, self._real_indices, x)
        return x.unflatten(0, self._shape)

    def per_token(self, x: Tensor) -> Tensor:
        """Turn [B, ...] into [n, ...] by giving each token the row of its photo."""
        return x.index_select(0, self._photo_of_token)

    def per_caption(self, x: Tensor) -> Tensor:
        """Turn [B, ...] into [N, ...] by giving each caption the row of its photo."""
        if self.rows is not None:
            return x[self.rows // self.slots]
        return x if self.slots == 1 else x.repeat_interleave(self.slots, 0)

    def by_photo(self, x: Tensor) -> Tensor:
        """Turn [N, T, D] into [B, slots * T, D], with zeros in the slots of finished captions."""
        photos = len(self.alpha)
        if self.rows is not None:
            x = x.new_zeros(photos * self.slots, *x.shape[1:]).index_copy_(0, self.rows, x)
        return x.reshape(photos, -1, x.shape[-1])

    def by_caption(self, x: Tensor) -> Tensor:
        """Turn [B, slots * T, D] back into [N, T, D]."""
        x = x.reshape(len(self.alpha) * self.slots, -1, x.shape[-1])
        return x if self.rows is None else x[self.rows]

    def keep(self, captions: Tensor, rows: Tensor) -> None:
        """Go on with only these `captions`, which are indices below N and may repeat, in the slots `rows`."""
        self.past = {module: cached[captions] for module, cached in self.past.items()}
        self.rows = rows
