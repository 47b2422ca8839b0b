"""Running a torch network on OpenVINO, with its usage reporting off. Nothing else may import OpenVINO."""

import logging
import queue
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # else the import below sends an event

import openvino  # noqa: E402

__all__ = ["compiled", "openvino"]
PRECISIONS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}


@contextmanager
def _quietly() -> Iterator[None]:
    """The tracer warns of sizes, which are checked afterwards. The converter would leave a log handler of its own."""
    root, placeholder = logging.getLogger(), logging.NullHandler()
    level, filters = root.level, [*root.filters]
    root.addHandler(placeholder)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeHandler(placeholder)
        root.setLevel(level)
        root.filters = filters


def compiled(
    network: nn.Module, example: Tensor, free_axis: int | None, dtype: torch.dtype, streams: int
) -> Callable[[Tensor], Tensor]:
    """A function for `streams` threads to call at once. Inputs have the example's shape, but for the `free_axis`."""
    shape = openvino.PartialShape([-1 if axis == free_axis else size for axis, size in enumerate(example.shape)])
    with _quietly():
        traced = torch.jit.trace(network, example, check_trace=False)
        graph = openvino.convert_model(traced, example_input=example, input=[shape])
    config = {
        "INFERENCE_PRECISION_HINT": PRECISIONS[dtype],
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,  # it must round nothing of its own accord
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": streams,
        "ENABLE_CPU_PINNING": False,  # or workers that share a machine would all take its first cores
    }
    model, idle = openvino.Core().compile_model(graph, "CPU", config), queue.SimpleQueue[openvino.InferRequest]()
    for _ in range(streams):
        idle.put(model.create_infer_request())

    def run(x: Tensor) -> Tensor:
        request = idle.get()
        try:
            request.start_async(x.numpy())
            request.wait()
            return torch.tensor(request.get_output_tensor().data)
        finally:
            idle.put(request)

    return run
