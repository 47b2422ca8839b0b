"""Time, peak memory and open files of every stage of `tiny`, at two sizes of a generated archive.

    python -m benchmarks.scale 10000 100000

Each stage runs in a process of its own. Its time is processor time, less that of a build with nothing to do. `verify`
and `gc` come last, after a night on which one article has changed.
"""

import argparse
import compileall
import io
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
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
JOGANIC = str(Path(sys.executable).with_name("joganic"))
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
                name = chance.choice(names)
                words = " ".join(chance.choices(_WORDS, k=10))
                article = f"Mayor {name} said on day {number} that {words}."
            jpeg = io.BytesIO()
            Image.frombytes("RGB", (16, 16), chance.randbytes(768)).save(jpeg, "JPEG")
            (desk.source.parent / f"{number}.jpg").write_bytes(jpeg.getvalue())
            print(json.dumps({"article": article, "image": f"{number}.jpg", "caption": f"{name} {number}"}), file=file)


def _luigi(desk: Desk, task: str) -> list[str]:
    return [sys.executable, "-m", "luigi", "--module", "tasks", task, *desk.flags(**OPTIONS)]


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str], log_path: Path) -> Cost:
    seconds_before = _children_seconds()
    files = kilobytes = 0
    with log_path.open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    while process.poll() is None:
        with suppress(OSError, IndexError):
            # ru_maxrss would start from this process's own size.
            kilobytes = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            files = max(files, len(list(Path(f"/proc/{process.pid}/fd").iterdir())))
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(log_path.read_text())
    return Cost(_children_seconds() - seconds_before, kilobytes / 1024, files)


def stage_costs(desk: Desk) -> Iterator[tuple[str, Cost]]:
    log = desk.folder / "log"
    for task in graph(desk.task(**OPTIONS)):
        cost = measure(_luigi(desk, task.task_family), log)
        idle_cost = measure(_luigi(desk, task.task_family), log)
        yield task.task_family, cost._replace(seconds=max(0.1, cost.seconds - idle_cost.seconds))


def upkeep_costs(desk: Desk) -> Iterator[tuple[str, Cost]]:
    log = desk.folder / "log"
    desk.source.write_text(desk.source.read_text().replace("on day 0 ", "on the first day "))
    measure(_luigi(desk, "BuildFeatures"), log)
    for words in (["verify"], ["gc", "--grace=0"]):
        yield f"joganic {words[0]}", measure([JOGANIC, *words, f"--data-dir={desk.data.root}"], log)


def idle(desk: Desk, repeats: int = 9) -> str:
    """Time the commands that find nothing to do, against the two imports that they cannot avoid."""
    for package in ("tasks", "pipeline", "warehouse"):  # Installing does this, whatever PYTHONDONTWRITEBYTECODE says.
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    commands = {
        "import luigi, pyarrow.parquet": [sys.executable, "-c", "import luigi, pyarrow.parquet"],
        "BuildFeatures": _luigi(desk, "BuildFeatures"),
        "joganic status": [JOGANIC, "status", *desk.flags(**OPTIONS)],
    }
    timings: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            timings[name].append(time.perf_counter() - started)
    least = median(timings["import luigi, pyarrow.parquet"])
    rows = [["nothing to do", "seconds", "spread", "ratio"]]
    for name, seconds in timings.items():
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        rows.append([name, f"{median(seconds):.2f}", spread, f"{median(seconds) / least:.2f}"])
    return aligned(rows, left=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs=2)
    parser.add_argument("--keep", type=Path, help="a new folder to build in, which is left afterwards")
    arguments = parser.parse_args()
    costs: dict[str, list[Cost]] = {}

    def note(measured: Iterator[tuple[str, Cost]]) -> None:
        for stage, cost in measured:
            costs.setdefault(stage, []).append(cost)
            print(stage, cost, file=sys.stderr, flush=True)

    for photos in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            desk = Desk((arguments.keep or Path(scratch)) / str(photos))
            generate(desk, photos)
            note(stage_costs(desk))
            print(f"{photos:,} photos\n{idle(desk)}\n", flush=True)
            note(upkeep_costs(desk))
    rows = [["stage", "seconds", "ratio", "peak MB", "ratio", "open files"]]
    for stage, (small, large) in costs.items():
        seconds = f"{small.seconds:.1f}, {large.seconds:.1f}", f"{large.seconds / small.seconds:.1f}"
        memory = f"{small.megabytes:.0f}, {large.megabytes:.0f}", f"{large.megabytes / small.megabytes:.2f}"
        rows.append([stage, *seconds, *memory, f"{small.files}, {large.files}"])
    print(aligned(rows, left=1))


if __name__ == "__main__":
    main()
