"""Whole commands against the first release's, in turn: `python -m benchmarks.release CHECKOUT SOURCE SCRATCH`.

CHECKOUT holds that release's code, and SOURCE is JSON Lines with a test article of six photos. What SCRATCH holds
is used again, except by the part `build`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

_COLD = """
import os, random, sys, time
import pyarrow.parquet as pq
from warehouse.layout import DataDir
data = DataDir.at(sys.argv[1])
(store,) = (each for each in data.stores() if each.folder.parent.name == "article_features")
keys = sorted(set(pq.read_table(data.root / "tables/samples").column("text_key").to_pylist()))
random.Random(0).shuffle(keys)
for path in store.folder.glob("*.lmdb"):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
started = time.perf_counter()
for key in keys:
    store[key]
print(time.perf_counter() - started)
"""


def run(checkout, program, *words):
    """Seconds, and the output."""
    command, started = [Path(sys.executable).with_name(program), *map(str, words)], time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - started, done.stdout


def compare(name, turns, theirs, ours):
    first, second = map(median, zip(*((theirs(), ours()) for _ in range(turns)), strict=True))
    print(f"{name}: the first release {first:.2f} s, ours {second:.2f} s, ratio {first / second:.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkout", "source", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--parts", default="build,cold,caption,generate")
    parser.add_argument("--limit", default="0", help="Articles of the part `build`")
    arguments = parser.parse_args()
    old, new, source, scratch = arguments.checkout, Path.cwd(), arguments.source, arguments.scratch
    parts = arguments.parts.split(",")

    def luigi(code, task, folder, *more):
        return run(code, "luigi", "--module", "tasks", task, "--source", source, "--data-dir", scratch / folder, *more)[
            0
        ]

    def both(name, turns, measure):
        compare(name, turns, lambda: measure(old, "old"), lambda: measure(new, "new"))

    def build(code, folder):
        shutil.rmtree(scratch / folder, ignore_errors=True)
        return luigi(code, "BuildFeatures", folder, "--limit", arguments.limit)

    def generate(code, folder):
        shutil.rmtree(scratch / f"{folder}-run", ignore_errors=True)
        shutil.copytree(scratch / "run", scratch / f"{folder}-run", symlinks=True)
        return luigi(code, "GenerateCaptions", f"{folder}-run", "--run", "newsroom", *small[2:4], "--guidance", "auto")

    if "build" in parts:
        both("BuildFeatures", 1, build)
    if "cold" in parts:
        both("cold reads", 3, lambda code, _: float(run(code, "python", "-c", _COLD, scratch / "old")[1]))
    small = ("--preset", "newsroom", "--limit", "40", "--epochs", "3")
    if not (scratch / "run").exists() and {"caption", "generate"} & {*parts}:
        luigi(old, "TrainDecoder", "run", *small)
    if "caption" in parts:
        articles = defaultdict(list)
        for record in map(json.loads, source.open(encoding="utf-8")):
            articles[record["article"], record["split"]].append(source.parent / record["image"])
        (text, _), photos = next(each for each in articles.items() if each[0][1] == "test" and len(each[1]) == 6)
        (story := scratch / "story.txt").write_text(text, encoding="utf-8")

        def caption(code, _=None):
            return run(code, "joganic", "caption", photos[0], story, "--data-dir", scratch / "run")[0]

        both("caption", 3, caption)
        for way in ("newsroom", "rules"):
            words = ("desk", story, *photos, "--out", scratch / way, "--data-dir", scratch / "run", "--run", way)
            compare(
                f"six photos by {way}, against one", 1, lambda: caption(old), lambda w=words: run(new, "joganic", *w)[0]
            )
    if "generate" in parts:
        both("GenerateCaptions", 1, generate)


if __name__ == "__main__":
    main()
