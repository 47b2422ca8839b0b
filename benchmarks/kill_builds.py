"""Kill builds at seeded random moments, resume each, and compare it with an unbroken build.

    python -m benchmarks.kill_builds --kills 50

Each round starts from an empty data directory. Rounds go through the stages in turn, and the signal comes at a
random moment of the time that the stage took in the unbroken build. Entity vectors are imported, because
Wikipedia2Vec's own training cannot be seeded.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import luigi
import numpy as np

from tests.building import Desk
from warehouse.tables.schemas import CAPTIONS, SCORES, TABLES
from warehouse.upkeep.verify import verify

OPTIONS = {"steps": 12, "batch_size": 4, "image_batch": 2, "candidates": 2}
# These are loaded once, so that a round's time is the pipeline's own.
_PRELOADED = ["spacy", "gensim", "torch._dynamo", "transformers.models.roberta.modeling_roberta", "tests.building"]
_PRELOADED += ["pipeline.features.text_encoder", "pipeline.training.stage", "pipeline.scoring.baselines"]
_PRELOADED += ["pipeline.features.image_encoders", "pipeline.captioner"]


def _build(desk: Desk, stage: str | None, delay: float, sent: int, options: dict[str, Any]) -> None:
    from pipeline.training import loop
    from warehouse.items import store as items

    os.dup2(os.open(desk.folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    items.SHARD_SECONDS = loop.CHECKPOINT_SECONDS = 0.01  # Kills then meet shards and checkpoints being written.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    @luigi.Task.event_handler(luigi.Event.START)
    def arm(task: luigi.Task) -> None:
        if task.task_family == stage:
            threading.Timer(delay, os.kill, (os.getpid(), sent)).start()

    desk.build(**options)


def build_in_a_process(
    desk: Desk, stage: str | None = None, delay: float = 0, sent: int = 0, options: dict[str, Any] = OPTIONS
) -> int | None:
    """Build in another process, which is `sent` a signal `delay` seconds into a stage. Return its exit status."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    process = context.Process(target=_build, args=(desk, stage, delay, sent, options))
    process.start()
    process.join()
    return process.exitcode


def _results(desk: Desk) -> dict[str, Any]:
    return {
        "samples": desk.samples(),
        "features": {name: [np.asarray(a).tobytes() for a in arrays] for name, arrays in desk.features().items()},
        "weights": desk.task("TrainDecoder", **OPTIONS).result.digests,
        "captions": list(CAPTIONS.read(desk.data.tables)),
        "scores": list(SCORES.read(desk.data.tables)),
    }


def rounds(folder: Path, kills: int, seed: int, only: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
    """Yield what was done in each round, with whatever differs from the unbroken build."""
    desk = Desk(folder).furnish()
    chance = random.Random(seed)
    if build_in_a_process(desk):
        raise RuntimeError((folder / "log").read_text())
    expected = _results(desk)
    seconds = {row.stage: row.seconds for row in desk.executions()}
    stages = only or sorted(seconds)
    for number in range(kills):
        stage = stages[number % len(stages)]
        sent = chance.choice([signal.SIGKILL] * 3 + [signal.SIGINT])
        delay = chance.uniform(0, seconds[stage])
        shutil.rmtree(desk.data.root)
        while build_in_a_process(desk, stage, delay, sent) == 0:  # The build ended before the signal came.
            shutil.rmtree(desk.data.root)
            delay /= 2
        for table in TABLES.values():  # An analyst who reads now must meet no half-written file.
            list(table.read(desk.data.tables))
        faults = [f"damaged {fault.path}" for fault in verify(desk.data).faults]
        if build_in_a_process(desk):
            faults.append("did not resume: " + (folder / "log").read_text()[-2000:])
        else:
            faults += [name for name, result in _results(desk).items() if result != expected[name]]
        yield f"{sent.name} {delay:.3f} s into {stage}", faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for moment, faults in rounds(Path(scratch), arguments.kills, arguments.seed):
            print(f"{moment}: {'differs in ' + ', '.join(faults) if faults else 'same results'}", flush=True)
            if faults:
                failed += 1
    print(f"{arguments.kills - failed} of {arguments.kills} killed builds resumed to the unbroken build's results")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
