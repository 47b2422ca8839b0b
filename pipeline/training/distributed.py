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

import torch
from torch import distributed

from models.decoder import Decoder
from pipeline.runtime.cores import cores
from pipeline.runtime.hardware import Hardware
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


def watch(others: Sequence[BaseProcess], over: threading.Event, grace: float = _GRACE_SECONDS) -> None:
    """End this process if another has failed and it is still waiting. A wait in NCCL cannot be interrupted."""
    running = {process.sentinel: process for process in others}
    while running and not over.is_set():
        for process in [running.pop(each) for each in wait(list(running), 1)]:  # type: ignore[arg-type]
            if not over.wait(grace) and process.exitcode:
                log.error("A training process ended with status %d. Run the same command to resume.", process.exitcode)
                for each in others:
                    each.kill()
                os._exit(1)


def fit(
    decoder: Decoder, train: Examples, val: Examples, settings: TrainingSettings, hardware: Hardware, run: RunFolder
) -> History:
    count = settings.train_processes
    if count == 1:
        return Trainer(decoder, train, val, settings, hardware).fit(run)
    if count > settings.batch_size or (hardware.device.type == "cuda" and count > torch.cuda.device_count()):
        raise JoganicError(f"--train-processes {count} exceeds --batch-size or the number of GPUs. Lower it.")
    # The others build an empty decoder: DistributedDataParallel sends them this one's weights.
    work = pickle.dumps((decoder.config, train, val, settings, hardware, run))
    threads, over = torch.get_num_threads(), threading.Event()
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
        rendezvous, spawn = Path(scratch) / "meeting", multiprocessing.get_context("spawn")
        others = [spawn.Process(target=_start_rank, args=(rank, rendezvous, work)) for rank in range(1, count)]
        try:
            for process in others:
                process.start()
            threading.Thread(target=watch, args=(others, over), daemon=True).start()
            return _train_rank(0, rendezvous, decoder, train, val, settings, hardware, run)
        finally:
            over.set()
            torch.set_num_threads(threads)
            for process in others:
                process.kill()
                process.join()


def _start_rank(rank: int, rendezvous: Path, work: bytes) -> None:
    config, *rest = pickle.loads(work)
    _train_rank(rank, rendezvous, empty_decoder(config), *rest)


def _train_rank(
    rank: int,
    rendezvous: Path,
    decoder: Decoder,
    train: Examples,
    val: Examples,
    settings: TrainingSettings,
    hardware: Hardware,
    run: RunFolder,
) -> History:
    hardware = dataclasses.replace(hardware, card=rank)
    cuda, count = hardware.device.type == "cuda", settings.train_processes
    torch.set_num_threads(max(1, cores() // count))
    distributed.init_process_group("nccl" if cuda else "gloo", rendezvous.as_uri(), _TIMEOUT, count, rank)
    try:
        return Trainer(decoder, train, val, settings, hardware, rank).fit(run)
    finally:
        distributed.destroy_process_group()
