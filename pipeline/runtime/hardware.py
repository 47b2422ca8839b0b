"""Choosing the device and the precision, on the machine that does the work."""

import getpass
import itertools
import logging
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import torch
from filelock import FileLock, Timeout
from torch import nn
from torch.nn.utils import parametrize

from pipeline.settings import BuildSettings
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
Module = TypeVar("Module", bound=nn.Module)
NVIDIA_DEVICE = Path("/dev/nvidia0")
GPU_ADVICE = "Run `make cuda`, which needs a Turing card or newer and driver 580 or newer, and then `joganic doctor`."
_INSTRUCTION_SETS = ("avx2", "avx512_f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16", "neon")


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def processor_features() -> list[str]:
    """Return this processor's instruction sets, of those that decide the precision and the engine."""
    capabilities = torch.cpu.get_capabilities()
    return [name for name in _INSTRUCTION_SETS if capabilities.get(name)]


def has_unused_gpu() -> bool:
    return NVIDIA_DEVICE.exists() and not torch.cuda.is_available()


def claim_card(cards: Sequence[str], folder: Path) -> tuple[int, FileLock]:
    """Return the index of the GPU that the fewest processes hold, and a lock that holds it for this process.

    A card's holders lock `CARD-0.lock`, `CARD-1.lock` and so on. Every card's 0 is tried before any card's 1.
    """
    folder.mkdir(exist_ok=True)
    for holders in itertools.count():
        for index, card in enumerate(cards):
            lock = FileLock(folder / f"{card}-{holders}.lock", timeout=0, thread_local=False)
            with suppress(Timeout):
                lock.acquire()
                return index, lock
    raise AssertionError("The loop has no end.")


def _card_names() -> list[str]:
    """Return the GPUs' UUIDs, since an index means another card under another CUDA_VISIBLE_DEVICES."""
    return [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]


def _lock_folder() -> Path:
    return Path(tempfile.gettempdir(), f"joganic-gpus-{getpass.getuser()}")


@cache  # The cache keeps the lock until the process ends. A forked process has another id, and claims its own card.
def _held_card(process_id: int) -> tuple[int, FileLock]:
    return claim_card(_card_names(), _lock_folder())


@contextmanager
def holding_cards(own: torch.device, count: int) -> Iterator[list[int]]:
    """Yield the indices of `count` GPUs: this process's `own`, and then the least used others, which are held."""
    if own.type != "cuda":
        yield list(range(count))
        return
    names = _card_names()
    cards = [own.index]
    with ExitStack() as locks:
        while len(cards) < count:
            others = [index for index in range(len(names)) if index not in cards]
            choice, lock = claim_card([names[index] for index in others], _lock_folder())
            locks.callback(lock.release)
            cards.append(others[choice])
        yield cards


@cache
def _log_once(level: int, message: str) -> None:
    log.log(level, message)


@dataclass(frozen=True)
class Hardware:
    """What the user asked for. The device is chosen when it is first used, so that this can be sent to a worker."""

    wanted_device: str = "auto"
    wanted_precision: str = "auto"
    wanted_engine: str = "auto"
    card: int | None = None  # A GPU's index. None takes the one that the fewest of this user's processes hold.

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
            return self._take_gpu()
        if has_unused_gpu():
            _log_once(logging.WARNING, f"Using the CPU, since torch cannot use this machine's GPU. {GPU_ADVICE}")
        elif torch.backends.mps.is_available():
            _log_once(logging.INFO, "Using the CPU. `--device mps` tries this machine's GPU.")
        return torch.device("cpu")

    def _take_gpu(self) -> torch.device:
        index = self.card
        if index is None:
            index = _held_card(os.getpid())[0] if torch.cuda.device_count() > 1 else 0
        torch.cuda.set_device(index)
        torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN's attention plans for half a second at each new shape.
        return torch.device("cuda", index)

    @cached_property
    def dtype(self) -> torch.dtype:
        """Return the precision of matrix products. Emulated bfloat16 is avoided, since it is slower than float32."""
        if self.wanted_precision != "auto":
            return getattr(torch, self.wanted_precision)
        if self.device.type == "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        if self.device.type == "cpu" and any(name.endswith("bf16") for name in processor_features()):
            return torch.bfloat16
        return torch.float32

    def autocast(self) -> AbstractContextManager[object]:
        if self.dtype == torch.float32:
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, self.dtype)

    def freeze(self, model: Module, matrices: Iterable[nn.Parameter] = ()) -> Module:
        """Return the model ready for inference. Its layers and `matrices` are cast now, and not at every call."""
        model.to(self.device).eval().requires_grad_(False)
        for module in model.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                if parametrize.is_parametrized(module):
                    parametrize.remove_parametrizations(module, "weight")
                module.to(self.dtype)
        for matrix in matrices:
            matrix.data = matrix.data.to(self.dtype)
        return model

    def matrix_rate(self, seconds: float) -> float:
        """Return the device's operations a second on large square matrices, measured for about `seconds`."""
        side = 2048 if self.device.type == "cpu" else 8192
        x = torch.randn(side, side, device=self.device, dtype=self.dtype)
        product = x @ x
        product[0, 0].item()  # Reading a number waits for a GPU to finish.
        started = time.perf_counter()
        count = 0
        while time.perf_counter() - started < seconds:
            torch.mm(x, x, out=product)[0, 0].item()
            count += 1
        return count * 2 * side**3 / (time.perf_counter() - started)

    def describe(self) -> str:
        return f"{self.device.type} {dtype_name(self.dtype)}"
