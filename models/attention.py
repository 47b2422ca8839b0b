"""Multi-head attention from a caption to cached features. Shapes are as in `context.py`; H is heads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.context import State

_MIN_SIZE_TO_FOLD = 2**15  # source positions x width; below it, Python's overhead outweighs the padding saved
_USUAL_CAPTION = 25  # tokens
_FEW_ROWS = 16  # with this few query rows, MKL is quicker if they are the right-hand matrix


class CrossAttention(nn.Module):
    """Equal to `nn.MultiheadAttention`, with `add_bias_kv` and `add_zero_attn` if `spare_slots`.

    A caption has far fewer tokens than an article. So on a CPU, rather than project every article token to keys and
    values, this folds the key projection into the queries and projects values after their weighted sum. That is
    exact, and is done photo by photo without padding. A GPU, a short source, or many captions for one photo get
    projected keys and values and torch's fused attention.
    """

    def __init__(
        self, width: int, source_width: int, heads: int, dropout: float, *, spare_slots: bool, inner: int = 0
    ) -> None:
        super().__init__()
        inner = inner or width
        self.heads, self.dropout = heads, dropout
        self.q_proj = nn.Linear(width, inner)
        self.k_proj = nn.Linear(source_width, inner)
        self.v_proj = nn.Linear(source_width, inner)
        self.out_proj = nn.Linear(inner, width)
        for projection in (self.q_proj, self.k_proj, self.v_proj, self.out_proj):
            nn.init.xavier_uniform_(projection.weight)
            nn.init.zeros_(projection.bias)
        # A learned key and value, and a zero pair, give an empty source something to attend to.
        self.spare = nn.Parameter(torch.randn(2, inner) * inner**-0.5) if spare_slots else None

    def forward(self, x: Tensor, source: Tensor, mask: Tensor, state: State, bias: Tensor | None = None) -> Tensor:
        """x [n, D]; source [B, S, source width]; mask [B, S], true then false; bias [B, H, S], added to the scores."""
        return self.together([self], [x], source, mask, state, bias)[0]

    @staticmethod
    def together(
        layers: Sequence["CrossAttention"],
        inputs: Sequence[Tensor],
        source: Tensor,
        mask: Tensor,
        state: State,
        bias: Tensor | None,
    ) -> list[Tensor]:
        """The output of each of several layers of one size. If folded, they share one pass over the source."""
        first, pairs = layers[0], list(zip(layers, inputs, strict=True))
        if not first.folds(source, state):
            return [layer._projected(x, source, mask, state, bias) for layer, x in pairs]
        queries, spare = (torch.cat(parts, 1) for parts in zip(*(layer._fold(x) for layer, x in pairs), strict=True))
        bias = None if bias is None else bias.repeat(1, len(layers), 1)
        sums, shares = (each.split(first.heads, 1) for each in first._sums(queries, spare, source, mask, state, bias))
        return [layer._unfold(*parts) for layer, *parts in zip(layers, sums, shares, strict=True)]

    def folds(self, source: Tensor, state: State) -> bool:
        """Whether folding needs fewer multiplications for a query."""
        (_, positions, width), inner = source.shape, self.k_proj.out_features
        folded = width * inner + self.heads * width * positions
        projected = positions * width * inner / (_USUAL_CAPTION * state.slots) + inner * positions
        return source.device.type == "cpu" and positions * inner >= _MIN_SIZE_TO_FOLD and 1.2 * folded < projected

    def _by_head(self, tensor: Tensor, dimension: int = 0) -> Tensor:
        return tensor.unflatten(dimension, (self.heads, -1))

    def _fold(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Queries [n, H, source width] that apply to the source as it is, and the spare slots' scores."""
        queries = self._by_head(self.q_proj(x), 1)
        queries = queries * queries.shape[-1] ** -0.5  # [n, H, d]
        folded = (queries.transpose(0, 1) @ self._by_head(self.k_proj.weight)).transpose(0, 1)
        if self.spare is None:
            return folded, queries[..., :0]
        # The key bias adds the same to every source score. Subtracting it from the spare slots' scores is equivalent.
        keys = torch.stack([self.spare[0] - self.k_proj.bias, -self.k_proj.bias], -1)
        return folded, torch.einsum("nhd,hdk->nhk", queries, self._by_head(keys))

    def _sums(
        self, queries: Tensor, spare: Tensor, source: Tensor, mask: Tensor, state: State, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Weighted sums of the source, and the weight [n, H, 1 or 3] that went to it and to each spare slot."""
        if self not in state.shared:
            lengths = mask.sum(1).tolist()
            state.shared[self] = tuple(each[:length] for each, length in zip(source.unbind(), lengths, strict=True))
        (photos, counts), biases = state.tokens_by_photo, None if bias is None else bias.unbind()
        sums, shares = [], []
        for photo, photo_queries, photo_spare in zip(photos, queries.split(counts), spare.split(counts), strict=True):
            tokens = state.shared[self][photo]  # [length, source width]
            rows = photo_queries.flatten(0, 1)  # [caption tokens x H, source width]
            scores = (tokens @ rows.T).T if len(rows) <= _FEW_ROWS else rows @ tokens.T
            scores = scores.unflatten(0, photo_queries.shape[:2]).float()
            if biases is not None:
                scores = scores + biases[photo][:, : len(tokens)]
            scores = scores if self.spare is None else torch.cat([scores, photo_spare.float()], -1)
            weights = F.dropout(scores.softmax(-1), self.dropout, self.training)
            on_source, on_spare = weights.split([len(tokens), spare.shape[-1]], -1)
            sums.append((on_source.flatten(0, 1) @ tokens).unflatten(0, photo_queries.shape[:2]))
            shares.append(torch.cat([on_source.sum(-1, keepdim=True), on_spare], -1))
        return torch.cat(sums), torch.cat(shares)

    def _unfold(self, sums: Tensor, shares: Tensor) -> Tensor:
        mixed = (sums.transpose(0, 1) @ self._by_head(self.v_proj.weight).mT).transpose(0, 1)
        mixed = mixed + shares[..., :1] * self._by_head(self.v_proj.bias)
        if self.spare is not None:
            mixed = mixed + shares[..., 1:2] * self._by_head(self.spare[1])
        return self.out_proj(mixed.flatten(1))

    def _projected(self, x: Tensor, source: Tensor, mask: Tensor, state: State, bias: Tensor | None) -> Tensor:
        if self not in state.shared:
            state.shared[self] = self._keys_values_and_bias(source, mask, bias)
        keys, values, added = state.shared[self]
        queries = self._by_head(state.by_photo(state.unpack(self.q_proj(x))), 2).transpose(1, 2)  # [B, H, Q, d]
        dropout = self.dropout if self.training else 0.0
        if x.device.type == "cpu" and len(photos := state.tokens_by_photo[0]) < len(queries):
            mixed = torch.zeros_like(queries)  # reading the keys is most of a step, so finished photos are skipped
            for one in (slice(photo, photo + 1) for photo in photos):
                mixed[one] = F.scaled_dot_product_attention(queries[one], keys[one], values[one], added[one], dropout)
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, added, dropout)
        return self.out_proj(state.pack(state.by_caption(mixed.transpose(1, 2).flatten(2))))

    def _keys_values_and_bias(self, source: Tensor, mask: Tensor, bias: Tensor | None) -> tuple[Tensor, ...]:
        pair = [self.k_proj(source), self.v_proj(source)]
        added = torch.where(mask[:, None], 0.0 if bias is None else bias, -torch.inf).contiguous()
        if self.spare is not None:
            slots = F.pad(self.spare[:, None], (0, 0, 0, 1)).to(pair[0].dtype)  # [key or value, 2, inner]
            pair = [torch.cat([x, slot.expand(len(x), -1, -1)], 1) for x, slot in zip(pair, slots, strict=True)]
            added = F.pad(added, (0, 2))
        return *(self._by_head(x, 2).transpose(1, 2).contiguous() for x in pair), added[:, :, None].to(pair[0].dtype)
