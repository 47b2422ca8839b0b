"""A copy pointer (See et al., 2017). Not in the paper: it lets a small training set teach unseen names."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.context import BOS, EOS, PAD, State

_FLOOR = 1e-30


class CopyPointer(nn.Module):
    """P(token) = (1 - gate) P_vocabulary(token) + gate x the attention on that token's occurrences in the article."""

    def __init__(self, width: int, text_width: int, initial_gate: float) -> None:
        super().__init__()
        self.query = nn.Linear(width, text_width)
        nn.init.normal_(self.query.weight, std=0.1 * width**-0.5)
        self.gate = nn.Linear(width + 2, 1)
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, initial_gate)
        # Rewards for an occurrence that continues the last one or two tokens written, so that a name is copied whole.
        self.continuation = nn.Parameter(torch.full((2,), 2.0))

    def forward(self, hidden: Tensor, tokens: Tensor, state: State, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        """hidden [N, T, D] after `tokens` [N, T], bias [B, S]: the gate's logit [N, T] and the attention [N, T, S]."""
        context = state.context
        scores = state.by_photo(self.query(hidden)) @ context.text.mT * context.text.shape[-1] ** -0.5
        scores = state.by_caption(scores.float() if bias is None else scores.float() + bias[:, None])

        article = state.per_caption(context.tokens)[:, None]  # [N, 1, S]
        earlier = torch.cat([state.past.get(self, torch.full_like(tokens[:, :1], -1)), tokens[:, :-1]], 1)
        state.past[self] = tokens[:, -1:]
        after_one = F.pad(article, (1, 0), value=-2)[..., :-1] == tokens[..., None]
        after_two = after_one & (F.pad(article, (2, 0), value=-2)[..., :-2] == earlier[..., None])
        scores = scores + after_one * self.continuation[0] + after_two * self.continuation[1]

        copyable = (article != PAD) & (article != BOS) & (article != EOS)
        attention = scores.masked_fill(~copyable, -1e9).softmax(-1) * copyable
        continued = torch.stack([(attention * after_one).sum(-1), (attention * after_two).sum(-1)], -1)
        gate = self.gate(torch.cat([hidden, continued.to(hidden.dtype)], -1))[..., 0].float()
        return gate.masked_fill(~copyable.any(-1), -1e9), attention

    @staticmethod
    def mix(gate: Tensor, generated: Tensor, copied: Tensor) -> Tensor:
        """Log-probabilities of the mixture, from `generated` log-probabilities and `copied` probabilities."""
        return torch.logaddexp(F.logsigmoid(-gate) + generated, F.logsigmoid(gate) + copied.clamp_min(_FLOOR).log())
