"""DownloadImages against img2dataset, from a loopback server, with and without 100 ms of latency.

    python -m venv img2dataset-env && img2dataset-env/bin/pip install img2dataset
    python -m benchmarks.download PHOTOS_FOLDER img2dataset-env/bin/img2dataset

Both get the same cores, the same number of requests at once, and a shorter side of 256 pixels at JPEG quality 95.
Each rate is that of the whole command, less the time that it takes for a single photo.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.speed.subset import enlarged
from pipeline.runtime.cores import cores
from pipeline.text_tables import aligned
from tests.servers import reply, serve
from warehouse.layout import DataDir
from warehouse.tables.schemas import STAGES

AT_ONCE = 64


def ours(urls, folder, _):
    source = folder / "records.jsonl"
    source.write_text("".join(json.dumps({"article": "A story.", "image": url}) + "\n" for url in urls))
    flags = f"--allow-private-hosts true --download-threads {AT_ONCE} --host-connections {AT_ONCE}".split()
    task = [sys.executable, "-m", "luigi", "--module", "tasks", "DownloadImages"]
    seconds = _run([*task, "--source", source, "--data-dir", folder / "data", *flags])
    (row,) = (row for row in STAGES.read(DataDir(folder / "data").tables) if row.stage == "DownloadImages")
    return seconds, row.computed


def theirs(urls, folder, program):
    (folder / "urls.txt").write_text("\n".join(urls))
    flags = {
        **{"url_list": folder / "urls.txt", "output_folder": folder / "out", "output_format": "webdataset"},
        **{"image_size": 256, "resize_mode": "keep_ratio", "resize_only_if_bigger": True, "encode_quality": 95},
        **{"processes_count": cores(), "thread_count": AT_ONCE // cores()},
        "number_sample_per_shard": -(-len(urls) // cores()),
    }
    seconds = _run([program, *(f"--{name}={value}" for name, value in flags.items())])
    return seconds, sum(json.loads(path.read_text())["successes"] for path in folder.glob("out/*_stats.json"))


def _run(command):
    started = time.perf_counter()
    # Without this, a library of img2dataset's asks the internet for its newest version.
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1"})
    return time.perf_counter() - started


def _seconds(side, urls, program):
    with tempfile.TemporaryDirectory() as scratch:
        seconds, stored = side(urls, Path(scratch), program)
    if stored != len(urls):
        raise RuntimeError(f"{side.__name__} stored {stored} of {len(urls)} photos")
    return seconds


def _late(route, seconds):
    def answer(handler):
        time.sleep(seconds)
        route(handler)

    return answer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("img2dataset")
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    small = [path.read_bytes() for path in sorted(arguments.photos.glob("*.jpg"))[:200]]
    sets = {"as they are": (small, 3000), "2,048 pixels": ([enlarged(jpeg) for jpeg in small[:20]], 500)}
    rows = [["photos", "latency", "img2dataset", "ours", "ratio", "spread"]]
    for name, (jpegs, count) in sets.items():
        for latency in (0.0, 0.1):
            routes = {f"/{n}.jpg": _late(reply(jpegs[n % len(jpegs)]), latency) for n in range(count)}
            with serve(routes) as server:
                urls, rates = [server.url(path) for path in routes], {theirs: [], ours: []}
                for _ in range(arguments.repeats):
                    for side, own in rates.items():
                        whole, start = (_seconds(side, some, arguments.img2dataset) for some in (urls, urls[:1]))
                        own.append((count - 1) / (whole - start))
            ratios = [a / b for a, b in zip(rates[ours], rates[theirs], strict=True)]
            means = [fmean(own) for own in rates.values()]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            rows.append([name, f"{latency:g} s", *(f"{m:.0f}/s" for m in means), f"{means[1] / means[0]:.2f}", spread])
            print(*rows[-1], file=sys.stderr, flush=True)
    print(aligned(rows, left=1))


if __name__ == "__main__":
    main()
