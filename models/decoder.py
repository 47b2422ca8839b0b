"""What every decoder shares: the component head, the copy pointer and the interface that training and search use."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from models.context import COMPONENT_COUNT, PAD, Context, State
from models.pointer import CopyPointer


@dataclass(frozen=True, kw_only=True)
class DecoderConfig:
    """All that is needed to build a decoder again."""

    kind: str
    vocabulary: int
    sources: dict[str, int]  # the width of each feature that it attends to
    width: int
    heads: int
    dropout: float = 0.1
    guided: bool = True
    per_active_component: bool = False  # divide the weighted sum by the sum of the weights, not by five
    copy_pointer: bool = False
    mark_kinds: int = 0  # size of the vocabulary of `Context.marks`; 0 ignores them
    extra: dict[str, Any] = field(default_factory=dict)  # what only one kind needs


class ComponentHead(nn.Module):
    """P(alpha | image, article) of section 4.3, from the mean photo cell, the article's `<s>` and the mean entity."""

    def __init__(self, sources: dict[str, int], width: int, dropout: float) -> None:
        super().__init__()
        self.names = list(sources)
        self.layers = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(sum(sources.values()), width),
            nn.Tanh(),
            nn.Dropout(dropout),
            nn.Linear(width, COMPONENT_COUNT),
        )

    def forward(self, context: Context) -> Tensor:
        """Logits [B, 5]."""
        summaries = [
            context.text[:, 0] if name == "text" else masked_mean(*context.sources[name]) for name in self.names
        ]
        return self.layers(torch.cat(summaries, -1)).float()


def masked_mean(vectors: Tensor, mask: Tensor) -> Tensor:
    return (vectors * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp_min(1)


class Decoder(nn.Module, ABC):
    """P(y_n | image, article, alpha, y_<n) of equation 2. Shapes are as in `context.py`."""

    prompt: tuple[int, ...]  # the tokens that every caption starts from
    initial_gate: float
    fine_tuned = False  # whether it starts from pretrained weights

    def __init__(self, config: DecoderConfig, head_width: int) -> None:
        super().__init__()
        self.config = config
        self.head = ComponentHead(config.sources, head_width, config.dropout) if config.guided else None
        self.pointer = None
        if config.copy_pointer and "text" in config.sources:
            self.pointer = CopyPointer(config.width, config.sources["text"], self.initial_gate)
        # For each mark, a bias on each head's attention to the article, and one on the pointer's.
        self.mark_bias = nn.Embedding(config.mark_kinds, config.heads + 1) if config.mark_kinds else None
        if self.mark_bias is not None:
            nn.init.zeros_(self.mark_bias.weight)

    @abstractmethod
    def hidden(self, tokens: Tensor, state: State) -> Tensor:
        """[N, T] tokens that follow those which `state` has seen, to [n, D]."""

    @abstractmethod
    def vocabulary_probs(self, hidden: Tensor) -> Tensor:
        """[n, D] to [n, vocabulary]."""

    @abstractmethod
    def vocabulary_log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """[n, D] and [n] to [n]."""

    @abstractmethod
    def token_matrices(self) -> list[nn.Parameter]:
        """The embeddings that the output layer multiplies by."""

    def shortlist_logits(self, hidden: Tensor, state: State) -> Tensor:
        """[n, D] to [n, L]."""
        return self.vocabulary_probs(hidden)[:, state.shortlist].log()

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """The parameters to train, each group with its multiple of the learning rate."""
        marks = [] if self.mark_bias is None else list(self.mark_bias.parameters())
        return [([p for p in self.parameters() if all(p is not mark for mark in marks)], 1.0), (marks, 30.0)]

    def component_logits(self, context: Context) -> Tensor | None:
        return None if self.head is None else self.head(context)

    def text_bias(self, state: State) -> Tensor | None:
        """[B, H + 1, S]."""
        if self.mark_bias is None:
            return None
        if self.mark_bias not in state.shared:
            state.shared[self.mark_bias] = (self.mark_bias(state.context.marks).sum(2).mT,)
        return state.shared[self.mark_bias][0]

    def _read(self, tokens: Tensor, real: Tensor | None, state: State) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
        state.expect(torch.ones_like(tokens) if real is None else real, padded=real is not None)
        hidden = state.unpack(self.hidden(tokens, state))
        state.position += tokens.shape[1]
        if self.pointer is None:
            return hidden, None
        bias = self.text_bias(state)
        return hidden, self.pointer(hidden, tokens, state, None if bias is None else bias[:, -1])

    def log_likelihoods(self, captions: Tensor, state: State) -> Tensor:
        """Log-probability of each token of `captions` [N, T] (ending in `</s>`, then padded); 0 at the padding."""
        prompt = captions.new_tensor(self.prompt).expand(len(captions), -1)
        after_prompt, real = slice(len(self.prompt) - 1, None), (captions != PAD).nonzero(as_tuple=True)
        read = torch.cat([prompt[:, 1:], captions], 1) != PAD  # a token is read if the next one counts
        hidden, pointed = self._read(torch.cat([prompt, captions[:, :-1]], 1), read, state)
        likelihoods = self.vocabulary_log_probs_of(hidden[:, after_prompt][real], captions[real])
        if pointed is not None:
            gate, attention = (part[:, after_prompt] for part in pointed)
            copied = (attention * (state.per_caption(state.context.tokens)[:, None] == captions[..., None])).sum(-1)
            likelihoods = CopyPointer.mix(gate[real], likelihoods, copied[real])
        return likelihoods.new_zeros(captions.shape).index_put(real, likelihoods)

    def step(self, tokens: Tensor, state: State) -> Tensor:
        """Probabilities [N, vocabulary or L] of what follows `tokens` [N, T]. It advances `state`."""
        hidden, pointed = self._read(tokens, None, state)
        if state.barred is None:
            probabilities = self.vocabulary_probs(hidden[:, -1])
        else:
            logits = self.shortlist_logits(hidden[:, -1], state)
            probabilities = logits.masked_fill_(state.per_caption(state.barred), -torch.inf).softmax(-1)
        if pointed is not None:
            gate, attention = pointed[0][:, -1:].sigmoid(), pointed[1][:, -1]
            probabilities.mul_(1 - gate).scatter_add_(1, state.per_caption(state.article_columns), gate * attention)
        return probabilities
