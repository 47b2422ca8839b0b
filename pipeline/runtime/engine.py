"""The quickest way to run a frozen encoder on this processor that stays close to float32."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.eight_bit import EightBitLinear, Moments, PairedEightBitLinear, calibrate
from models.kernels import has_onednn
from pipeline.runtime.hardware import Hardware, dtype_name, has_eight_bit_dot_product

log = logging.getLogger(__name__)
TEXT_COSINE, IMAGE_COSINE = 0.999, 0.995
_LEAST_PARAMETERS = 5_000_000  # a smaller network would take longer to prepare than to run
Run = Callable[[Tensor], Tensor]


class Trial(NamedTuple):
    """What an engine is made and checked with. The inputs are fixed, so that no feature depends on the archive."""

    calibration: Tensor
    check: Tensor  # another input, of another size if there is a `free_axis`
    least_cosine: float
    free_axis: int | None = None


class Applied(nn.Module):
    """A network as a function of one tensor."""

    def __init__(self, network: nn.Module, call: Callable[[Any, Tensor], Tensor]) -> None:
        super().__init__()
        self.network, self.call = network, call
        self.eval().requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return self.call(self.network, x)


def centred_cosine(found: Tensor, exact: Tensor) -> float:
    """The mean over rows, with each channel's mean taken away: a few large channels would hide any error."""
    found, exact = found.flatten(0, -2).float(), exact.flatten(0, -2)
    return float(F.cosine_similarity(found - exact.mean(0), exact - exact.mean(0)).mean())


@dataclass(frozen=True)
class Engine:
    name: str
    run: Run
    streams: int

    def map(self, inputs: Iterable[Any], prepare: Callable[[Any], Tensor] = lambda x: x) -> list[Tensor]:
        """Each core prepares and encodes one input at a time, so nothing is padded and no core waits for another."""

        def one(item: Any) -> Tensor:
            with torch.inference_mode():
                return self.run(prepare(item))

        threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(self.streams, initializer=torch.set_num_threads, initargs=(1,))
        try:
            return list(pool.map(one, inputs))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)


class _Way(NamedTuple):
    openvino: bool
    dtype: torch.dtype
    rounded: dict[str, Moments]  # the layers that multiply in 8 bits
    precision: str


def _ways(network: nn.Module, moments: dict[str, Moments], hardware: Hardware) -> Iterator[_Way]:
    """The quickest first."""
    if moments and hardware.wanted_precision == "auto":
        openvino = has_eight_bit_dot_product()
        yield _Way(openvino, hardware.dtype, moments, "int8")
        # The first layers decide which tokens get the largest channels, so a small error there can become a large one.
        # A layer that contracts reads those channels, and loses the most.
        shapes = {name: network.get_parameter(f"{name}.weight").shape for name in [*moments][len(moments) // 6 :]}
        most = {name: moments[name] for name, (outputs, inputs) in shapes.items() if outputs >= inputs}
        if 0 < len(most) < len(moments):
            yield _Way(openvino, hardware.dtype, most, f"int8 and {dtype_name(hardware.dtype)}")
    for dtype in dict.fromkeys((hardware.dtype, torch.float32)):
        yield _Way(True, dtype, {}, dtype_name(dtype))


def _made(network: nn.Module, way: _Way, trial: Trial, streams: int) -> Run:
    """It replaces the network's rounded layers."""
    for name, moments in way.rounded.items():
        kind = EightBitLinear if way.openvino else PairedEightBitLinear
        network.set_submodule(name, kind(network.get_submodule(name), moments))  # type: ignore[arg-type]
    if not way.openvino:
        return network
    from pipeline.runtime.openvino_engine import compiled

    example = trial.calibration if trial.free_axis is None else trial.calibration.narrow(trial.free_axis, 0, 2)
    return compiled(network, example, trial.free_axis, way.dtype, streams)


@torch.no_grad()
def best_engine(network: Applied, trial: Callable[[], Trial], hardware: Hardware) -> Engine | None:
    """The first way whose output is close enough. None leaves the network as it was, for plain torch to run."""
    if not (hardware.wanted_engine == "auto" and hardware.device.type == "cpu" and has_onednn()):
        return None
    if sum(each.numel() for each in network.parameters()) < _LEAST_PARAMETERS:
        return None
    given, streams = trial(), torch.get_num_threads()
    moments, exact = calibrate(network, given.calibration), network(given.check)
    plain = {name: network.get_submodule(name) for name in moments}
    for way in _ways(network, moments, hardware):
        name = f"cpu {way.precision}, {'OpenVINO' if way.openvino else 'oneDNN'}"
        try:
            engine = Engine(name, _made(network, way, given, streams), streams)
            cosine = centred_cosine(engine.map([given.check])[0], exact)
        except Exception as error:  # a converter has errors of many kinds, and plain torch still works
            log.warning("Not using %s, which failed: %s", name, " ".join(str(error).split())[:200])
        else:
            if cosine >= given.least_cosine:
                log.info("Encoding on %s, with a cosine of %.5f to float32", name, cosine)
                return engine
            log.info("Not using %s, whose cosine to float32 is only %.5f", name, cosine)
        for layer, module in plain.items():
            network.set_submodule(layer, module)
    return None
