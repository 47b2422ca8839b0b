"""What a decoder conditions on.

Shapes: B photos, S article tokens, N captions being decoded, T caption tokens, D width.
Layers work on the n of those N x T tokens that are not padding, one caption after another.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

BOS, PAD, EOS = 0, 1, 2  # as in RoBERTa and BART
COMPONENT_COUNT = 5


class FeatureBatch(NamedTuple):
    """One feature of a batch."""

    vectors: Tensor  # [B, rows, width]; the rows are a photo's cells, an article's tokens or its entities
    mask: Tensor  # [B, rows]: true where there is something to attend to


@dataclass(frozen=True)
class Context:
    """A batch of cached features."""

    sources: dict[str, FeatureBatch]
    tokens: Tensor  # [B, S], for the copy pointer
    marks: Tensor  # [B, S, marks a token]: where each token is in relation to the photo

    @property
    def text(self) -> Tensor:
        return self.sources["text"].vectors

    def map(self, change: Callable[[Tensor], Tensor]) -> "Context":
        sources = {name: FeatureBatch(*map(change, source)) for name, source in self.sources.items()}
        return Context(sources, change(self.tokens), change(self.marks))

    def zeroed(self, names: Collection[str]) -> "Context":
        """The paper's zero-out test (section 5.1). Zeroing the text also leaves nothing to copy."""
        sources = {
            n: FeatureBatch(torch.zeros_like(x) if n in names else x, mask) for n, (x, mask) in self.sources.items()
        }
        if "text" in names:
            return Context(sources, torch.full_like(self.tokens, PAD), torch.zeros_like(self.marks))
        return Context(sources, self.tokens, self.marks)


@dataclass
class State:
    """N captions of a batch of photos, part-way through decoding.

    Each photo has `slots` slots for captions, which share its features. `rows` says which slot each caption has.
    """

    context: Context
    alpha: Tensor  # [B, 5]
    slots: int = 1
    rows: Tensor | None = None  # [N], from 0 to B * slots; None while every slot is in use
    openings: Tensor | None = None  # [B, tokens], padded: what each photo's captions must start with
    shortlist: Tensor | None = None  # [L], sorted from 0: if given, a step's probabilities are of these tokens alone
    barred: Tensor | None = None  # [B, L]: those that are on it only for another photo's sake
    position: int = 0
    past: dict[object, Tensor] = field(default_factory=dict)  # by module: what it keeps of each caption, [N, ...]
    shared: dict[object, tuple[Tensor, ...]] = field(default_factory=dict)  # by module: what it keeps of each photo

    def columns(self, tokens: Tensor) -> Tensor:
        """Where these tokens are among a step's probabilities."""
        return tokens if self.shortlist is None else torch.searchsorted(self.shortlist, tokens.contiguous())

    @cached_property
    def article_columns(self) -> Tensor:
        return self.columns(self.context.tokens)

    def expect(self, real: Tensor, *, padded: bool = True) -> None:
        """Say which of the next [N, T] tokens are not padding. If none is, a GPU need not be asked."""
        self._shape, self._real = real.shape, real.flatten().nonzero()[:, 0] if padded else None
        photos = self.per_caption(torch.arange(len(self.alpha), device=real.device))
        self._photos = self.pack(photos[:, None].expand_as(real))
        self.__dict__.pop("tokens_by_photo", None)

    @cached_property
    def tokens_by_photo(self) -> tuple[list[int], list[int]]:
        """The photos that the n tokens belong to, in order, and how many each has."""
        photos, counts = self._photos.unique_consecutive(return_counts=True)
        return photos.tolist(), counts.tolist()

    def pack(self, x: Tensor) -> Tensor:
        """[N, T, ...] to [n, ...]."""
        return x.flatten(0, 1) if self._real is None else x.flatten(0, 1).index_select(0, self._real)

    def unpack(self, x: Tensor) -> Tensor:
        """The inverse of `pack`, with zeros for padding."""
        if self._real is not None:
            x = x.new_zeros(self._shape.numel(), *x.shape[1:]).index_copy_(0, self._real, x)
        return x.unflatten(0, self._shape)

    def per_token(self, x: Tensor) -> Tensor:
        """[B, ...] to [n, ...]."""
        return x.index_select(0, self._photos)

    def per_caption(self, x: Tensor) -> Tensor:
        """[B, ...] to [N, ...]."""
        if self.rows is not None:
            return x[self.rows // self.slots]
        return x if self.slots == 1 else x.repeat_interleave(self.slots, 0)

    def by_photo(self, x: Tensor) -> Tensor:
        """[N, T, D] to [B, slots * T, D], with zeros in the slots of finished captions."""
        photos = len(self.alpha)
        if self.rows is not None:
            x = x.new_zeros(photos * self.slots, *x.shape[1:]).index_copy_(0, self.rows, x)
        return x.reshape(photos, -1, x.shape[-1])

    def by_caption(self, x: Tensor) -> Tensor:
        """The inverse of `by_photo`."""
        x = x.reshape(len(self.alpha) * self.slots, -1, x.shape[-1])
        return x if self.rows is None else x[self.rows]

    def keep(self, captions: Tensor, rows: Tensor) -> None:
        """Go on with copies of these `captions` (indices below N), in these `rows`."""
        self.past = {module: kept[captions] for module, kept in self.past.items()}
        self.rows = rows
