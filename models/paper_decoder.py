"""The paper's decoder (section 4.3, figure 2), with the details of Transform and Tell that it inherits."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from models.attention import CrossAttention
from models.context import BOS, COMPONENT_COUNT, State
from models.convolution import DynamicConvolution
from models.decoder import Decoder, DecoderConfig
from models.vocabulary import AdaptiveVocabulary

SHARED_KERNELS = (3, 7, 15)
LAST_KERNEL = 31
_FIRST_POSITION = 2


def _linear(inputs: int, outputs: int) -> nn.Module:
    linear = nn.Linear(inputs, outputs)
    nn.init.normal_(linear.weight, std=inputs**-0.5)
    nn.init.zeros_(linear.bias)
    return weight_norm(linear)


def sinusoids(start: int, length: int, width: int, device: torch.device) -> Tensor:
    half = width // 2
    frequencies = torch.exp(torch.arange(half, device=device) * -math.log(10_000) / max(1, half - 1))
    angles = torch.arange(start, start + length, device=device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], -1)


class Block(nn.Module):
    """Figure 2(b): dynamic convolution, then attention to each input side by side, then a feed-forward layer."""

    def __init__(self, config: DecoderConfig, kernel: int) -> None:
        super().__init__()
        width, heads, dropout = config.width, config.heads, config.dropout
        self.dropout = nn.Dropout(dropout)
        self.gated = _linear(width, 2 * width)
        self.convolution = DynamicConvolution(width, kernel, heads, dropout)
        self.convolved = _linear(width, width)
        self.convolution_norm = nn.LayerNorm(width)
        self.attentions = nn.ModuleDict(
            {
                name: CrossAttention(width, size, heads, dropout, spare_slots=True)
                for name, size in config.sources.items()
            }
        )
        self.attention_norms = nn.ModuleDict({name: nn.LayerNorm(width) for name in config.sources})
        self.merge = _linear(len(config.sources) * width, width)
        self.expand = _linear(width, 4 * width)
        self.contract = _linear(4 * width, width)
        self.final_norm = nn.LayerNorm(width)

    def convolve(self, x: Tensor, state: State) -> Tensor:
        convolved = self.convolved(self.convolution(F.glu(self.gated(self.dropout(x))), state))
        return self.convolution_norm(x + self.dropout(convolved))

    def finish(self, x: Tensor, attended: Sequence[Tensor]) -> Tensor:
        """From the convolved x, and what it found in each input."""
        views = [
            norm(x + self.dropout(each)) for norm, each in zip(self.attention_norms.values(), attended, strict=True)
        ]
        x = self.merge(torch.cat(views, -1)).float()
        return self.final_norm(x + self.dropout(self.contract(F.relu(self.expand(x)))))


def side_by_side(blocks: Sequence[Any], x: Tensor, state: State, text_bias: Tensor | None) -> list[Tensor]:
    """The output of each block for the same x."""
    convolved, by_input = [block.convolve(x, state) for block in blocks], []
    for name in blocks[0].attentions:
        layers, (source, mask) = [block.attentions[name] for block in blocks], state.context.sources[name]
        by_input.append(
            CrossAttention.together(layers, convolved, source, mask, state, text_bias if name == "text" else None)
        )
    return [block.finish(own, attended) for block, own, *attended in zip(blocks, convolved, *by_input, strict=True)]


class PaperDecoder(Decoder):
    """Three shared blocks, then one for each component. Without guidance there is a single fourth block."""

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
        bias = self.text_bias(state)
        bias = None if bias is None else bias[:, :-1]
        for block in self.shared:
            (x,) = side_by_side([block], x, state, bias)
        outputs = torch.stack(side_by_side(list(self.last), x, state, bias), 1)  # [n, blocks, D]
        return self._weighted_mean(outputs, x, state.per_token(state.alpha)) if self.config.guided else outputs[:, 0]

    def _weighted_mean(self, outputs: Tensor, shared: Tensor, alpha: Tensor) -> Tensor:
        """u = 1/5 sum(alpha_i u_i), or over the active components. With none active, the shared blocks' output."""
        weighted, total = (outputs * alpha[..., None]).sum(1), alpha.sum(1, keepdim=True)
        if self.config.per_active_component:
            return weighted / total.clamp_min(1) + shared * (1 - total).clamp_min(0)
        return weighted / COMPONENT_COUNT + shared * (total == 0)

    def vocabulary_probs(self, hidden: Tensor) -> Tensor:
        return self.vocabulary.probs(hidden)

    def vocabulary_log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return self.vocabulary.log_probs_of(hidden, targets)

    def token_matrices(self) -> list[nn.Parameter]:
        return list(self.vocabulary.tokens)
