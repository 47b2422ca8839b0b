"""Training on several processes with DistributedDataParallel. The calling process is the first of them."""

import datetime
import multiprocessing
import pickle
import tempfile
from pathlib import Path

import torch
from torch import distributed

from models.decoder import Decoder
from pipeline.decoder.loading import empty_decoder
from pipeline.settings.training import TrainingSettings
from pipeline.support.runtime.cores import cores
from pipeline.support.runtime.hardware import Hardware
from pipeline.train_decoder.checkpoint import History
from pipeline.train_decoder.examples import Examples
from pipeline.train_decoder.loop import Trainer
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder

_TIMEOUT = datetime.timedelta(minutes=20)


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
    threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
        rendezvous, spawn = Path(scratch) / "meeting", multiprocessing.get_context("spawn")
        others = [spawn.Process(target=_start_rank, args=(rank, rendezvous, work)) for rank in range(1, count)]
        try:
            for process in others:
                process.start()
            return _train_rank(0, rendezvous, decoder, train, val, settings, hardware, run)
        finally:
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
    cuda, count = hardware.device.type == "cuda", settings.train_processes
    torch.set_num_threads(max(1, cores() // count))
    if cuda:
        torch.cuda.set_device(rank)
    distributed.init_process_group("nccl" if cuda else "gloo", rendezvous.as_uri(), _TIMEOUT, count, rank)
    try:
        return Trainer(decoder, train, val, settings, hardware, rank).fit(run)
    finally:
        distributed.destroy_process_group()
