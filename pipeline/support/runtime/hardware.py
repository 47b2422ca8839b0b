"""Device and precision, chosen from the machine that does the work."""

import time
from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils import parametrize

from models.kernels import PackedLinear, has_onednn, pack_linears
from pipeline.settings import BuildSettings
from warehouse.errors import JoganicError

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Hardware:
    wanted_device: str = "auto"
    wanted_precision: str = "auto"

    @classmethod
    def of(cls, settings: BuildSettings) -> "Hardware":
        return cls(settings.device, settings.precision)

    @cached_property
    def device(self) -> torch.device:
        if self.wanted_device == "cuda" and not torch.cuda.is_available():
            raise JoganicError("--device cuda, but torch sees no GPU. Run `make cuda`, or use --device cpu.")
        return torch.device("cuda" if self.wanted_device != "cpu" and torch.cuda.is_available() else "cpu")

    @cached_property
    def dtype(self) -> torch.dtype:
        if self.wanted_precision != "auto":
            return {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}[
                self.wanted_precision
            ]
        if self.device.type == "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        # Emulated bfloat16 is several times slower than float32.
        capabilities = torch.cpu.get_capabilities()
        return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32

    @property
    def packs_weights(self) -> bool:
        return self.device.type == "cpu" and self.dtype == torch.float32 and has_onednn()

    def autocast(self) -> AbstractContextManager[object]:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def freeze(
        self, model: Module, matrices: Iterable[nn.Parameter] = (), unpacked: Container[nn.Module] = ()
    ) -> Module:
        """Ready a model for inference. Its linear layers and `matrices` are cast or packed once, not at every call.

        The layers in `unpacked` keep a `weight` that can be read.
        """
        model.to(self.device).eval().requires_grad_(False)
        for module in model.modules():
            if isinstance(module, nn.Linear):
                if parametrize.is_parametrized(module):
                    parametrize.remove_parametrizations(module, "weight")
                module.to(self.dtype)
        for matrix in matrices:
            matrix.data = matrix.data.to(self.dtype)
        if self.packs_weights:
            pack_linears(model, unpacked)
        return model

    def matrix_rate(self, seconds: float) -> float:
        """Operations a second on large square matrices, in the faster of torch's two libraries."""
        side = 2048 if self.device.type == "cpu" else 8192
        x, result = (torch.randn(side, side, device=self.device, dtype=self.dtype) for _ in range(2))
        ways: list[Callable[[torch.Tensor], torch.Tensor]] = [lambda x: torch.mm(x, x, out=result)]
        if self.packs_weights:
            ways.append(PackedLinear(x))
        rates = []
        for multiply in ways:
            multiply(x)[0, 0].item()  # reading a number waits for a GPU
            started, count = time.perf_counter(), 0
            while time.perf_counter() - started < seconds:
                multiply(x)[0, 0].item()
                count += 1
            rates.append(count * 2 * side**3 / (time.perf_counter() - started))
        return max(rates)

    def describe(self) -> str:
        return f"{self.device.type} {str(self.dtype).removeprefix('torch.')}"
