"""Time, peak memory and open files of every stage of `tiny`, at two sizes of a generated archive.

    python -m benchmarks.scale 10000 100000

Each stage runs in a process of its own. Its time is that in the `stages` table, which leaves out Python's start.
"""

import argparse
import compileall
import io
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from PIL import Image

from pipeline.text_tables import aligned
from tasks.engine.stage import graph
from tests.building import Desk
from tests.knowledge_files import write_vectors

PHOTOS_AN_ARTICLE = 4
OPTIONS = {"batch_size": 64, "epochs": 0.25, "guidance": "auto", "max_caption_tokens": 8}
_WORDS = ["ferry", "bridge", "council", "school", "opens", "closes", "waits", "near", "river", "market", "crew", "the"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    files: int


def generate(desk: Desk, photos: int) -> None:
    """Every photo, caption and article differs from the others, so that nothing is reused."""
    chance = random.Random(0)
    names = ["".join(chance.choices("aeiklmnorst", k=5)).title() for _ in range(2000)]
    desk.source.parent.mkdir(parents=True)
    write_vectors(desk.vectors, _WORDS, sorted(set(names)))
    with desk.source.open("w") as file:
        for number in range(photos):
            if number % PHOTOS_AN_ARTICLE == 0:
                name, words = chance.choice(names), " ".join(chance.choices(_WORDS, k=10))
                article = f"Mayor {name} said on day {number} that {words}."
            jpeg = io.BytesIO()
            Image.frombytes("RGB", (16, 16), chance.randbytes(768)).save(jpeg, "JPEG")
            (desk.source.parent / f"{number}.jpg").write_bytes(jpeg.getvalue())
            print(json.dumps({"article": article, "image": f"{number}.jpg", "caption": f"{name} {number}"}), file=file)


def measure(desk: Desk, stage: str) -> Cost:
    command = [sys.executable, "-m", "luigi", "--module", "tasks", stage, *desk.flags(**OPTIONS)]
    with (desk.folder / "log").open("w") as log:
        process, files, kilobytes = subprocess.Popen(command, stderr=log), 0, 0
    while process.poll() is None:
        with suppress(OSError, IndexError):
            # Not ru_maxrss, which starts from this process's own size.
            kilobytes = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            files = max(files, len(list(Path(f"/proc/{process.pid}/fd").iterdir())))
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError((desk.folder / "log").read_text())
    seconds = sum(row.seconds for row in desk.executions() if row.stage == stage)
    return Cost(seconds, kilobytes / 1024, files)


def idle(desk: Desk, repeats: int = 9) -> str:
    """Commands that find nothing to do, against the two imports that they cannot avoid."""
    for package in ("tasks", "pipeline", "warehouse"):  # as installing does, whatever PYTHONDONTWRITEBYTECODE says
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    python, flags = sys.executable, desk.flags(**OPTIONS)
    commands = {
        "import luigi, pyarrow.parquet": [python, "-c", "import luigi, pyarrow.parquet"],
        "BuildFeatures": [python, "-m", "luigi", "--module", "tasks", "BuildFeatures", *flags],
        "joganic status": [str(Path(python).with_name("joganic")), "status", *flags],
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds[name].append(time.perf_counter() - started)
    least = median(next(iter(seconds.values())))
    rows = [
        [name, f"{median(each):.2f}", f"{min(each):.2f} to {max(each):.2f}", f"{median(each) / least:.2f}"]
        for name, each in seconds.items()
    ]
    return aligned([["nothing to do", "seconds", "spread", "ratio"], *rows], left=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs=2)
    parser.add_argument("--keep", type=Path, help="a new folder to build in, which is left afterwards")
    arguments = parser.parse_args()
    costs: dict[str, list[Cost]] = {}
    for photos in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            desk = Desk((arguments.keep or Path(scratch)) / str(photos))
            generate(desk, photos)
            for task in graph(desk.task(**OPTIONS)):
                costs.setdefault(task.task_family, []).append(cost := measure(desk, task.task_family))
                print(photos, task.task_family, cost, file=sys.stderr, flush=True)
            print(f"{photos:,} photos\n{idle(desk)}\n", flush=True)
    rows = [["stage", "seconds", "ratio", "peak MB", "ratio", "open files"]]
    for stage, (small, large) in costs.items():
        seconds = f"{small.seconds:.1f}, {large.seconds:.1f}", f"{large.seconds / small.seconds:.1f}"
        memory = f"{small.megabytes:.0f}, {large.megabytes:.0f}", f"{large.megabytes / small.megabytes:.2f}"
        rows.append([stage, *seconds, *memory, f"{small.files}, {large.files}"])
    print(aligned(rows, left=1))


if __name__ == "__main__":
    main()
