"""What every decoder shares: the component head, the copy pointer, and the interface that training and search use.

Shapes are as in `context.py`, with H attention heads. Sections and equations are the paper's.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.context import BOS, COMPONENT_COUNT, EOS, PAD, Context, State

_MARK_RATE = 30.0  # The marks' biases learn this many times as fast as the other parameters.


@dataclass(frozen=True, kw_only=True)
class DecoderConfig:
    """All that is needed to build a decoder again."""

    kind: str
    vocabulary: int
    sources: dict[str, int]  # The width of each feature that it attends to.
    width: int
    heads: int
    dropout: float = 0.1
    guided: bool = True  # Whether it predicts a caption's components, and has a block for each.
    per_active_component: bool = False  # Whether to divide the blocks' sum by the sum of the weights, and not by five.
    copy_pointer: bool = False
    mark_kinds: int = 0  # The number of ids that `Context.marks` can hold, or 0 to ignore the marks.
    extra: dict[str, Any] = field(default_factory=dict)  # What only one kind of decoder needs.


def masked_mean(vectors: Tensor, mask: Tensor) -> Tensor:
    """Return the mean [B, width] of the rows that are not padding, or zeros if there are none."""
    return (vectors * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp_min(1)


class ComponentHead(nn.Module):
    """Predicts which components a caption should have: P(alpha | image, article) of section 4.3."""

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
        """Return logits [B, 5], from the article's `<s>` and the mean row of each other feature."""
        summaries = []
        for name in self.names:
            vectors, mask = context.sources[name]
            summaries.append(vectors[:, 0] if name == "text" else masked_mean(vectors, mask))
        return self.layers(torch.cat(summaries, -1)).float()


class Copying(NamedTuple):
    gate_logit: Tensor  # [N, T], the logit of copying the next token
    attention: Tensor  # [N, T, S], where in the article it would be copied from


class CopyPointer(nn.Module):
    """Copies tokens from the article (See et al., 2017), so that a small training set can teach unseen names.

    P(token) = (1 - gate) x P_vocabulary(token) + gate x the attention on that token's occurrences in the article.
    The paper has no pointer.
    """

    def __init__(self, width: int, text_width: int, initial_gate: float) -> None:
        super().__init__()
        self.query = nn.Linear(width, text_width)
        nn.init.normal_(self.query.weight, std=0.1 * width**-0.5)
        self.gate = nn.Linear(width + 2, 1)  # It also sees the attention on each of the two continuations below.
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, initial_gate)
        # These reward an occurrence that continues the last one or two tokens written, so that a name is copied whole.
        self.continuation = nn.Parameter(torch.full((2,), 2.0))

    def forward(self, hidden: Tensor, tokens: Tensor, state: State, bias: Tensor | None) -> Copying:
        """Point into the article from the states `hidden` [N, T, D] that follow `tokens` [N, T]. `bias` is [B, S]."""
        text = state.context.text
        scores = (state.by_photo(self.query(hidden)) @ text.mT * text.shape[-1] ** -0.5).float()
        if bias is not None:
            scores = scores + bias[:, None]
        scores = state.by_caption(scores)  # [N, T, S]

        # The ids -1 and -2 stand for what comes before a caption and before an article, and match nothing.
        article = state.per_caption(state.context.tokens)[:, None]  # [N, 1, S]
        last_read = state.past.get(self, torch.full_like(tokens[:, :1], -1))
        previous_tokens = torch.cat([last_read, tokens[:, :-1]], 1)
        state.past[self] = tokens[:, -1:]
        continues_one = F.pad(article, (1, 0), value=-2)[..., :-1] == tokens[..., None]
        continues_two = continues_one & (F.pad(article, (2, 0), value=-2)[..., :-2] == previous_tokens[..., None])
        scores = scores + continues_one * self.continuation[0] + continues_two * self.continuation[1]

        copyable = (article != PAD) & (article != BOS) & (article != EOS)
        attention = scores.masked_fill(~copyable, -1e9).softmax(-1) * copyable
        continued = torch.stack([(attention * continues_one).sum(-1), (attention * continues_two).sum(-1)], -1)
        gate_logit = self.gate(torch.cat([hidden, continued.to(hidden.dtype)], -1))[..., 0].float()
        return Copying(gate_logit.masked_fill(~copyable.any(-1), -1e9), attention)


class Decoder(nn.Module, ABC):
    """Gives the probability of a caption's next token: P(y_n | image, article, alpha, y_<n) of equation 2."""

    prompt: tuple[int, ...]  # The tokens that every caption starts from.
    initial_gate: float  # The logit of copying, before training.
    fine_tuned = False  # Whether it starts from pretrained weights.

    def __init__(self, config: DecoderConfig, head_width: int) -> None:
        super().__init__()
        self.config = config
        self.head = ComponentHead(config.sources, head_width, config.dropout) if config.guided else None
        self.pointer = None
        if config.copy_pointer and "text" in config.sources:
            self.pointer = CopyPointer(config.width, config.sources["text"], self.initial_gate)
        self.mark_bias = None
        if config.mark_kinds:
            # Each mark has a bias on each head's attention to the article, and a last one on the pointer's.
            self.mark_bias = nn.Embedding(config.mark_kinds, config.heads + 1)
            nn.init.zeros_(self.mark_bias.weight)

    @abstractmethod
    def hidden(self, tokens: Tensor, state: State) -> Tensor:
        """Return the packed states [n, D] of `tokens` [N, T], which follow those that `state` has seen."""

    @abstractmethod
    def vocabulary_probs(self, hidden: Tensor) -> Tensor:
        """Return the probabilities [n, vocabulary] that follow the states [n, D]."""

    @abstractmethod
    def vocabulary_log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Return the log-probabilities [n] of `targets` [n] after the states [n, D]."""

    @abstractmethod
    def token_matrices(self) -> list[nn.Parameter]:
        """Return the embeddings that the output layer multiplies by."""

    def shortlist_logits(self, hidden: Tensor, state: State) -> Tensor:
        """Return the logits [n, L] of the shortlist's tokens."""
        return self.vocabulary_probs(hidden)[:, state.shortlist].log()

    def parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """Return the parameters to train, in groups that each have a multiple of the learning rate."""
        marks = [value for name, value in self.named_parameters() if name.startswith("mark_bias.")]
        others = [value for name, value in self.named_parameters() if not name.startswith("mark_bias.")]
        return [(others, 1.0), (marks, _MARK_RATE)]

    def component_logits(self, context: Context) -> Tensor | None:
        return None if self.head is None else self.head(context)

    def text_biases(self, state: State) -> tuple[Tensor | None, Tensor | None]:
        """Return what the marks add to the scores of attention to the article [B, H, S] and of the pointer [B, S]."""
        if self.mark_bias is None:
            return None, None
        if self.mark_bias not in state.shared:
            state.shared[self.mark_bias] = (self.mark_bias(state.context.marks).sum(2).mT,)
        (biases,) = state.shared[self.mark_bias]
        return biases[:, :-1], biases[:, -1]

    def _read(self, tokens: Tensor, is_real: Tensor | None, state: State) -> tuple[Tensor, Copying | None]:
        """Advance `state` over `tokens` [N, T], and return their states [N, T, D] with the pointer's output."""
        state.set_padding(tokens, is_real)
        hidden = state.unpack(self.hidden(tokens, state))
        state.position += tokens.shape[1]
        if self.pointer is None:
            return hidden, None
        _, pointer_bias = self.text_biases(state)
        return hidden, self.pointer(hidden, tokens, state, pointer_bias)

    def log_likelihoods(self, captions: Tensor, state: State) -> Tensor:
        """Return the log-probability of each token of `captions` [N, T], and 0 for the padding after `</s>`."""
        prompt = captions.new_tensor(self.prompt).expand(len(captions), -1)
        whole = torch.cat([prompt, captions], 1)
        hidden, copying = self._read(whole[:, :-1], whole[:, 1:] != PAD, state)
        first = len(self.prompt) - 1  # The state at this position predicts the caption's first token.
        real = (captions != PAD).nonzero(as_tuple=True)
        likelihoods = self.vocabulary_log_probs_of(hidden[:, first:][real], captions[real])
        if copying is not None:
            is_target = state.per_caption(state.context.tokens)[:, None] == captions[..., None]  # [N, T, S]
            copied = (copying.attention[:, first:] * is_target).sum(-1)[real].clamp_min(1e-30).log()
            gate_logit = copying.gate_logit[:, first:][real]
            likelihoods = torch.logaddexp(F.logsigmoid(-gate_logit) + likelihoods, F.logsigmoid(gate_logit) + copied)
        return likelihoods.new_zeros(captions.shape).index_put(real, likelihoods)

    def step(self, tokens: Tensor, state: State) -> Tensor:
        """Advance `state` over `tokens` [N, T], and return the next token's probabilities [N, vocabulary or L]."""
        hidden, copying = self._read(tokens, None, state)
        if state.barred is None:
            probabilities = self.vocabulary_probs(hidden[:, -1])
        else:
            logits = self.shortlist_logits(hidden[:, -1], state)
            probabilities = logits.masked_fill_(state.per_caption(state.barred), -torch.inf).softmax(-1)
        if copying is not None:
            gate = copying.gate_logit[:, -1:].sigmoid()
            probabilities.mul_(1 - gate)
            probabilities.scatter_add_(1, state.per_caption(state.article_columns), gate * copying.attention[:, -1])
        return probabilities
