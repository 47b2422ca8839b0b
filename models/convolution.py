"""Dynamic convolution (Wu et al., 2019), which the paper's decoder uses instead of self-attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.context import State


class DynamicConvolution(nn.Module):
    """Each position predicts, for each head, a softmax over itself and the `kernel` - 1 positions before it."""

    def __init__(self, width: int, kernel: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.kernel, self.heads, self.dropout = kernel, heads, dropout
        self.taps = nn.Linear(width, heads * kernel, bias=False)
        nn.init.xavier_uniform_(self.taps.weight)

    def forward(self, x: Tensor, state: State) -> Tensor:
        """x [n, D]."""
        taps = self.taps(x).unflatten(-1, (self.heads, self.kernel)).float().softmax(-1)
        taps = F.dropout(taps, self.dropout, self.training)
        x, taps = state.unpack(x), state.unpack(taps).transpose(1, 2)  # [N, H, T, kernel]; last tap: this token
        seen = torch.cat([state.past[self], x], 1) if self in state.past else x
        state.past[self] = seen[:, max(0, seen.shape[1] - self.kernel + 1) :]

        # Lay the taps out as a band matrix. Taps before the first token would multiply zeros, so they are left out.
        positions = torch.arange(seen.shape[1], device=x.device)
        tap = positions - positions[-x.shape[1] :, None] + self.kernel - 1  # [T, seen]
        inside = (tap >= 0) & (tap < self.kernel)
        band = taps.gather(-1, tap.clamp(0, self.kernel - 1).expand(*taps.shape[:2], -1, -1)) * inside
        mixed = band.to(x.dtype) @ seen.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        return state.pack(mixed.transpose(1, 2).flatten(2))
