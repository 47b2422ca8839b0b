"""Training on several processes with DistributedDataParallel. The calling process is the first of them."""

import dataclasses
import datetime
import logging
import multiprocessing
import os
import pickle
import tempfile
import threading
from collections.abc import Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

import torch
from torch import distributed

from models.decoder import Decoder
from pipeline.runtime.cores import cores
from pipeline.runtime.hardware import Hardware, holding_cards
from pipeline.settings.training import TrainingSettings
from pipeline.training.checkpoint import History
from pipeline.training.examples import Examples
from pipeline.training.loop import Trainer
from pipeline.writers.loading import empty_decoder
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder

log = logging.getLogger(__name__)
_TIMEOUT = datetime.timedelta(minutes=20)
_GRACE_SECONDS = 15.0


class _Work(NamedTuple):
    """What every process is given."""

    train: Examples
    val: Examples
    settings: TrainingSettings
    hardware: Hardware
    run: RunFolder
    cards: list[int]  # The GPU of each process.
    rendezvous: Path  # The processes find each other through this file.


def fit(
    decoder: Decoder, train: Examples, val: Examples, settings: TrainingSettings, hardware: Hardware, run: RunFolder
) -> History:
    """Train the decoder on `--train-processes` processes, and leave the best weights in it."""
    count = settings.train_processes
    if count == 1:
        return Trainer(decoder, train, val, settings, hardware).fit(run)
    if count > settings.batch_size or (hardware.device.type == "cuda" and count > torch.cuda.device_count()):
        raise JoganicError(f"--train-processes {count} exceeds --batch-size or the number of GPUs. Lower it.")
    torch_threads = torch.get_num_threads()
    finished = threading.Event()
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch, holding_cards(hardware.device, count) as cards:
        work = _Work(train, val, settings, hardware, run, cards, Path(scratch) / "rendezvous")
        packed = pickle.dumps((decoder.config, work))
        others = [spawn.Process(target=_start_rank, args=(rank, packed)) for rank in range(1, count)]
        try:
            for process in others:
                process.start()
            threading.Thread(target=watch, args=(others, finished), daemon=True).start()
            return _train_rank(0, decoder, work)
        finally:
            finished.set()
            torch.set_num_threads(torch_threads)
            for process in others:
                process.kill()
                process.join()


def watch(others: Sequence[BaseProcess], finished: threading.Event, grace: float = _GRACE_SECONDS) -> None:
    """End this process if another has failed and this one still waits for it. A wait in NCCL cannot be interrupted."""
    running: dict[object, BaseProcess] = {process.sentinel: process for process in others}
    while running and not finished.is_set():
        for sentinel in wait([process.sentinel for process in running.values()], timeout=1):
            ended = running.pop(sentinel)
            if not finished.wait(grace) and ended.exitcode:
                log.error("A training process ended with status %d. Run the same command to resume.", ended.exitcode)
                for process in others:
                    process.kill()
                os._exit(1)


def _start_rank(rank: int, packed: bytes) -> None:
    """Train from an empty decoder, to which DistributedDataParallel sends the first process's weights."""
    config, work = pickle.loads(packed)
    _train_rank(rank, empty_decoder(config), work)


def _train_rank(rank: int, decoder: Decoder, work: _Work) -> History:
    count = work.settings.train_processes
    hardware = dataclasses.replace(work.hardware, card=work.cards[rank])
    backend = "nccl" if hardware.device.type == "cuda" else "gloo"
    torch.set_num_threads(max(1, cores() // count))
    distributed.init_process_group(backend, work.rendezvous.as_uri(), _TIMEOUT, world_size=count, rank=rank)
    try:
        return Trainer(decoder, work.train, work.val, work.settings, hardware, rank).fit(work.run)
    finally:
        distributed.destroy_process_group()
