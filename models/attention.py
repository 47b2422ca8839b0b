"""Multi-head attention from a caption to cached features. Shapes are as in `context.py`; H is heads."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.context import State


class CrossAttention(nn.Module):
    """Equal to `nn.MultiheadAttention`, with `add_bias_kv` and `add_zero_attn` if `spare_slots`.

    A caption has far fewer tokens than an article. So rather than project every article token to keys and values,
    this folds the key projection into the queries and projects values after their weighted sum. That is exact,
    costs less, and needs no key/value cache. It projects only when many captions share one article.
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
        """x [N, T, D]; source [B, S, source width]; mask [B, S]; bias [B, H, S], added to the scores."""
        queries = state.by_photo(self.q_proj(x)).unflatten(-1, (self.heads, -1))  # [B, Q, H, d]
        queries = queries * queries.shape[-1] ** -0.5
        folded = state.slots <= 2

        scores = self._folded_scores(queries, source) if folded else self._projected_scores(queries, source, state)
        scores = scores.float()  # [B, H, Q, S]
        if bias is not None:
            scores = scores + bias[:, :, None]
        scores = scores.masked_fill(~mask[:, None, None], -torch.inf)
        if self.spare is not None:
            learned = torch.einsum("bqhd,hd->bhq", queries, self._by_head(self.spare[0])).float()[..., None]
            scores = torch.cat([scores, learned, torch.zeros_like(learned)], -1)
        weights = F.dropout(scores.softmax(-1), self.dropout, self.training)

        on_source = weights[..., : source.shape[1]]
        mixed = self._folded_values(on_source, source) if folded else on_source @ state.shared[self][1]
        if self.spare is not None:
            mixed = mixed + weights[..., -2:-1] * self._by_head(self.spare[1])[:, None]
        return self.out_proj(state.by_caption(mixed.transpose(1, 2).flatten(2)))

    def _by_head(self, parameter: Tensor) -> Tensor:
        return parameter.unflatten(0, (self.heads, -1))

    def _folded_scores(self, queries: Tensor, source: Tensor) -> Tensor:
        folded = torch.einsum("bqhd,hdc->bhqc", queries, self._by_head(self.k_proj.weight))
        scores = (folded.flatten(1, 2) @ source.mT).unflatten(1, (self.heads, -1))
        return scores + torch.einsum("bqhd,hd->bhq", queries, self._by_head(self.k_proj.bias))[..., None]

    def _folded_values(self, weights: Tensor, source: Tensor) -> Tensor:
        summed = (weights.flatten(1, 2) @ source).unflatten(1, (self.heads, -1))  # [B, H, Q, source width]
        values = torch.einsum("bhqc,hdc->bhqd", summed, self._by_head(self.v_proj.weight))
        return values + weights.sum(-1, keepdim=True) * self._by_head(self.v_proj.bias)[:, None]

    def _projected_scores(self, queries: Tensor, source: Tensor, state: State) -> Tensor:
        if self not in state.shared:
            state.shared[self] = tuple(
                projection(source).unflatten(-1, (self.heads, -1)).transpose(1, 2).contiguous()
                for projection in (self.k_proj, self.v_proj)
            )
        return queries.transpose(1, 2) @ state.shared[self][0].mT
