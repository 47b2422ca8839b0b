"""Multi-head attention from a caption to cached features.

Shapes are as in `context.py`, with H heads of width d and a source of S rows of width W.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.context import FeatureBatch, State

_MIN_SIZE_TO_FOLD = 2**15  # Below this many rows x inner width, Python's overhead outweighs what folding saves.
_FOLDING_MARGIN = 1.2  # Folding is chosen only if projecting needs over this many times its multiplications.
_USUAL_CAPTION_TOKENS = 25
_FEW_ROWS = 16  # With this few query rows, MKL is quicker if they are the right-hand matrix.


def split_heads(x: Tensor, heads: int) -> Tensor:
    """Turn [batch, length, H * d] into [batch, H, length, d]."""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    """Turn [batch, H, length, d] into [batch, length, H * d]."""
    return x.transpose(1, 2).flatten(2)


class _FoldedQueries(NamedTuple):
    queries: Tensor  # [n, H, W], which apply to the source as it is
    spare_scores: Tensor  # [n, H, 2 or 0]


class CrossAttention(nn.Module):
    """Computes what `nn.MultiheadAttention` does, with its `add_bias_kv` and `add_zero_attn` if `spare_slots`.

    The usual way projects every row s of the source to a key K s and a value V s. A caption has far fewer tokens than
    an article, so a CPU does less work by "folding": q . (K s) equals (K^T q) . s, and a weighted sum of the V s equals
    V times the weighted sum of the s. Both ways give the same result, and `folds` chooses between them.
    """

    def __init__(
        self, width: int, source_width: int, heads: int, dropout: float, *, spare_slots: bool, inner: int = 0
    ) -> None:
        super().__init__()
        inner = inner or width  # This is H * d.
        self.heads = heads
        self.dropout = dropout
        self.q_proj = nn.Linear(width, inner)
        self.k_proj = nn.Linear(source_width, inner)
        self.v_proj = nn.Linear(source_width, inner)
        self.out_proj = nn.Linear(inner, width)
        for projection in (self.q_proj, self.k_proj, self.v_proj, self.out_proj):
            nn.init.xavier_uniform_(projection.weight)
            nn.init.zeros_(projection.bias)
        # Two spare slots give an empty source something to attend to. One has this key and value, and one has zeros.
        self.spare = nn.Parameter(torch.randn(2, inner) * inner**-0.5) if spare_slots else None

    def forward(self, x: Tensor, source: FeatureBatch, state: State, bias: Tensor | None = None) -> Tensor:
        """Return [n, D] for the tokens x [n, D]. A `bias` [B, H, S] is added to the scores."""
        return self.together([self], [x], source, state, bias)[0]

    @staticmethod
    def together(
        layers: Sequence["CrossAttention"], xs: list[Tensor], source: FeatureBatch, state: State, bias: Tensor | None
    ) -> list[Tensor]:
        """Return the output of each of several layers of one size, each for its own x."""
        first = layers[0]
        if not first.folds(source.vectors, state):
            return [layer._attend_projected(x, source, state, bias) for layer, x in zip(layers, xs, strict=True)]
        # The layers are treated as one layer with all their heads, so that the source is read only once.
        folded = [layer._fold(x) for layer, x in zip(layers, xs, strict=True)]
        queries = torch.cat([part.queries for part in folded], 1)
        spare_scores = torch.cat([part.spare_scores for part in folded], 1)
        if bias is not None:
            bias = bias.repeat(1, len(layers), 1)
        sums, shares = first._weighted_sums(_FoldedQueries(queries, spare_scores), source, state, bias)
        by_layer = zip(layers, sums.split(first.heads, 1), shares.split(first.heads, 1), strict=True)
        return [layer._unfold(layer_sums, layer_shares) for layer, layer_sums, layer_shares in by_layer]

    def folds(self, source: Tensor, state: State) -> bool:
        """Say whether folding is quicker, by the multiplications that each way needs for one query."""
        _, rows, width = source.shape
        inner = self.k_proj.out_features
        folded = width * inner + self.heads * width * rows
        projected = rows * width * inner / (_USUAL_CAPTION_TOKENS * state.slots) + inner * rows
        is_worth_it = rows * inner >= _MIN_SIZE_TO_FOLD and _FOLDING_MARGIN * folded < projected
        return source.device.type == "cpu" and is_worth_it

    def _attend_projected(self, x: Tensor, source: FeatureBatch, state: State, bias: Tensor | None) -> Tensor:
        if self not in state.shared:
            state.shared[self] = self._project_source(source, bias)
        keys, values, score_bias = state.shared[self]
        queries = split_heads(state.by_photo(state.unpack(self.q_proj(x))), self.heads)  # [B, H, slots * T, d]
        dropout = self.dropout if self.training else 0.0
        if x.device.type == "cpu" and len(state.tokens_by_photo[0]) < len(queries):
            # Reading the keys is most of a step's work, so the photos whose captions have all ended are skipped.
            mixed = torch.zeros_like(queries)
            for photo in state.tokens_by_photo[0]:
                at = slice(photo, photo + 1)
                mixed[at] = F.scaled_dot_product_attention(queries[at], keys[at], values[at], score_bias[at], dropout)
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, score_bias, dropout)
        return self.out_proj(state.pack(state.by_caption(merge_heads(mixed))))

    def _project_source(self, source: FeatureBatch, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return keys and values [B, H, S, d], and a bias [B, H or 1, 1, S] that is minus infinity at the padding."""
        keys = self.k_proj(source.vectors)
        values = self.v_proj(source.vectors)
        score_bias = torch.where(source.mask[:, None], 0.0 if bias is None else bias, -torch.inf).contiguous()
        if self.spare is not None:
            # A row of zeros is put after the learned key and after the learned value, so each is [2, H * d].
            spare_keys, spare_values = F.pad(self.spare[:, None], (0, 0, 0, 1)).to(keys.dtype)
            keys = torch.cat([keys, spare_keys.expand(len(keys), -1, -1)], 1)
            values = torch.cat([values, spare_values.expand(len(values), -1, -1)], 1)
            score_bias = F.pad(score_bias, (0, 2))
        keys = split_heads(keys, self.heads).contiguous()
        values = split_heads(values, self.heads).contiguous()
        return keys, values, score_bias[:, :, None].to(keys.dtype)

    def _by_head(self, parameter: Tensor) -> Tensor:
        """Turn [H * d, ...] into [H, d, ...]."""
        return parameter.unflatten(0, (self.heads, -1))

    def _fold(self, x: Tensor) -> _FoldedQueries:
        """Return K^T q for each token's query q, with its scores on the spare slots."""
        queries = self.q_proj(x).unflatten(1, (self.heads, -1))  # [n, H, d]
        queries = queries * queries.shape[-1] ** -0.5
        folded = (queries.transpose(0, 1) @ self._by_head(self.k_proj.weight)).transpose(0, 1)
        if self.spare is None:
            return _FoldedQueries(folded, queries[..., :0])
        # The key's bias adds the same to the score of every row. Taking it from the spare slots' keys is equivalent.
        spare_keys = torch.stack([self.spare[0] - self.k_proj.bias, -self.k_proj.bias], -1)
        return _FoldedQueries(folded, torch.einsum("nhd,hdk->nhk", queries, self._by_head(spare_keys)))

    def _weighted_sums(
        self, folded: _FoldedQueries, source: FeatureBatch, state: State, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return weighted sums of the source's rows [n, H, W], and shares of the weight [n, H, 3 or 1].

        The shares are those of the whole source and of each spare slot. Each photo is done alone, without padding.
        """
        if self not in state.shared:
            lengths = source.mask.sum(1).tolist()
            state.shared[self] = tuple(rows[:length] for rows, length in zip(source.vectors, lengths, strict=True))
        photos, counts = state.tokens_by_photo
        biases = None if bias is None else bias.unbind()
        sums, shares = [], []
        by_photo = zip(photos, folded.queries.split(counts), folded.spare_scores.split(counts), strict=True)
        for photo, queries, spare_scores in by_photo:
            rows = state.shared[self][photo]  # [S, W]
            flat_queries = queries.flatten(0, 1)
            scores = (rows @ flat_queries.T).T if len(flat_queries) <= _FEW_ROWS else flat_queries @ rows.T
            scores = scores.unflatten(0, queries.shape[:2]).float()  # [this photo's tokens, H, S]
            if biases is not None:
                scores = scores + biases[photo][:, : len(rows)]
            if self.spare is not None:
                scores = torch.cat([scores, spare_scores.float()], -1)
            weights = F.dropout(scores.softmax(-1), self.dropout, self.training)
            on_source, on_spare = weights.split([len(rows), spare_scores.shape[-1]], -1)
            sums.append((on_source.flatten(0, 1) @ rows).unflatten(0, queries.shape[:2]))
            shares.append(torch.cat([on_source.sum(-1, keepdim=True), on_spare], -1))
        return torch.cat(sums), torch.cat(shares)

    def _unfold(self, sums: Tensor, shares: Tensor) -> Tensor:
        """Apply the value projection to the weighted sums, and return the layer's output [n, D]."""
        mixed = (sums.transpose(0, 1) @ self._by_head(self.v_proj.weight).mT).transpose(0, 1)
        mixed = mixed + shares[..., :1] * self._by_head(self.v_proj.bias)
        if self.spare is not None:
            mixed = mixed + shares[..., 1:2] * self._by_head(self.spare[1])
        return self.out_proj(mixed.flatten(1))
