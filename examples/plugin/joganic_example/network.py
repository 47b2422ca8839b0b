"""A recurrent decoder that starts from the mean of each feature. Shapes: N captions, T tokens, D width."""

import torch
from torch import Tensor, nn

from pipeline.plugin import BOS, Decoder, DecoderConfig, State, masked_mean


class Gru(Decoder):
    prompt = (BOS,)
    initial_gate = 0.0

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__(config, head_width=config.width)
        self.tokens = nn.Embedding(config.vocabulary, config.width)
        self.start = nn.Linear(sum(config.sources.values()) + 5, config.width)
        self.gru = nn.GRU(config.width, config.width, batch_first=True)

    def hidden(self, tokens: Tensor, state: State) -> Tensor:
        if self not in state.past:  # [N, D], which the search reorders along with its captions
            means = [masked_mean(*state.context.sources[name]) for name in self.config.sources]
            state.past[self] = state.per_caption(self.start(torch.cat([*means, state.alpha], -1)).tanh().float())
        outputs, last = self.gru(self.tokens(tokens), state.past[self][None])
        state.past[self] = last[0]
        return state.pack(outputs)  # without the padding

    def vocabulary_probs(self, hidden: Tensor) -> Tensor:
        return (hidden @ self.tokens.weight.T).float().softmax(-1)

    def vocabulary_log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return -nn.functional.cross_entropy(hidden @ self.tokens.weight.T, targets, reduction="none")

    def token_matrices(self) -> list[nn.Parameter]:
        return [self.tokens.weight]
