"""The paper's decoder (section 4.3, figure 2), with the details that it inherits from Transform and Tell.

Shapes are as in `context.py`, with H heads.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from models.attention import CrossAttention, merge_heads, split_heads
from models.context import BOS, COMPONENT_COUNT, State
from models.decoder import Decoder, DecoderConfig

SHARED_KERNELS = (3, 7, 15)
LAST_KERNEL = 31
BAND_CUTOFFS = (5_000, 20_000)
_FIRST_POSITION = 2  # Transform and Tell numbers positions from the one after the id of `<pad>`.


def _normed_linear(inputs: int, outputs: int) -> nn.Module:
    linear = nn.Linear(inputs, outputs)
    nn.init.normal_(linear.weight, std=inputs**-0.5)
    nn.init.zeros_(linear.bias)
    return weight_norm(linear)


def _projection(inputs: int, outputs: int) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias=False)
    nn.init.xavier_uniform_(linear.weight)
    return linear


def sinusoids(start: int, length: int, width: int, device: torch.device) -> Tensor:
    """Return the fixed embeddings [length, width] of the positions from `start`."""
    half = width // 2
    frequencies = torch.exp(torch.arange(half, device=device) * -math.log(10_000) / max(1, half - 1))
    angles = torch.arange(start, start + length, device=device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], -1)


class AdaptiveVocabulary(nn.Module):
    """Adaptive input embeddings and an adaptive softmax that share their matrices (Baevski and Auli, 2019).

    The ids fall into three bands, commonest first. The "head" softmax has the first band's tokens, and one entry for
    each later band, or "tail". A tail's token has the probability of its band times its probability within the band.
    """

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        cutoffs = BAND_CUTOFFS if size > BAND_CUTOFFS[-1] else (size // 3, 2 * size // 3)
        self.bands = list(pairwise((0, *cutoffs, size)))
        self.head_tokens = cutoffs[0]
        self.width = width
        self.tokens = nn.ParameterList(torch.randn(end - start, width) * width**-0.5 for start, end in self.bands)
        self.inputs = nn.ModuleList(_projection(width, width) for _ in self.bands)
        self.clusters = _projection(width, len(cutoffs))
        self.tails = nn.ModuleList(_projection(width, width) for _ in cutoffs)

    def embed(self, tokens: Tensor) -> Tensor:
        """Return the tokens' vectors. Every band embeds every token, since picking out its own would stall a GPU."""
        embedded = torch.zeros((), device=tokens.device)
        for (start, end), matrix, projection in zip(self.bands, self.tokens, self.inputs, strict=True):
            in_band = projection(F.embedding((tokens - start).clamp(0, end - start - 1), matrix)).float()
            embedded = torch.where((tokens >= start)[..., None], in_band, embedded)
        return embedded * self.width**0.5

    def _head_logits(self, hidden: Tensor) -> Tensor:
        return torch.cat([F.linear(hidden, self.tokens[0]), self.clusters(hidden)], -1).float()

    def _tail_logits(self, hidden: Tensor, tail: int) -> Tensor:
        return F.linear(self.tails[tail](hidden), self.tokens[tail + 1]).float()

    def probs(self, hidden: Tensor) -> Tensor:
        """Return the probabilities [n, vocabulary] that follow the states [n, D]."""
        head = self._head_logits(hidden).softmax(-1)
        by_band = [head[:, : self.head_tokens]]
        for tail in range(len(self.tails)):
            by_band.append(self._tail_logits(hidden, tail).softmax(-1) * head[:, self.head_tokens + tail, None])
        return torch.cat(by_band, -1)

    def log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Return the log-probabilities [n] of `targets` [n]. A tail is computed only for the targets that are in it."""
        head_targets = targets.clone()
        within_band = torch.zeros(len(targets), device=targets.device)
        for tail, (start, end) in enumerate(self.bands[1:]):
            rows = ((targets >= start) & (targets < end)).nonzero()[:, 0]
            head_targets.index_fill_(0, rows, self.head_tokens + tail)
            logits = self._tail_logits(hidden.index_select(0, rows), tail)
            losses = F.cross_entropy(logits, targets[rows] - start, reduction="none")
            within_band = within_band.index_copy(0, rows, -losses)
        return within_band - F.cross_entropy(self._head_logits(hidden), head_targets, reduction="none")


class DynamicConvolution(nn.Module):
    """Takes the place of self-attention (Wu et al., 2019).

    For each head, a token predicts `kernel` weights, or "taps", with which it averages the tokens up to itself.
    """

    def __init__(self, width: int, kernel: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.kernel = kernel
        self.heads = heads
        self.dropout = dropout
        self.taps = _projection(width, heads * kernel)

    def forward(self, x: Tensor, state: State) -> Tensor:
        taps = self.taps(x).unflatten(-1, (self.heads, self.kernel)).float().softmax(-1)
        taps = F.dropout(taps, self.dropout, self.training)
        x = state.unpack(x)
        taps = state.unpack(taps).transpose(1, 2)  # [N, H, T, kernel], of which the last tap is on the token itself
        seen = torch.cat([state.past[self], x], 1) if self in state.past else x
        state.past[self] = seen[:, max(0, seen.shape[1] - self.kernel + 1) :]  # The next step needs only these.
        # The taps are laid out as a band matrix [N, H, T, seen], so that the convolution is one matrix product.
        positions = torch.arange(seen.shape[1], device=x.device)
        tap_index = positions - positions[-x.shape[1] :, None] + self.kernel - 1  # [T, seen]
        is_in_band = (tap_index >= 0) & (tap_index < self.kernel)
        band = taps.gather(-1, tap_index.clamp(0, self.kernel - 1).expand(*taps.shape[:2], -1, -1)) * is_in_band
        return state.pack(merge_heads(band.to(x.dtype) @ split_heads(seen, self.heads)))


class Block(nn.Module):
    """Figure 2(b): a dynamic convolution, attention to each feature, and a feed-forward layer. See `run_blocks`."""

    def __init__(self, config: DecoderConfig, kernel: int) -> None:
        super().__init__()
        width = config.width
        self.dropout = nn.Dropout(config.dropout)
        self.gated = _normed_linear(width, 2 * width)
        self.convolution = DynamicConvolution(width, kernel, config.heads, config.dropout)
        self.convolved = _normed_linear(width, width)
        self.convolution_norm = nn.LayerNorm(width)
        self.attentions = nn.ModuleDict()
        self.attention_norms = nn.ModuleDict()
        for name, source_width in config.sources.items():
            self.attentions[name] = CrossAttention(width, source_width, config.heads, config.dropout, spare_slots=True)
            self.attention_norms[name] = nn.LayerNorm(width)
        self.merge = _normed_linear(len(config.sources) * width, width)
        self.expand = _normed_linear(width, 4 * width)
        self.contract = _normed_linear(4 * width, width)
        self.final_norm = nn.LayerNorm(width)

    def before_attention(self, x: Tensor, state: State) -> Tensor:
        convolved = self.convolution(F.glu(self.gated(self.dropout(x))), state)
        return self.convolution_norm(x + self.dropout(self.convolved(convolved)))

    def after_attention(self, x: Tensor, attended: dict[str, Tensor]) -> Tensor:
        views = [norm(x + self.dropout(attended[name])) for name, norm in self.attention_norms.items()]
        x = self.merge(torch.cat(views, -1)).float()
        return self.final_norm(x + self.dropout(self.contract(F.relu(self.expand(x)))))


def run_blocks(blocks: Sequence[Any], x: Tensor, state: State, text_bias: Tensor | None) -> list[Tensor]:
    """Return each block's output [n, D] for the same x. They attend together, so that each feature is read once."""
    convolved = [block.before_attention(x, state) for block in blocks]
    attended: list[dict[str, Tensor]] = [{} for _ in blocks]
    for name in blocks[0].attentions:
        layers = [block.attentions[name] for block in blocks]
        bias = text_bias if name == "text" else None
        outputs = CrossAttention.together(layers, convolved, state.context.sources[name], state, bias)
        for by_feature, output in zip(attended, outputs, strict=True):
            by_feature[name] = output
    return [block.after_attention(convolved[index], attended[index]) for index, block in enumerate(blocks)]


class PaperDecoder(Decoder):
    """Three shared blocks, and then one block for each component. Without guidance there is a single last block."""

    prompt = (BOS,)
    initial_gate = 0.0

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config, head_width=config.width)
        self.vocabulary = AdaptiveVocabulary(config.vocabulary, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.shared = nn.ModuleList(Block(config, kernel) for kernel in SHARED_KERNELS)
        self.last = nn.ModuleList(Block(config, LAST_KERNEL) for _ in range(COMPONENT_COUNT if config.guided else 1))

    def hidden(self, tokens: Tensor, state: State) -> Tensor:
        positions = sinusoids(_FIRST_POSITION + state.position, tokens.shape[1], self.config.width, tokens.device)
        x = self.dropout(self.vocabulary.embed(state.pack(tokens)) + state.pack(positions.expand(len(tokens), -1, -1)))
        text_bias, _ = self.text_biases(state)
        for block in self.shared:
            (x,) = run_blocks([block], x, state, text_bias)
        outputs = torch.stack(run_blocks(list(self.last), x, state, text_bias), 1)  # [n, blocks, D]
        if not self.config.guided:
            return outputs[:, 0]
        # The paper's result is u = 1/5 sum(alpha_i u_i). Where no component is asked for, x takes its place.
        alpha = state.per_token(state.alpha)
        weighted_sum = (outputs * alpha[..., None]).sum(1)
        total_weight = alpha.sum(1, keepdim=True)
        if self.config.per_active_component:
            return weighted_sum / total_weight.clamp_min(1) + x * (1 - total_weight).clamp_min(0)
        return weighted_sum / COMPONENT_COUNT + torch.where(total_weight == 0, x, 0)

    def vocabulary_probs(self, hidden: Tensor) -> Tensor:
        return self.vocabulary.probs(hidden)

    def vocabulary_log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return self.vocabulary.log_probs_of(hidden, targets)

    def token_matrices(self) -> list[nn.Parameter]:
        return list(self.vocabulary.tokens)
