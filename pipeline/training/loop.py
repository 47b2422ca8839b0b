"""The training loop: steps, validation, curves, checkpoints."""

import logging
import math
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from statistics import fmean

import torch
from more_itertools import chunked
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from models.decoder import Decoder
from models.objective import Losses, Objective
from models.optimizer import BertAdam, warmup_then_decay
from pipeline.runtime.cores import cores
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.progress import progress
from pipeline.runtime.shared_memory import loaders_that_fit
from pipeline.settings.training import TrainingSettings
from pipeline.training.checkpoint import History, load_checkpoint, save_checkpoint, trained_tensors
from pipeline.training.examples import Batch, Examples, schedule
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder

log = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 300.0
_LONGEST_EPOCH = 4_096  # steps; Transform and Tell validates every 65,536 examples
_CURVE_POINTS = 200
_MAX_SKIPPED = 20
_GPU_LOADERS = 4


def checkpoint_interval(saving: float) -> float:
    """In seconds. It is longer if `saving` one would otherwise take over 2% of the time."""
    return CHECKPOINT_SECONDS * max(1.0, saving / 6)


class Trainer:
    def __init__(
        self,
        decoder: Decoder,
        train: Examples,
        val: Examples,
        settings: TrainingSettings,
        hardware: Hardware,
        rank: int = 0,
    ) -> None:
        self.train, self.val, self.settings, self.hardware = train, val, settings, hardware
        self.decoder = decoder.to(hardware.device)
        self.objective = Objective(decoder, settings.train_components)
        self.rank, self.processes = rank, settings.train_processes
        self._shared: nn.Module = self.objective
        if self.processes > 1:
            self._shared = DistributedDataParallel(self.objective, find_unused_parameters=True)
        per_epoch = math.ceil(len(train) / settings.batch_size)
        self.steps = settings.steps or math.ceil(settings.epochs * per_epoch)
        self.validate_every = settings.validate_every or min(per_epoch, _LONGEST_EPOCH)

        groups = [
            {"params": parameters, "scale": scale} for parameters, scale in decoder.parameter_groups() if parameters
        ]
        # The paper's optimiser takes large first steps, which suits only a decoder that is trained from scratch.
        self.optimizer = (
            torch.optim.AdamW(groups, settings.learning_rate, betas=(0.9, 0.98), fused=True)
            if decoder.fine_tuned
            else BertAdam(groups, settings.learning_rate)
        )
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
        self.best: dict[str, Tensor] = {}
        self.history = History()
        self._skipped = 0
        self._board: SummaryWriter | None = None

    def fit(self, run: RunFolder) -> History:
        """Train, resuming from the run's checkpoint if it has one, and leave the best weights in the decoder."""
        if run.checkpoint.exists():
            self.best, self.history = load_checkpoint(run.checkpoint, self.decoder, self.optimizer)
            if self.history.scaler:  # only float16 has one, and the precision may have changed
                self.scaler.load_state_dict(self.history.scaler)
            log.info("Resuming from step %d of %d", self.history.step, self.steps)
        history, settings, due = self.history, self.settings, time.monotonic() + CHECKPOINT_SECONDS
        order = schedule(
            self.train.rows, settings.batch_size, settings.seed, history.step, self.steps, settings.hide_position
        )
        with ExitStack() as stack:
            advance: Callable[[int], object] | None = None
            if self.rank == 0:
                self._board = stack.enter_context(SummaryWriter(run.tensorboard, purge_step=history.step + 1))
                advance = stack.enter_context(progress("Training", self.steps, "steps", history.step))
            for batch in self.timed(self.loader(self.train, order)):
                self.step(batch)
                if advance:
                    advance(1)
                if history.step % self.validate_every == 0 or history.step == self.steps:
                    self._validate()
                if settings.patience and history.stale_validations >= settings.patience:
                    break
                if self.rank == 0 and (began := time.monotonic()) >= due:
                    history.scaler = self.scaler.state_dict()
                    save_checkpoint(run.checkpoint, self.decoder, self.optimizer, self.best, history)
                    due = time.monotonic() + checkpoint_interval(time.monotonic() - began)
        self.decoder.load_state_dict(self.best, strict=False)
        return history

    def timed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        asked = time.perf_counter()
        for batch in batches:
            waited = time.perf_counter() - asked
            self.history.waited += waited
            self.history.seconds += waited
            yield batch
            asked = time.perf_counter()

    @cached_property
    def _loader_workers(self) -> int:
        workers = self.settings.loader_workers
        if workers < 0:  # on a CPU they would only take cores from the training
            spare = max(0, cores() // self.processes - 1)
            workers = min(_GPU_LOADERS, spare) if self.hardware.device.type == "cuda" else 0
        if not workers:
            return 0
        longest = max(range(len(self.train)), key=lambda index: self.train.rows[index].length)
        return loaders_that_fit(workers, len(pickle.dumps(self.train[[longest]])) * self.settings.batch_size)

    def loader(self, examples: Examples, order: Iterable[list[int]]) -> Iterable[Batch]:
        workers, cuda = self._loader_workers, self.hardware.device.type == "cuda"
        # A process that a short batch leaves with nothing must still take part, so it repeats an example.
        own = (batch[self.rank :: self.processes] or batch[:1] for batch in order)
        return DataLoader(examples, batch_size=None, sampler=own, num_workers=workers, pin_memory=cuda)

    def _losses(self, batch: Batch, objective: nn.Module) -> Losses:
        device = self.hardware.device
        with self.hardware.autocast():
            context = batch.context.to(device, self.hardware.dtype)
            return objective(context, *(x.to(device, non_blocking=True) for x in (batch.captions, batch.templates)))

    def _summed(self, *values: Tensor) -> Tensor:
        """Each value, added up over the processes. It stays on the device, so the host need not wait for it."""
        totals = torch.stack([value.detach().float() for value in values])
        if self.processes > 1:
            distributed.all_reduce(totals)
        return totals

    def step(self, batch: Batch) -> None:
        history, began = self.history, time.perf_counter()
        # Seeded at each step, so that a checkpoint needs no random state.
        torch.manual_seed((self.settings.seed * 2**32 + history.step * self.processes + self.rank + 1) % 2**63)
        rate = self.settings.learning_rate * warmup_then_decay(history.step, self.steps, self.settings.warmup)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["scale"]
        self.objective.train()
        losses = self._losses(batch, self._shared)
        rows = losses.tokens.new_full((), len(batch.captions))
        sums = self._summed(losses.caption * losses.tokens, losses.tokens, losses.components * rows, rows)
        # Gradients are averaged over the processes. These weights make that the gradient of the whole batch.
        total = self.processes * (losses.caption * (losses.tokens / sums[1]) + losses.components * (rows / sums[3]))
        self.scaler.scale(total).backward()
        bits, tokens, component_sum, all_rows = sums.tolist()
        history.step += 1
        if not math.isfinite(bits + component_sum):
            self.optimizer.zero_grad()
            self._skipped += 1
            log.warning("Step %d is skipped: its loss is not finite", history.step)
            if self._skipped >= min(_MAX_SKIPPED, self.steps // 2):
                raise JoganicError("Training has diverged. Lower --learning-rate, or try --precision float32.")
            return
        self._skipped = 0
        self.scaler.unscale_(self.optimizer)
        if self.decoder.fine_tuned:
            torch.nn.utils.clip_grad_norm_(self.decoder.parameters(), 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        history.seconds += time.perf_counter() - began

        history.recent.append((bits / tokens, component_sum / all_rows))
        if history.step % math.ceil(self.steps / _CURVE_POINTS) == 0:
            caption, components = map(fmean, zip(*history.recent, strict=True))
            self._plot(train_loss=caption, component_loss=components, learning_rate=rate)
            history.recent.clear()

    def _plot(self, **values: float) -> None:
        for name, value in values.items():
            self.history.curve.append((self.history.step, name, value))
            if self._board is not None:
                self._board.add_scalar(name, value, self.history.step)

    @torch.no_grad()
    def validation_loss(self) -> float:
        self.objective.eval()
        order = sorted(range(len(self.val)), key=lambda index: self.val.rows[index].length)
        if self.settings.hide_position:
            order += [~index for index in order]
        bits = tokens = torch.zeros((), device=self.hardware.device)
        for number, batch in enumerate(self.loader(self.val, list(chunked(order, self.settings.batch_size)))):
            torch.manual_seed(number)  # every validation mixes guidance alike
            losses = self._losses(batch, self.objective)
            bits, tokens = bits + losses.caption * losses.tokens, tokens + losses.tokens
        bits, tokens = self._summed(bits, tokens).tolist()
        return bits / tokens

    def _validate(self) -> None:
        history = self.history
        if not len(self.val):
            history.best_step = history.step
            return
        loss = self.validation_loss()
        self._plot(val_loss=loss)
        if self.rank == 0:
            log.info("Step %d of %d: validation loss %.3f bits a token", history.step, self.steps, loss)
        history.stale_validations += 1
        if math.isfinite(loss) and (history.best_loss is None or loss < history.best_loss):
            history.best_loss, history.best_step, history.stale_validations = loss, history.step, 0
            self.best = {}  # freed first: it is as large as the model
            if history.step < self.steps:
                self.best = {name: value.to("cpu", copy=True) for name, value in trained_tensors(self.decoder).items()}
