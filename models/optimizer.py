"""The paper's optimiser and schedule."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

_LATE_STEP = 1e6  # at this step count AdamW's bias correction is 1, so torch's fused kernel does the paper's update


class BertAdam(torch.optim.Optimizer):
    """Adam without bias correction, with decoupled weight decay and with each tensor's gradient clipped alone."""

    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float = 1e-5) -> None:
        defaults = {"lr": lr, "betas": (0.9, 0.98), "eps": 1e-6, "weight_decay": weight_decay, "clip": 0.1}
        super().__init__(parameters, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (parameters := [each for each in group["params"] if each.grad is not None]):
                continue
            for each in parameters:
                if not self.state[each]:
                    self.state[each].update(mean=torch.zeros_like(each), square=torch.zeros_like(each))
            gradients, (first, second) = [each.grad for each in parameters], group["betas"]
            excess = ((torch.stack(torch._foreach_norm(gradients)) + 1e-6) / group["clip"]).tolist()
            if clipped := [(each, times) for each, times in zip(gradients, excess, strict=True) if times > 1]:
                torch._foreach_div_([each for each, _ in clipped], [times for _, times in clipped])
            torch._fused_adamw_(
                parameters,
                gradients,
                [self.state[each]["mean"] for each in parameters],
                [self.state[each]["square"] for each in parameters],
                [],
                [torch.full((), _LATE_STEP, device=parameters[0].device)] * len(parameters),
                beta1=first,
                beta2=second,
                **{name: group[name] for name in ("lr", "eps", "weight_decay")},
                amsgrad=False,
                maximize=False,
            )


def warmup_then_decay(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate at `step` (from 0): linear up over `warmup` of the steps, then linear to zero."""
    rising = round(steps * warmup)
    return (step + 1) / rising if step < rising else (steps - step) / (steps - rising)
