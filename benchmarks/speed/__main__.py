"""Time our stages and their rivals in turn, and print the ratio of their rates for each kind of work."""

import argparse
import gc
import json
import os
import sys
import tempfile
from pathlib import Path

import tasks  # noqa: F401  Importing it sets the process up as a build does.

# isort: split
import torch

from benchmarks.speed import peers
from benchmarks.speed.encoders import Encoders, paper_settings
from benchmarks.speed.generation import generate_newsroom, generate_paper
from benchmarks.speed.measuring import Bench, now
from benchmarks.speed.subset import choose
from benchmarks.speed.training import cached_examples, cold_loader_rate, train
from pipeline.features.registry import FEATURES
from pipeline.runtime.hardware import Hardware, processor_features
from pipeline.settings import resolve
from pipeline.text_tables import aligned
from warehouse.errors import JoganicError

# For each older kind of processor: the libraries' own switches, and the instruction sets that it lacks.
_LIMITS = {
    "vnni": ({"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI", "MKL_ENABLE_INSTRUCTIONS": "AVX512_E1"}, ("bf16", "amx")),
    "avx2": (
        {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"},
        ("bf16", "amx", "avx512", "vnni"),
    ),
}


def limit_processor(limit):
    """Make this process behave as on an older processor. The libraries read their switches early, so it restarts."""
    switches, lacking = _LIMITS[limit]
    if any(os.environ.get(name) != value for name, value in switches.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | switches)
    capabilities = torch.cpu.get_capabilities()
    remaining = {name: value for name, value in capabilities.items() if not any(part in name for part in lacking)}
    torch.cpu.get_capabilities = lambda: remaining


def against_peers(bench):
    precision = bench.hardware.wanted_precision
    newsroom = resolve({"preset": "newsroom", "precision": precision})
    paper = resolve({"preset": "base", "precision": precision}) if bench.quick else paper_settings(bench)
    comparisons = [
        ("articles_peer", peers.articles, "text", paper),
        ("images_peer", peers.images, "image", paper),
        ("articles_peer_newsroom", peers.articles, "text", newsroom),
        ("images_peer_newsroom", peers.images, "image", newsroom),
        ("passages_peer_newsroom", peers.passages, "passages", newsroom),
    ]
    for name, make_case, feature, settings in comparisons:
        peers.compare(name, make_case(FEATURES[feature].encoder(settings, None), bench), bench)
        gc.collect()


def against_stock(bench):
    encoders = Encoders(bench)
    encoders.time_images()
    encoders.time_our_articles()
    examples = cached_examples(encoders)
    for part in (train, generate_paper, generate_newsroom):
        part(bench, encoders, examples)
        gc.collect()
    figures = bench.results.figures
    figures["article_reuse"] = figures["photos"] / figures["articles"]
    figures["speed_an_article"] = bench.results.ratio("articles") / figures["article_reuse"]
    figures["cache_size"] = sum(encoders.stored_bytes.values()) / sum(encoders.float16_bytes.values())
    figures["cold_loader_examples_a_second"] = cold_loader_rate(encoders, examples)


def describe(hardware):
    processor = torch.cuda.get_device_name() if torch.cuda.is_available() else torch.cpu.get_capabilities()["cpu_name"]
    return f"{processor} ({' '.join(processor_features())}), {torch.get_num_threads()} threads, {hardware.describe()}"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", default="", help="By default the built-in sample, whose articles are short")
    parser.add_argument("--json", default="", help="A file to write the figures to")
    parser.add_argument(
        "--quick", action="store_true", help="Smaller models, fewer engines, and by default no baseline"
    )
    parser.add_argument("--only", choices=("peers", "stock"), help="Against other engines, or the stock baseline")
    parser.add_argument("--limit", choices=("", *_LIMITS), default="", help="Behave as a processor with only this")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--precision", default="auto", choices=("auto", "float32", "bfloat16", "float16"))
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    if arguments.limit:
        limit_processor(arguments.limit)
    started = now()
    hardware = Hardware("auto", arguments.precision)
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
        pairs = choose(arguments.source, Path(scratch) / "source", arguments.seed)
        bench = Bench(pairs, Path(scratch), hardware, arguments.repeats, arguments.quick, arguments.limit)
        if arguments.only != "stock":
            against_peers(bench)
        if arguments.only == "stock" or not (arguments.only or arguments.quick):
            against_stock(bench)

    results = bench.results
    report = {
        "ratios": {name: results.ratio(name) for name in results.rates},
        "spread": {name: results.spread(name) for name in results.rates},
        "rates": results.rates,
        "agreement": results.agreement,
        "figures": results.figures,
        "hardware": describe(hardware),
        "seconds": now() - started,
    }
    if arguments.json:
        Path(arguments.json).parent.mkdir(parents=True, exist_ok=True)
        Path(arguments.json).write_text(json.dumps(report, indent=1))
    for name, value in (*results.figures.items(), *results.agreement.items()):
        print(f"{name}: {value}")
    rows = [["work", "ratio", "spread"]]
    for name in results.rates:
        lowest, highest = results.spread(name)
        rows.append([name, f"{results.ratio(name):.2f}", f"{lowest:.2f} to {highest:.2f}"])
    print(aligned(rows, left=1))
    print(f"{report['hardware']}; {report['seconds']:.0f} s")
    if differing := [name for name, check in results.agreement.items() if not check["holds"]]:
        sys.exit(f"ERROR: the outputs differ from the baseline's: {', '.join(differing)}")


if __name__ == "__main__":
    try:
        main()
    except JoganicError as error:
        sys.exit(f"ERROR: {error}")
