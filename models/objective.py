"""The training loss: the caption's cross-entropy plus the component head's."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.context import PAD, Context, State
from models.decoder import Decoder


class Losses(NamedTuple):
    caption: Tensor  # bits a token
    components: Tensor  # binary cross-entropy
    tokens: Tensor


class Objective(nn.Module):
    """`guide` is what weights the component blocks: `predicted`, `true`, or `mixed` (either, by the toss of a coin)."""

    def __init__(self, decoder: Decoder, guide: str) -> None:
        super().__init__()
        self.decoder, self.guide = decoder, guide

    def forward(self, context: Context, captions: Tensor, templates: Tensor) -> Losses:
        alpha, components = templates, templates.new_zeros(())
        if (logits := self.decoder.component_logits(context)) is not None:
            components = F.binary_cross_entropy_with_logits(logits, templates)
            if self.guide == "predicted":
                alpha = logits.sigmoid()
            elif self.guide == "mixed":
                # Detached, so that the weights go on meaning what a hand-given template means by them.
                alpha = torch.where(torch.rand_like(logits[:, :1]) < 0.5, templates, logits.detach().sigmoid())
        tokens = (captions != PAD).sum()
        likelihood = self.decoder.log_likelihoods(captions, State(context, alpha)).sum()
        return Losses(-likelihood / tokens / math.log(2), components, tokens)
