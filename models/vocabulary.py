"""Adaptive input embeddings and adaptive softmax, sharing their token matrices (Baevski and Auli, 2019)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.kernels import TiedOutput

CUTOFFS = (5_000, 20_000)


def _projection(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias=False)
    nn.init.xavier_uniform_(linear.weight)
    return linear


class AdaptiveVocabulary(nn.Module):
    """Ids fall into bands, commonest first. The head softmax covers the first band and one entry per later band."""

    def __init__(self, size: int, width: int, cutoffs: tuple[int, ...] = CUTOFFS) -> None:
        super().__init__()
        if size <= cutoffs[-1]:  # a small vocabulary still gets three bands
            cutoffs = (size // 3, 2 * size // 3)
        self.bands = list(pairwise((0, *cutoffs, size)))
        self.width = width
        self.tokens = nn.ParameterList(torch.randn(end - start, width) * width**-0.5 for start, end in self.bands)
        self.inputs = nn.ModuleList(_projection(width, width) for _ in self.bands)
        self.outputs = nn.ModuleList(TiedOutput() for _ in self.bands)
        self.clusters = _projection(width, len(cutoffs))
        self.tails = nn.ModuleList(_projection(width, width) for _ in cutoffs)

    def embed(self, tokens: Tensor) -> Tensor:
        """Every band embeds every token: picking out its own would make the host wait for a GPU."""
        embedded = torch.zeros((), device=tokens.device)
        for (start, end), matrix, projection in zip(self.bands, self.tokens, self.inputs, strict=True):
            own = projection(F.embedding((tokens - start).clamp(0, end - start - 1), matrix)).float()
            embedded = torch.where((tokens >= start)[..., None], own, embedded)
        return embedded * self.width**0.5

    def _head(self, hidden: Tensor) -> Tensor:
        return torch.cat([self.outputs[0](hidden, self.tokens[0]), self.clusters(hidden)], -1).float()

    def _tail(self, hidden: Tensor, tail: int) -> Tensor:
        return self.outputs[tail + 1](self.tails[tail](hidden), self.tokens[tail + 1]).float()

    def probs(self, hidden: Tensor) -> Tensor:
        """[n, D] to [n, vocabulary]."""
        head, first = self._head(hidden).softmax(-1), self.bands[0][1]
        tails = [self._tail(hidden, tail).softmax(-1) * head[:, first + tail, None] for tail in range(len(self.tails))]
        return torch.cat([head[:, :first], *tails], -1)

    def log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """[n, D] and [n] to [n]. A tail is computed only where the target is in it."""
        in_head, within = targets.clone(), torch.zeros(len(targets), device=targets.device)
        for tail, (start, end) in enumerate(self.bands[1:]):
            inside = ((targets >= start) & (targets < end)).nonzero()[:, 0]
            in_head.index_fill_(0, inside, self.bands[0][1] + tail)
            logits = self._tail(hidden.index_select(0, inside), tail)
            within = within.index_copy(0, inside, -F.cross_entropy(logits, targets[inside] - start, reduction="none"))
        return within - F.cross_entropy(self._head(hidden), in_head, reduction="none")
