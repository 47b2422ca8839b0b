"""Everything that an interrupted training needs to go on, in one safetensors file."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from warehouse.atomic import follow_umask, replacing


@dataclass
class History:
    """How far a training has come."""

    step: int = 0
    best_loss: float | None = None
    best_step: int = 0
    stale_validations: int = 0  # The validations since the best one.
    seconds: float = 0.0  # The time spent in steps, and in waiting for their batches.
    waited: float = 0.0  # The seconds of waiting alone.
    curve: list[tuple[int, str, float]] = field(default_factory=list)  # Each point has a step, a name and a value.
    recent: list[tuple[float, float]] = field(default_factory=list)  # Both losses of each step since the last point.
    scaler: dict[str, Any] = field(default_factory=dict)  # The state of float16's loss scaling.


def trained_tensors(model: nn.Module) -> dict[str, Tensor]:
    return {name: parameter.detach() for name, parameter in model.named_parameters() if parameter.requires_grad}


def save_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, best: dict[str, Tensor], history: History
) -> None:
    """Save the weights under `model/`, the `best` so far under `best/`, and the optimiser's state under numbers."""
    tensors = {f"model/{name}": value for name, value in trained_tensors(model).items()}
    tensors |= {f"best/{name}": value for name, value in best.items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    with replacing(path) as temporary:
        save_file(tensors, temporary, {"history": json.dumps(dataclasses.asdict(history))})
        follow_umask(temporary)


def load_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[dict[str, Tensor], History]:
    """Restore `model` and `optimizer`, and return the best weights so far with the history."""
    groups: dict[str, dict[str, Tensor]] = {}
    with safe_open(path, "pt") as file:
        history = History(**json.loads(file.metadata()["history"]))
        for key in list(file.keys()):
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    model.load_state_dict(groups.pop("model"), strict=False)
    best = groups.pop("best", {})
    optimizer_state = {int(index): state for index, state in groups.items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": optimizer_state})
    return best, history
