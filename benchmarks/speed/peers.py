"""Each encoder against the fastest other engine, or "peer".

Both sides are given the same tensors, which need no padding, and return the same features. A peer runs the stock
network at each precision that it offers, and counts only where it meets our own bound.
"""

import copy
import gc
import logging
import statistics
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.speed.measuring import now, ratios
from models.context import BOS, EOS
from models.mstr import SPAN_TOKENS
from pipeline.photos.prepare import prepare_photo
from pipeline.runtime.engine import IMAGE_COSINE, TEXT_COSINE, Applied, OpenVinoEngine, Precision, centred_cosine
from pipeline.runtime.hardware import dtype_name, processor_features

_SPANS = 4
_QUICK_PHOTOS = 8
_PASSAGES = 32
_PASSAGE_CHARACTERS = 220


class Case(NamedTuple):
    inputs: Tensor
    ours: Callable[[], Tensor]
    runs_on: str
    stock: nn.Module
    inputs_for_a_core: int  # How many inputs a peer with a stream for each core is given at once.
    least_cosine: float


def _through_engine(encoder, inputs):
    batches = [inputs] if encoder.engine.wants_batches else inputs.split(1)
    return lambda: torch.cat(encoder.engine.map(batches))


def articles(encoder, bench):
    ids = encoder.tokenise("\n".join(dict.fromkeys(pair.text for pair in bench.pairs))).ids
    inner = SPAN_TOKENS - 2
    repeated = ids * (1 + _SPANS * inner // len(ids))
    inputs = torch.tensor([[BOS, *repeated[span * inner : (span + 1) * inner], EOS] for span in range(_SPANS)])
    stock = Applied(encoder.load(), lambda model, ids: model(input_ids=ids).last_hidden_state)
    return Case(inputs, _through_engine(encoder, inputs), encoder.runs_on, stock, 1, TEXT_COSINE)


def images(encoder, bench):
    pairs = bench.pairs[:_QUICK_PHOTOS] if bench.quick else bench.pairs
    inputs = encoder.pixels([prepare_photo(pair.jpeg).jpeg for pair in pairs])
    stock = Applied(encoder.load(), encoder.encode)
    return Case(inputs, _through_engine(encoder, inputs), encoder.runs_on, stock, 1, IMAGE_COSINE)


def passages(encoder, bench):
    text = " ".join(dict.fromkeys(pair.text for pair in bench.pairs))
    starts = [index * len(text) // _PASSAGES for index in range(_PASSAGES)]
    inputs = encoder.ids([text[start : start + _PASSAGE_CHARACTERS] for start in starts])
    stock = Applied(encoder.load(), lambda model, ids: F.normalize(model(input_ids=ids).pooler_output.float(), dim=-1))
    return Case(inputs, partial(encoder.vectors, inputs), encoder.runs_on, stock, 4, TEXT_COSINE)


def _torch(case, dtype, is_compiled):
    network = case.stock
    if is_compiled:
        torch.compiler.reset()  # After eight graphs of one function it would stop compiling.
        network = torch.compile(copy.deepcopy(network), options={"freezing": True})

    def run():
        with torch.autocast(case.inputs.device.type, dtype, enabled=dtype != torch.float32):
            return network(case.inputs)

    return run


def _openvino(case, precision):
    """Return a run with a stream for each core, as OpenVINO's throughput hint has it, and with fixed shapes."""
    batches = case.inputs.split(case.inputs_for_a_core)
    engine = OpenVinoEngine(case.stock, batches[0], None, precision)
    return lambda: torch.cat(engine.map(batches))


def _onnx(case, folder, is_rounded):
    import onnx
    import onnxruntime
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    onnxruntime.disable_telemetry_events()
    path = folder / "model.onnx"
    torch.onnx.export(case.stock, (case.inputs,), path, input_names=["x"], dynamo=False)
    if is_rounded:  # Its plain `quantize_dynamic` rounds a whole tensor on one scale, and is far outside the bound.
        logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
        quantiser = MatMulNBitsQuantizer(onnx.load(path), bits=8, block_size=128, is_symmetric=True, accuracy_level=4)
        quantiser.process()
        onnx.save(quantiser.model.model, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it would spin through our turn.
    session = onnxruntime.InferenceSession(path, options)
    return lambda: torch.from_numpy(session.run(None, {"x": case.inputs.numpy()})[0])


def _peers(case, bench):
    """Yield each peer's name, with a function that prepares it."""
    dtypes = list(dict.fromkeys((bench.hardware.dtype, torch.float32)))
    for dtype in dtypes[:1] if bench.quick else dtypes:
        yield f"torch {dtype_name(dtype)}", partial(_torch, case, dtype, is_compiled=False)
        if not bench.quick:
            yield f"torch.compile {dtype_name(dtype)}", partial(_torch, case, dtype, is_compiled=True)
    if bench.hardware.device.type != "cpu":
        return
    has_linear_layers = any(isinstance(module, nn.Linear) for module in case.stock.modules())
    precisions = [Precision(dtype) for dtype in dtypes]
    if has_linear_layers and any(name.endswith("vnni") for name in processor_features()):
        precisions += [Precision(bench.hardware.dtype, group) for group in (128, 32)]
    for precision in precisions:
        yield f"OpenVINO {precision}", partial(_openvino, case, precision)
    if not bench.quick and bench.limit != "avx2":  # ONNX Runtime has no switch that would keep it from AVX-512.
        yield "ONNX Runtime float32", partial(_onnx, case, bench.folder, is_rounded=False)
        if has_linear_layers:
            yield "ONNX Runtime int8", partial(_onnx, case, bench.folder, is_rounded=True)


def _take_turns(peer, case, turns):
    rates = {"baseline": [], "ours": []}
    for _ in range(turns):
        for side, run in (("baseline", peer), ("ours", case.ours)):
            started = now()
            run()
            rates[side].append(len(case.inputs) / (now() - started))
    return rates


@torch.no_grad()
def compare(name, case, bench):
    """Record our rates against those of the peer that we do worst against."""
    case = case._replace(stock=case.stock.to(bench.hardware.device), inputs=case.inputs.to(bench.hardware.device))
    exact = case.stock(case.inputs).cpu()
    bench.results.agree(name, centred_cosine(case.ours().cpu(), exact), case.least_cosine)
    figures = {"ours": case.runs_on}
    rates = {}
    for peer_name, prepare in _peers(case, bench):
        with warnings.catch_warnings(action="ignore"):
            peer = prepare()
            cosine = centred_cosine(peer().cpu(), exact)
            figures[peer_name] = {"cosine": round(cosine, 5)}
            if cosine >= case.least_cosine:
                rates[peer_name] = _take_turns(peer, case, bench.repeats)
                figures[peer_name]["ratio"] = round(statistics.median(ratios(rates[peer_name])), 3)
        print(f"{name}: {peer_name} {figures[peer_name]}", file=sys.stderr, flush=True)
        del peer
        gc.collect()
    fastest = min(rates, key=lambda peer_name: figures[peer_name]["ratio"])
    bench.results.rates[name] = rates[fastest]
    bench.results.figures[name] = figures | {"fastest other": fastest}
