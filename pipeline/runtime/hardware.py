"""Device and precision, chosen from the machine that does the work."""

import logging
import time
from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils import parametrize

from models.kernels import PackedLinear, has_onednn, pack_linears
from pipeline.runtime.cards import own_card
from pipeline.settings import BuildSettings
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
Module = TypeVar("Module", bound=nn.Module)
NVIDIA_DEVICE = Path("/dev/nvidia0")
GPU_ADVICE = "Run `make cuda`, which needs a Turing card or newer and driver 580 or newer, and then `joganic doctor`."


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def processor_features() -> list[str]:
    """Those that decide the precision and the engine."""
    found = torch.cpu.get_capabilities()
    names = ("avx2", "avx512_f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16", "neon")
    return [name for name in names if found.get(name)]


def has_eight_bit_dot_product() -> bool:
    return any(name.endswith(("vnni", "int8")) for name in processor_features())


def has_unused_gpu() -> bool:
    return NVIDIA_DEVICE.exists() and not torch.cuda.is_available()


@cache
def _say_once(level: int, message: str) -> None:
    log.log(level, message)


@dataclass(frozen=True)
class Hardware:
    wanted_device: str = "auto"
    wanted_precision: str = "auto"
    wanted_engine: str = "auto"
    card: int | None = None  # by default, the GPU that the fewest of this user's processes have

    @classmethod
    def of(cls, settings: BuildSettings) -> "Hardware":
        return cls(settings.device, settings.precision, settings.engine)

    @cached_property
    def device(self) -> torch.device:
        wanted = self.wanted_device
        if wanted == "mps" and not torch.backends.mps.is_available():
            raise JoganicError("--device mps, but torch sees no Apple GPU. Use --device cpu.")
        if wanted == "cuda" and not torch.cuda.is_available():
            raise JoganicError(f"--device cuda, but torch sees no GPU. {GPU_ADVICE} Or use --device cpu.")
        if wanted in ("cpu", "mps"):
            return torch.device(wanted)
        if torch.cuda.is_available():
            return self._cuda()
        if has_unused_gpu():
            _say_once(logging.WARNING, f"Using the CPU, since torch cannot use this machine's GPU. {GPU_ADVICE}")
        elif torch.backends.mps.is_available():
            _say_once(logging.INFO, "Using the CPU. `--device mps` tries this machine's GPU.")
        return torch.device("cpu")

    def _cuda(self) -> torch.device:
        cards = [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]
        index = own_card(cards) if self.card is None else self.card
        torch.cuda.set_device(index)
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans for half a second at each new shape
        return torch.device("cuda", index)

    @cached_property
    def dtype(self) -> torch.dtype:
        if self.wanted_precision != "auto":
            return {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}[
                self.wanted_precision
            ]
        if self.device.type == "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        # Emulated bfloat16 is several times slower than float32.
        native = self.device.type == "cpu" and any(name.endswith("bf16") for name in processor_features())
        return torch.bfloat16 if native else torch.float32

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
        return f"{self.device.type} {dtype_name(self.dtype)}"
