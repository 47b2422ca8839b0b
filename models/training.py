"""The paper's training loss, optimiser and schedule (appendix A.3)."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.context import PAD, Context, State
from models.decoder import Decoder

_LATE_STEP = 1e6  # At this step AdamW's bias correction is 1, so torch's fused kernel makes the paper's update.


class Losses(NamedTuple):
    caption: Tensor  # The caption's cross-entropy, in bits a token.
    components: Tensor  # The component head's binary cross-entropy.
    tokens: Tensor  # The number of tokens that `caption` is the mean of.


class Objective(nn.Module):
    """Computes the losses of a batch.

    `guide` says what weights the component blocks: the head's prediction (`predicted`), the caption's own template
    (`true`), or either of them at random (`mixed`).
    """

    def __init__(self, decoder: Decoder, guide: str) -> None:
        super().__init__()
        self.decoder = decoder
        self.guide = guide

    def forward(self, context: Context, captions: Tensor, templates: Tensor) -> Losses:
        alpha = templates
        component_loss = templates.new_zeros(())
        logits = self.decoder.component_logits(context)
        if logits is not None:
            component_loss = F.binary_cross_entropy_with_logits(logits, templates)
            if self.guide == "predicted":
                alpha = logits.sigmoid()
            elif self.guide == "mixed":
                # The prediction is detached, so that its weights go on meaning what a user's template means by them.
                alpha = torch.where(torch.rand_like(logits[:, :1]) < 0.5, templates, logits.detach().sigmoid())
        tokens = (captions != PAD).sum()
        log_likelihood = self.decoder.log_likelihoods(captions, State(context, alpha)).sum()
        return Losses(-log_likelihood / tokens / math.log(2), component_loss, tokens)


class BertAdam(torch.optim.Optimizer):
    """Adam without bias correction, with decoupled weight decay, and with each tensor's gradient clipped on its own."""

    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float = 1e-5) -> None:
        defaults = {"lr": lr, "betas": (0.9, 0.98), "eps": 1e-6, "weight_decay": weight_decay, "clip": 0.1}
        super().__init__(parameters, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            if not parameters:
                continue
            for parameter in parameters:
                if not self.state[parameter]:
                    self.state[parameter].update(mean=torch.zeros_like(parameter), square=torch.zeros_like(parameter))
            gradients = [parameter.grad for parameter in parameters]
            _clip_each(gradients, group["clip"])
            torch._fused_adamw_(
                parameters,
                gradients,
                exp_avgs=[self.state[parameter]["mean"] for parameter in parameters],
                exp_avg_sqs=[self.state[parameter]["square"] for parameter in parameters],
                max_exp_avg_sqs=[],
                state_steps=[torch.full((), _LATE_STEP, device=parameters[0].device)] * len(parameters),
                lr=group["lr"],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=group["weight_decay"],
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
            )


def _clip_each(gradients: list[Tensor], max_norm: float) -> None:
    """Scale down each gradient whose norm is over `max_norm`, in two calls for all of them."""
    ratios = ((torch.stack(torch._foreach_norm(gradients)) + 1e-6) / max_norm).tolist()
    too_large = [index for index, ratio in enumerate(ratios) if ratio > 1]
    if too_large:
        torch._foreach_div_([gradients[index] for index in too_large], [ratios[index] for index in too_large])


def warmup_then_decay(step: int, steps: int, warmup: float) -> float:
    """Return the share of the peak rate at `step`, from 0. It rises over `warmup` of the steps, then falls to zero."""
    rising_steps = round(steps * warmup)
    if step < rising_steps:
        return (step + 1) / rising_steps
    return (steps - step) / (steps - rising_steps)
