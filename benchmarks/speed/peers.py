"""Each encoder against the fastest other engine, on the same model and inputs.

Every engine is tried at each precision that it offers here, and counts only where it meets our own bound. No input
needs padding, so that only the arithmetic is compared.
"""

import copy
import gc
import statistics
import sys
import warnings
from functools import partial

import torch
from transformers import AutoModel

from benchmarks.speed.measuring import now
from models.context import BOS, EOS
from models.mstr import SPAN_TOKENS
from pipeline.features.text import has_decoder
from pipeline.photos.prepare import prepare_photo
from pipeline.runtime.engine import IMAGE_COSINE, TEXT_COSINE, Applied, OpenVinoEngine, centred_cosine
from pipeline.runtime.hardware import dtype_name

_SPANS, _PASSAGES, _PASSAGE_CHARACTERS = 4, 32, 220


def _torch(network, inputs, dtype, compiled):
    torch.compiler.reset()  # after eight graphs of one function it would stop compiling
    network = torch.compile(copy.deepcopy(network), options={"freezing": True}) if compiled else network

    def run():
        with torch.autocast(inputs.device.type, dtype if dtype != torch.float32 else None, dtype != torch.float32):
            return network(inputs)

    return run


def _onnx(network, inputs, folder, eight_bit):
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    path, options = folder / "model.onnx", onnxruntime.SessionOptions()
    onnxruntime.disable_telemetry_events()
    if eight_bit:  # from the file that the float32 one has written
        quantize_dynamic(path, path := folder / "int8.onnx", ["MatMul"], per_channel=True, reduce_range=True)
    else:
        torch.onnx.export(network, (inputs,), path, input_names=["x"], dynamo=False)
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would spin through our turn
    session = onnxruntime.InferenceSession(path, options)
    return lambda: torch.from_numpy(session.run(None, {"x": inputs.numpy()})[0])


def _openvino(network, inputs, dtype, each):
    """With a stream for each core, as its throughput hint has it."""
    engine = OpenVinoEngine(network, inputs[:each], None, dtype)
    return lambda: torch.cat(engine.map(inputs.split(each)))


def _peers(network, inputs, each, hardware, folder, quick):
    for dtype in dict.fromkeys((hardware.dtype, torch.float32)):
        name = dtype_name(dtype)
        yield f"torch {name}", partial(_torch, network, inputs, dtype, False)
        if not quick:
            yield f"torch.compile {name}", partial(_torch, network, inputs, dtype, True)
        if hardware.device.type == "cpu":
            yield f"OpenVINO {name}", partial(_openvino, network, inputs, dtype, each)
    if hardware.device.type == "cpu":
        yield "ONNX Runtime float32", partial(_onnx, network, inputs, folder, False)
        if not quick and any(isinstance(each, torch.nn.Linear) for each in network.modules()):
            yield "ONNX Runtime int8", partial(_onnx, network, inputs, folder, True)


def _rate(run, count):
    started = now()
    run()
    return count / (now() - started)


@torch.no_grad()
def _compare(name, ours, runs_on, network, inputs, each, least, bench):
    """`each` is the inputs that a stream takes at once. Our turns alternate with each peer's."""
    hardware, results = bench.hardware, bench.results
    network, inputs = network.to(hardware.device), inputs.to(hardware.device)
    exact, rates, found = network(inputs).cpu(), {}, {"ours": runs_on}
    results.agree(name, centred_cosine(ours(), exact), least)
    for peer, make in _peers(network, inputs, each, hardware, bench.folder, bench.quick):
        with warnings.catch_warnings(action="ignore"):
            run = make()
            cosine = centred_cosine(run().cpu(), exact)
        found[peer] = {"cosine": round(cosine, 5)}
        if cosine >= least:
            turns = [[_rate(side, len(inputs)) for side in (run, ours)] for _ in range(bench.turns)]
            rates[peer] = dict(zip(("baseline", "ours"), map(list, zip(*turns, strict=True)), strict=True))
            found[peer]["ratio"] = round(
                statistics.fmean(rates[peer]["ours"]) / statistics.fmean(rates[peer]["baseline"]), 3
            )
        print(f"{name}: {peer} {found[peer]}", file=sys.stderr, flush=True)
        del run
        gc.collect()
    found["fastest other"] = min(rates, key=lambda peer: found[peer]["ratio"])
    results.rates[name], results.figures[name] = rates[found["fastest other"]], found


def articles(name, encoder, bench):
    tokens = encoder.tokenise("\n".join(dict.fromkeys(pair.text for pair in bench.pairs))).ids
    inner = SPAN_TOKENS - 2
    spans = torch.tensor(tokens * (1 + _SPANS * inner // len(tokens)))[: _SPANS * inner].view(_SPANS, inner).tolist()
    model = AutoModel.from_pretrained(encoder.folder, dtype=torch.float32)
    model = model.get_encoder() if has_decoder(encoder.config) else model
    stock = Applied(model, lambda model, ids: model(input_ids=ids).last_hidden_state)
    inputs = torch.tensor([[BOS, *span, EOS] for span in spans])
    _compare(name, lambda: torch.stack(encoder.read(spans)), encoder.runs_on, stock, inputs, 1, TEXT_COSINE, bench)


def images(name, encoder, bench):
    """Our time includes decoding the JPEGs, and the peers' does not."""
    jpegs = [prepare_photo(pair.jpeg).jpeg for pair in bench.pairs[: bench.photos]]
    inputs, stock = encoder.pixels(jpegs), Applied(encoder.load(), encoder.encode)
    _compare(name, lambda: encoder.grids(jpegs), encoder.runs_on, stock, inputs, 1, IMAGE_COSINE, bench)


def passages(name, encoder, bench):
    text = " ".join(dict.fromkeys(pair.text for pair in bench.pairs))
    starts = range(0, len(text) - _PASSAGES, len(text) // _PASSAGES - 1)[:_PASSAGES]
    texts = [text[start : start + _PASSAGE_CHARACTERS] for start in starts]
    stock = Applied(
        encoder.siglip.whole_model().text_model,
        lambda model, ids: torch.nn.functional.normalize(model(input_ids=ids).pooler_output.float(), dim=-1),
    )
    _compare(name, lambda: encoder.vectors(texts), encoder.runs_on, stock, encoder.ids(texts), 4, TEXT_COSINE, bench)
