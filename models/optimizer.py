"""The paper's optimiser and schedule."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.optim.adamw import adamw

_LATE_STEP = 1e6  # at this step count AdamW's bias correction is 1, so torch's fused kernel does the paper's update


class BertAdam(torch.optim.Optimizer):
    """Adam without bias correction, with decoupled weight decay and with each tensor's gradient clipped alone."""

    def __init__(self, parameters: Iterable[Any], lr: float, weight_decay: float = 1e-5) -> None:
        defaults = {"lr": lr, "betas": (0.9, 0.98), "eps": 1e-6, "weight_decay": weight_decay, "clip": 0.1}
        super().__init__(parameters, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            first, second = group["betas"]
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state.update(mean=torch.zeros_like(parameter), square=torch.zeros_like(parameter))
                adamw(
                    params=[parameter],
                    grads=[gradient],
                    exp_avgs=[state["mean"]],
                    exp_avg_sqs=[state["square"]],
                    max_exp_avg_sqs=[],
                    state_steps=[torch.full((), _LATE_STEP, device=parameter.device)],
                    grad_scale=((gradient.norm() + 1e-6) / group["clip"]).clamp_min(1),
                    beta1=first,
                    beta2=second,
                    **{name: group[name] for name in ("lr", "eps", "weight_decay")},
                    fused=True,
                    amsgrad=False,
                    maximize=False,
                )


def warmup_then_decay(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate at `step` (from 0): linear up over `warmup` of the steps, then linear to zero."""
    rising = round(steps * warmup)
    return (step + 1) / rising if step < rising else (steps - step) / (steps - rising)
