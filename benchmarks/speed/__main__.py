"""Run the baseline and our stages in turn, at the `paper` preset's sizes, and print each ratio of their rates."""

import argparse
import gc
import json
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import tasks  # noqa: F401  (it sets the process up as a build does)

# isort: split
import torch

from benchmarks.speed import peers
from benchmarks.speed.encoders import Encoders
from benchmarks.speed.generation import generate_newsroom, generate_paper
from benchmarks.speed.measuring import Results, now
from benchmarks.speed.subset import choose
from benchmarks.speed.training import cached_examples, cold_loader_rate, train
from pipeline.features.registry import FEATURES
from pipeline.runtime.hardware import Hardware, processor_features
from pipeline.settings import resolve
from pipeline.text_tables import aligned
from warehouse.errors import JoganicError
from warehouse.layout import DataDir


def against_peers(bench, paper):
    """The quick form takes `base`'s encoders for the paper's."""
    base, newsroom = (
        resolve({"preset": name, "precision": bench.hardware.wanted_precision}) for name in ("base", "newsroom")
    )
    for name, compare, feature, settings in (
        ("articles_peer", peers.articles, "text", base if bench.quick else paper),
        ("images_peer", peers.images, "image", base if bench.quick else paper),
        ("articles_peer_newsroom", peers.articles, "text", newsroom),
        ("images_peer_newsroom", peers.images, "image", newsroom),
        ("passages_peer_newsroom", peers.passages, "passages", newsroom),
    )[: 4 if bench.quick else None]:
        compare(name, FEATURES[feature].encoder(settings, None), bench)
        gc.collect()


def measure(arguments, hardware, folder):
    results, pairs = Results(), choose(arguments.source, folder / "source", arguments.seed)
    encoders = Encoders(pairs, DataDir(folder), hardware, results)
    if arguments.only != "stock":
        sizes = {"quick": arguments.quick, "turns": 1 + arguments.repeats, "photos": 8 if arguments.quick else None}
        against_peers(
            SimpleNamespace(hardware=hardware, results=results, pairs=pairs, folder=folder, **sizes), encoders.settings
        )
    if arguments.only == "peers" or arguments.quick:
        return results
    encoders.images(arguments.repeats)
    encoders.our_articles()
    examples = cached_examples(encoders)
    for part in (train, generate_paper, generate_newsroom):
        part(encoders, examples, arguments.repeats)
        gc.collect()
    figures, (ours, float16) = results.figures, map(sum, zip(*encoders.sizes.values(), strict=True))
    figures["article_reuse"] = figures["photos"] / figures["articles"]
    figures["speed_an_article"] = results.ratio("articles") / figures["article_reuse"]
    figures["cache_size"] = ours / float16
    figures["cold_loader_examples_a_second"] = cold_loader_rate(encoders, examples)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", default="", help="By default the built-in sample, whose articles are short")
    parser.add_argument("--json", default="", help="A file to write the figures to")
    parser.add_argument("--quick", action="store_true", help="Only smaller encoders, against fewer engines")
    parser.add_argument("--only", choices=("peers", "stock"), help="Against other engines, or the stock baseline")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--precision", default="auto", choices=("auto", "float32", "bfloat16", "float16"))
    arguments, started = parser.parse_args(), now()
    if arguments.json:
        Path(arguments.json).parent.mkdir(parents=True, exist_ok=True)
    hardware = Hardware("auto", arguments.precision)
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
        results = measure(arguments, hardware, Path(scratch))
    processor = torch.cuda.get_device_name() if torch.cuda.is_available() else torch.cpu.get_capabilities()["cpu_name"]
    features = " ".join(processor_features())
    report = {
        "ratios": {name: results.ratio(name) for name in results.rates},
        "spread": {name: results.spread(name) for name in results.rates},
        "rates": results.rates,
        "agreement": results.agreement,
        "figures": results.figures,
        "hardware": f"{processor} ({features}), {torch.get_num_threads()} threads, {hardware.describe()}",
        "seconds": now() - started,
    }
    if arguments.json:
        Path(arguments.json).write_text(json.dumps(report, indent=1))
    rows = [
        [name, f"{ratio:.2f}", "{:.2f} to {:.2f}".format(*results.spread(name))]
        for name, ratio in report["ratios"].items()
    ]
    print(aligned([["work", "ratio", "spread"], *rows], left=1))
    for part in ("figures", "agreement"):
        print(*(f"{name}: {value}" for name, value in report[part].items()), sep="\n")
    print(f"{report['hardware']}; {report['seconds']:.0f} s")
    if differing := [name for name, check in results.agreement.items() if not check["holds"]]:
        sys.exit(f"ERROR: the outputs differ from the baseline's: {', '.join(differing)}")


if __name__ == "__main__":
    try:
        main()
    except JoganicError as error:
        sys.exit(f"ERROR: {error}")
