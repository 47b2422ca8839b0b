"""Engines, which run a frozen encoder: OpenVINO on an x86 processor if it stays close to float32, and else torch."""

import logging
import queue
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.runtime.hardware import Hardware, dtype_name, processor_features
from warehouse.errors import JoganicError
from warehouse.items.features import LEVELS, Quantised

log = logging.getLogger(__name__)

# An engine's features must have at least this centred cosine with those of float32. `make bench` checks that they do.
TEXT_COSINE = 0.999
IMAGE_COSINE = 0.995
# A `Probe` asks for more, since rounding harms real articles and photos more than its own few inputs.
TEXT_PROBE_COSINE = 0.9991
IMAGE_PROBE_COSINE = 0.9965
_LEAST_PARAMETERS = 5_000_000  # A smaller network would take longer to convert than to run.
_OPENVINO_PRECISIONS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}


class Applied(nn.Module):
    """A network as a function from one tensor to another, which is `call(network, x)`."""

    def __init__(self, network: nn.Module, call: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.network = network
        self.call = call
        self.eval().requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return self.call(self.network, x)


class Probe(NamedTuple):
    """The inputs on which an engine must match float32. They are fixed, so that no feature depends on the archive."""

    batches: list[Tensor]
    least_cosine: float
    free_axis: int | None = None  # The axis on which later inputs may differ in size.
    spares_first_layers: bool = False  # Whether 8 bits must stay out of the first layers, even if the probe passes.

    def tracing_input(self) -> Tensor:
        """Return the first batch flipped or cut short, so that a graph that fits only its traced input is caught."""
        if self.free_axis is None:
            return self.batches[0].flip(-2)
        return self.batches[0].narrow(self.free_axis, start=0, length=2)


def centred_cosine(approximate: Tensor, exact: Tensor) -> float:
    """Return the mean cosine of the rows less each channel's mean, since a few large channels would hide any error."""
    exact = exact.flatten(0, -2)
    mean = exact.mean(0)
    return float(F.cosine_similarity(approximate.flatten(0, -2).float() - mean, exact - mean).mean())


class TorchEngine:
    """Runs one batch at a time, on a GPU or on all the cores."""

    wants_batches = True

    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        self.name = hardware.describe()
        self._network = hardware.freeze(network)
        self._hardware = hardware

    def map(self, items: Iterable[Any], prepare: Callable[[Any], Tensor] = torch.as_tensor) -> list[Tensor]:
        """Return the network's float32 output for each batch `prepare(item)`. The outputs stay on the device."""
        with torch.inference_mode(), self._hardware.autocast():
            return [self._network(prepare(item).to(self._hardware.device)).float() for item in items]


def import_openvino() -> Any:
    """Return OpenVINO with its usage reporting off. Nothing else may import it, since a plain import sends an event."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the tracer's warnings of sizes, which the probe checks, and keep the converter from changing the logging."""
    root = logging.getLogger()
    level = root.level
    filters = list(root.filters)
    placeholder = logging.NullHandler()  # The converter adds a handler of its own if the root has none.
    root.addHandler(placeholder)
    disabled_level = root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled_level)
        root.removeHandler(placeholder)
        root.setLevel(level)
        root.filters = filters


class _EightBitWeights(nn.Module):
    """A linear layer whose weights are stored as 8-bit codes, with a step and a zero point for each output.

    OpenVINO recognises this form. It then rounds the inputs too, and multiplies integers.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        low = layer.weight.amin(1, keepdim=True).clamp_max(0)
        high = layer.weight.amax(1, keepdim=True).clamp_min(0)
        self.step = (high - low).clamp_min(1e-8) / 255
        self.zero = (-low / self.step).round().to(torch.uint8)
        self.codes = (layer.weight / self.step + self.zero).round().clamp(0, 255).to(torch.uint8)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, (self.codes.float() - self.zero.float()) * self.step, self.bias)


def _linear_layers(network: nn.Module) -> list[tuple[str, nn.Linear]]:
    # A subclass is left out, since torch's own attention reads the weights of its output layer directly.
    return [(name, module) for name, module in network.named_modules() if type(module) is nn.Linear]


class Precision(NamedTuple):
    """How OpenVINO computes. With a `group`, the linear layers multiply in 8 bits and the rest in `dtype`."""

    dtype: torch.dtype
    group: int = 0  # The number of input channels that are rounded on one scale. Smaller groups are slower and closer.
    spares_first_layers: bool = False  # An error in the first sixth of the layers grows through all the others.

    def __str__(self) -> str:
        if not self.group:
            return dtype_name(self.dtype)
        layers = "most" if self.spares_first_layers else "all"
        return f"{dtype_name(self.dtype)} with {layers} layers in int8 (groups of {self.group})"


@contextmanager
def _rounding_weights(network: nn.Module, precision: Precision) -> Iterator[None]:
    """Give the network 8-bit weights inside the `with` block, in the layers where `precision` asks for them."""
    layers = _linear_layers(network) if precision.group else []
    if precision.spares_first_layers:
        layers = layers[len(layers) // 6 :]
    try:
        for name, layer in layers:
            network.set_submodule(name, _EightBitWeights(layer))
        yield
    finally:
        for name, layer in layers:
            network.set_submodule(name, layer)


class OpenVinoEngine:
    """Gives each core one input at a time, so that nothing is padded and no core waits for another."""

    wants_batches = False

    def __init__(self, network: nn.Module, example: Tensor, free_axis: int | None, precision: Precision) -> None:
        openvino = import_openvino()
        self.name = f"cpu {precision}, OpenVINO"
        self._streams = torch.get_num_threads()
        shape = [-1 if axis == free_axis else size for axis, size in enumerate(example.shape)]
        with _quietly(), _rounding_weights(network, precision):
            traced = torch.jit.trace(network, example, check_trace=False)
            graph = openvino.convert_model(traced, example_input=example, input=[openvino.PartialShape(shape)])
        config = {
            "INFERENCE_PRECISION_HINT": _OPENVINO_PRECISIONS[precision.dtype],
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": precision.group,
            "NUM_STREAMS": self._streams,
            "INFERENCE_NUM_THREADS": self._streams,
            "ENABLE_CPU_PINNING": False,  # Otherwise the workers that share a machine would all take its first cores.
        }
        model = openvino.Core().compile_model(graph, "CPU", config)
        self._idle_requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(self._streams):
            self._idle_requests.put(model.create_infer_request())

    def _run(self, x: Tensor) -> Tensor:
        request = self._idle_requests.get()
        try:
            request.start_async(x.numpy())
            request.wait()
            return torch.tensor(request.get_output_tensor().data)
        finally:
            self._idle_requests.put(request)

    def map(self, items: Iterable[Any], prepare: Callable[[Any], Tensor] = torch.as_tensor) -> list[Tensor]:
        """Return the network's float32 output for each batch `prepare(item)`. The cores share the preparing too."""
        torch_threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(self._streams, initializer=torch.set_num_threads, initargs=(1,))
        try:
            return list(pool.map(lambda item: self._run(prepare(item)), items))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(torch_threads)


Engine = TorchEngine | OpenVinoEngine


def may_use_openvino(hardware: Hardware) -> bool:
    return hardware.wanted_engine == "auto" and hardware.device.type == "cpu" and "avx2" in processor_features()


def _precisions(network: nn.Module, probe: Probe, hardware: Hardware) -> list[Precision]:
    """Return the precisions to try, the quickest first."""
    dtype = hardware.dtype
    features = processor_features()
    precisions = []
    # Integers are quicker only with VNNI's 8-bit dot product, and a processor with AMX is left to its bfloat16.
    gains_from_integers = any(name.endswith("vnni") for name in features) and "amx_bf16" not in features
    if gains_from_integers and hardware.wanted_precision == "auto" and _linear_layers(network):
        if not probe.spares_first_layers:
            precisions.append(Precision(dtype, group=128))
        precisions.append(Precision(dtype, group=128, spares_first_layers=True))
    precisions.append(Precision(dtype))
    if dtype != torch.float32:
        precisions.append(Precision(torch.float32))
    return precisions


@torch.no_grad()
def best_engine(network: Applied, make_probe: Callable[[], Probe], hardware: Hardware) -> Engine:
    """Return OpenVINO at the quickest precision that passes the probe, or else torch. `network` must be in float32."""
    parameters = sum(parameter.numel() for parameter in network.parameters())
    if not may_use_openvino(hardware) or parameters < _LEAST_PARAMETERS:
        return TorchEngine(network, hardware)
    probe = make_probe()
    exact = torch.cat([network(batch) for batch in probe.batches])
    for precision in _precisions(network, probe, hardware):
        try:
            engine = OpenVinoEngine(network, probe.tracing_input(), probe.free_axis, precision)
            cosine = centred_cosine(torch.cat(engine.map(probe.batches)), exact)
        except Exception as error:  # A converter has errors of many kinds, and torch still works.
            log.warning("Not using OpenVINO in %s, which failed: %s", precision, " ".join(str(error).split())[:200])
            continue
        if cosine >= probe.least_cosine:
            log.info("Encoding on %s, with a cosine of %.5f to float32", engine.name, cosine)
            return engine
        log.info("Not using %s, whose cosine to float32 is only %.5f", engine.name, cosine)
        del engine  # Its copy of the weights is freed before the next is made.
    return TorchEngine(network, hardware)


def quantise(vectors: Tensor) -> list[Quantised]:
    """Round each of [items, rows, width] as `Quantised.of` does, but on the device, so a GPU sends only bytes."""
    bounds = torch.stack([vectors.amin(1), vectors.amax(1)], 1).half()
    low, high = bounds.float().split(1, 1)
    scale = torch.where(high > low, torch.full_like(low, LEVELS) / (high - low), 0)
    codes = ((vectors - low) * scale).round().clamp(0, LEVELS).to(torch.uint8)
    if not bounds.isfinite().all():
        raise JoganicError("The encoder's output does not fit float16. Check its weights, or try --precision float32.")
    return [Quantised(*arrays) for arrays in zip(codes.cpu().numpy(), bounds.cpu().numpy(), strict=True)]
