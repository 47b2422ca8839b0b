"""Device and precision, chosen from the machine that does the work."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import torch

from pipeline.settings import BuildSettings
from warehouse.errors import JoganicError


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

    def autocast(self) -> AbstractContextManager[object]:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, enabled=mixed)

    def describe(self) -> str:
        return f"{self.device.type} {str(self.dtype).removeprefix('torch.')}"
