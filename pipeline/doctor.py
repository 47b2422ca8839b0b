"""`joganic doctor`, which tries each thing that a build needs before hours depend on it.

Each check returns a few words on what it found. It raises `_Lacking` for a warning, or JoganicError for a failure.
"""

import socket
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.disk_estimates import free_bytes
from pipeline.features.registry import FEATURES
from pipeline.http.connections import Pools
from pipeline.labels import label_article, spacy_version
from pipeline.photos.originals import exiftool
from pipeline.runtime.cores import SHARED_MEMORY_ADVICE, cores, free_shared_bytes
from pipeline.runtime.engine import OpenVinoEngine, Precision, import_openvino, may_use_openvino
from pipeline.runtime.hardware import GPU_ADVICE, Hardware, dtype_name, has_unused_gpu, processor_features
from pipeline.scoring.meteor import has_java
from pipeline.settings import WEIGHTS, Settings, resolve
from pipeline.settings.weights import cached_revision
from pipeline.text_tables import readable_bytes
from warehouse.errors import JoganicError
from warehouse.layout import DataDir

_LEAST_DISK_BYTES = 10**9
_LEAST_SHARED_BYTES = 300 * 10**6
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Finding:
    check: str
    state: Literal["ok", "warning", "failed"]  # A build can go on after a warning.
    detail: str


class _Lacking(Exception):
    """A build works without it, but more slowly or doing less."""


def _arithmetic(x: Tensor) -> list[Tensor]:
    return [x @ x.mT, F.conv2d(x, x[..., :3, :3]), F.scaled_dot_product_attention(x, x, x)]


def _try_arithmetic(device: torch.device, dtype: torch.dtype, advice: str) -> None:
    """Compare the operations that the models rely on with their results in float32 on the CPU."""
    x = torch.randn(2, 4, 64, 64, generator=torch.Generator().manual_seed(0))
    try:
        results = [result.float().cpu() for result in _arithmetic(x.to(device, dtype))]
    except RuntimeError as error:
        raise JoganicError(f"{device} cannot compute in {dtype_name(dtype)} ({_first_line(error)}). {advice}") from None
    for result, exact in zip(results, _arithmetic(x), strict=True):
        if not (result - exact).norm() < 0.05 * exact.norm():  # A result that is not a number fails too.
            raise JoganicError(f"{device} gives wrong results in {dtype_name(dtype)}. {advice}")


def _device(settings: Settings) -> str:
    device = Hardware.of(settings.build).device
    _try_arithmetic(device, torch.float32, f"{GPU_ADVICE} Or use --device cpu.")
    if device.type == "cuda":
        return f"{torch.cuda.device_count()} x {torch.cuda.get_device_name(device)}"
    if settings.build.device == "auto" and has_unused_gpu():
        raise _Lacking(f"The CPU is used, since torch cannot use this machine's GPU. {GPU_ADVICE}")
    return f"cpu, {cores()} cores, {' '.join(processor_features())}" if device.type == "cpu" else device.type


def _precision(settings: Settings) -> str:
    hardware = Hardware.of(settings.build)
    _try_arithmetic(hardware.device, hardware.dtype, "Use --precision float32.")
    return dtype_name(hardware.dtype)


def _engine(settings: Settings) -> str:
    if not may_use_openvino(Hardware.of(settings.build)):
        return "torch"
    try:
        example = torch.ones(2, 2)
        OpenVinoEngine(nn.ReLU(), example, free_axis=None, precision=Precision(torch.float32)).map([example])
    except (ImportError, RuntimeError) as error:
        raise _Lacking(f"Encoding is slower without OpenVINO ({_first_line(error)}). Run `make env`.") from None
    return f"OpenVINO {import_openvino().get_version().partition('-')[0]}"


def _shared_memory(settings: Settings) -> str:
    free = free_shared_bytes()
    if free is None:
        return "no limit"
    if free < _LEAST_SHARED_BYTES and (settings.training.loader_workers > 0 or torch.cuda.is_available()):
        raise _Lacking(f"Only {readable_bytes(free)} is free, so fewer loaders will run. {SHARED_MEMORY_ADVICE}")
    return f"{readable_bytes(free)} free"


def _disk(settings: Settings) -> str:
    root = DataDir.at(settings.build.data_dir).root
    try:
        nearest_folder = next(path for path in (root, *root.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest_folder).close()
    except OSError as error:
        raise JoganicError(f"{root} cannot be written ({error.strerror}). Choose another --data-dir.") from None
    free = free_bytes(root)
    if free < _LEAST_DISK_BYTES:
        raise JoganicError(f"{root} has only {readable_bytes(free)} free. Run `joganic gc`, or use another --data-dir.")
    return f"{readable_bytes(free)} free for {root}; `joganic status` says how much a build needs"


def _models(settings: Settings) -> str:
    """Download the encoders' files if need be. The entity vectors are left out, since a build makes them."""
    names = sorted({"text", *settings.feature_names} - {"entities"})
    files = {file for name in names for file in FEATURES[name].encoder(settings, None).files}
    return f"{len(files)} files, {readable_bytes(sum(file.stat().st_size for file in files))}"


def _desk_models(settings: Settings) -> str:
    """Look for the models that `joganic desk` uses without a run. They are `newsroom`'s, whatever the preset here."""
    desk = resolve({"preset": "newsroom"})
    names = [desk.flat()[setting] for feature, setting in WEIGHTS.items() if feature != "text"]
    if missing := [name for name in names if not cached_revision(name)]:
        raise _Lacking(
            f"The desk has yet to download {' and '.join(missing)}. `joganic doctor --preset newsroom` does so now."
        )
    try:
        return ", ".join([*names, spacy_version(desk.labels.spacy_model)])
    except JoganicError as error:
        raise _Lacking(f"The desk cannot run yet. {error}") from None


def _spacy(settings: Settings) -> str:
    version = spacy_version(settings.labels.spacy_model)
    label_article("A sentence.", settings.labels.spacy_model)  # This only shows that the model runs.
    return version


def _java(settings: Settings) -> str:
    if not has_java():
        raise _Lacking("METEOR is left out of the scores. Install a Java runtime to have it.")
    return "runs"


def _exiftool(settings: Settings) -> str:
    try:
        return exiftool()[-1]  # The command ends with the program's path.
    except JoganicError as error:
        raise _Lacking(f"Only `joganic finish`, and the desk with raw files, need it. {error}") from None


def _proxy(settings: Settings) -> str:
    addresses = Pools(settings.download).proxies()
    for host, port in addresses:
        try:
            socket.create_connection((host, port), _CONNECT_SECONDS).close()
        except OSError as error:
            raise JoganicError(
                f"{host}:{port} does not answer ({error}). Correct HTTPS_PROXY and HTTP_PROXY."
            ) from None
    return ", ".join(f"{host}:{port} answers" for host, port in addresses) or "none is set"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


_CHECKS: dict[str, Callable[[Settings], str]] = {
    "device": _device,
    "precision": _precision,
    "engine": _engine,
    "shared memory": _shared_memory,
    "disk": _disk,
    "proxy": _proxy,
    "models": _models,
    "desk's models": _desk_models,
    "spaCy": _spacy,
    "Java": _java,
    "ExifTool": _exiftool,
}


def examine(settings: Settings) -> Iterator[Finding]:
    """Yield the finding of each check. One failure does not hide the next."""
    for name, check in _CHECKS.items():
        try:
            yield Finding(name, "ok", check(settings))
        except _Lacking as lack:
            yield Finding(name, "warning", str(lack))
        except (JoganicError, OSError, RuntimeError) as error:
            yield Finding(name, "failed", str(error))
