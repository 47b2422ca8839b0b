"""The training loop, with its validation, curves and checkpoints."""

import logging
import math
import pickle
import time
from collections.abc import Iterable, Iterator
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
from models.training import BertAdam, Losses, Objective, warmup_then_decay
from pipeline.runtime.cores import SHARED_MEMORY, SHARED_MEMORY_ADVICE, cores, free_shared_bytes
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.progress import progress
from pipeline.settings.training import TrainingSettings
from pipeline.text_tables import readable_bytes
from pipeline.training.checkpoint import History, load_checkpoint, save_checkpoint, trained_tensors
from pipeline.training.examples import Batch, Examples, Pick, schedule
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder

log = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 300.0
_MAX_STEPS_BETWEEN_VALIDATIONS = 4_096  # Transform and Tell validates every 65,536 examples.
_CURVE_POINTS = 200
_MAX_SKIPPED_STEPS = 20
_GPU_LOADERS = 4
_BATCHES_OF_A_LOADER = 4  # Two of its batches wait, one is being made, and one is being read.


def checkpoint_interval(saving_seconds: float) -> float:
    """Return the seconds until the next checkpoint, which are enough to keep saving below 2% of the time."""
    return CHECKPOINT_SECONDS * max(1.0, saving_seconds / 6)  # 6 seconds are 2% of CHECKPOINT_SECONDS.


def loaders_that_fit(wanted: int, batch_bytes: int) -> int:
    """Return how many of the `wanted` loader processes have room for their batches in shared memory."""
    free = free_shared_bytes()
    if free is None or free >= wanted * _BATCHES_OF_A_LOADER * batch_bytes:
        return wanted
    fitting = free // (_BATCHES_OF_A_LOADER * batch_bytes)
    shortage = f"{SHARED_MEMORY} has only {readable_bytes(free)} free"
    log.warning("Using %d of %d loader workers, since %s. %s", fitting, wanted, shortage, SHARED_MEMORY_ADVICE)
    return fitting


def _optimizer(decoder: Decoder, learning_rate: float) -> torch.optim.Optimizer:
    groups = [{"params": parameters, "scale": scale} for parameters, scale in decoder.parameter_groups() if parameters]
    if decoder.fine_tuned:  # The paper's optimiser takes large first steps, which would harm pretrained weights.
        return torch.optim.AdamW(groups, learning_rate, betas=(0.9, 0.98), fused=True)
    return BertAdam(groups, learning_rate)


class Trainer:
    """Trains a decoder in one process. Of several processes, each has a `rank`, and only rank 0 writes anything."""

    def __init__(
        self,
        decoder: Decoder,
        train: Examples,
        val: Examples,
        settings: TrainingSettings,
        hardware: Hardware,
        rank: int = 0,
    ) -> None:
        self.decoder = decoder.to(hardware.device)
        self.train = train
        self.val = val
        self.settings = settings
        self.hardware = hardware
        self.rank = rank
        self.processes = settings.train_processes
        self.objective = Objective(decoder, settings.train_components)
        self._training_objective: nn.Module = self.objective
        if self.processes > 1:
            self._training_objective = DistributedDataParallel(self.objective, find_unused_parameters=True)
        steps_in_epoch = math.ceil(len(train) / settings.batch_size)
        self.steps = settings.steps or math.ceil(settings.epochs * steps_in_epoch)
        self.validate_every = settings.validate_every or min(steps_in_epoch, _MAX_STEPS_BETWEEN_VALIDATIONS)
        self.optimizer = _optimizer(decoder, settings.learning_rate)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
        self.best_weights: dict[str, Tensor] = {}  # This is empty while the decoder's own weights are the ones to keep.
        self.history = History()
        self._skipped_steps = 0
        self._tensorboard: SummaryWriter | None = None

    def fit(self, run: RunFolder) -> History:
        """Train, resuming from the run's checkpoint if it has one, and leave the best weights in the decoder."""
        if run.checkpoint.exists():
            self.best_weights, self.history = load_checkpoint(run.checkpoint, self.decoder, self.optimizer)
            if self.history.scaler:  # Only float16 has one, and the precision may have changed.
                self.scaler.load_state_dict(self.history.scaler)
            log.info("Resuming from step %d of %d", self.history.step, self.steps)
        history = self.history
        settings = self.settings
        next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
        order = schedule(
            self.train.rows, settings.batch_size, settings.seed, history.step, self.steps, settings.hide_position
        )
        with ExitStack() as stack:
            if self.rank == 0:
                self._tensorboard = stack.enter_context(SummaryWriter(run.tensorboard, purge_step=history.step + 1))
                advance = stack.enter_context(progress("Training", self.steps, "steps", history.step))
            for batch in self.timed(self.loader(self.train, order)):
                self.step(batch)
                if history.step % self.validate_every == 0 or history.step == self.steps:
                    self._validate()
                if settings.patience and history.stale_validations >= settings.patience:
                    break
                if self.rank == 0:
                    advance(1)
                    if time.monotonic() >= next_checkpoint:
                        next_checkpoint = self._save_checkpoint(run)
        self.decoder.load_state_dict(self.best_weights, strict=False)
        return history

    def _save_checkpoint(self, run: RunFolder) -> float:
        """Save a checkpoint, and return the time at which the next is due."""
        started = time.monotonic()
        self.history.scaler = self.scaler.state_dict()
        save_checkpoint(run.checkpoint, self.decoder, self.optimizer, self.best_weights, self.history)
        return time.monotonic() + checkpoint_interval(time.monotonic() - started)

    def timed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield the batches, and record the time spent waiting for each."""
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
        if workers < 0 and self.hardware.device.type == "cuda":  # On a CPU they would only take cores from training.
            workers = min(_GPU_LOADERS, cores() // self.processes - 1)
        if workers <= 0:
            return 0
        longest = max(range(len(self.train)), key=lambda index: self.train.rows[index].length)
        example_bytes = len(pickle.dumps(self.train[[Pick(longest)]]))
        return loaders_that_fit(workers, example_bytes * self.settings.batch_size)

    def loader(self, examples: Examples, order: Iterable[list[Pick]]) -> Iterable[Batch]:
        """Return this process's share of each batch in `order`."""
        # A process that a short batch leaves with nothing must still take part, so it repeats an example.
        shares = (batch[self.rank :: self.processes] or batch[:1] for batch in order)
        on_gpu = self.hardware.device.type == "cuda"
        workers = self._loader_workers
        return DataLoader(examples, batch_size=None, sampler=shares, num_workers=workers, pin_memory=on_gpu)

    def _losses(self, batch: Batch, objective: nn.Module) -> Losses:
        device = self.hardware.device
        captions = batch.captions.to(device, non_blocking=True)
        templates = batch.templates.to(device, non_blocking=True)
        with self.hardware.autocast():
            return objective(batch.context.to(device, self.hardware.dtype), captions, templates)

    def _summed(self, *values: Tensor) -> Tensor:
        """Return each value added up over the processes. They stay on the device, so the host need not wait."""
        totals = torch.stack([value.detach().float() for value in values])
        if self.processes > 1:
            distributed.all_reduce(totals)
        return totals

    def _backward(self, batch: Batch) -> tuple[float, float]:
        """Compute the gradients. Return the mean losses of the caption and of the components, over all processes."""
        self.objective.train()
        losses = self._losses(batch, self._training_objective)
        captions = losses.tokens.new_full((), len(batch.captions))
        totals = self._summed(losses.caption * losses.tokens, losses.components * captions, losses.tokens, captions)
        # Gradients are averaged over the processes. These weights make that the gradient of the whole batch.
        _, _, all_tokens, all_captions = totals
        loss = losses.caption * (losses.tokens / all_tokens) + losses.components * (captions / all_captions)
        self.scaler.scale(self.processes * loss).backward()
        bits, component_loss, token_count, caption_count = totals.tolist()
        return bits / token_count, component_loss / caption_count

    def step(self, batch: Batch) -> None:
        history = self.history
        started = time.perf_counter()
        # Each step has its own seed, so that a checkpoint needs no random state.
        torch.manual_seed((self.settings.seed * 2**32 + history.step * self.processes + self.rank + 1) % 2**63)
        rate = self.settings.learning_rate * warmup_then_decay(history.step, self.steps, self.settings.warmup)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["scale"]
        losses = self._backward(batch)
        history.step += 1
        if not math.isfinite(sum(losses)):
            self._skip_step()
            return
        self._skipped_steps = 0
        self.scaler.unscale_(self.optimizer)
        if self.decoder.fine_tuned:  # The paper's optimiser clips the gradients itself.
            torch.nn.utils.clip_grad_norm_(self.decoder.parameters(), max_norm=1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        history.seconds += time.perf_counter() - started
        history.recent.append(losses)
        if history.step % math.ceil(self.steps / _CURVE_POINTS) == 0:
            caption_losses, component_losses = zip(*history.recent, strict=True)
            self._plot(train_loss=fmean(caption_losses), component_loss=fmean(component_losses), learning_rate=rate)
            history.recent.clear()

    def _skip_step(self) -> None:
        self.optimizer.zero_grad()
        self._skipped_steps += 1
        log.warning("Step %d is skipped: its loss is not finite", self.history.step)
        if self._skipped_steps >= min(_MAX_SKIPPED_STEPS, self.steps // 2):
            raise JoganicError("Training has diverged. Lower --learning-rate, or try --precision float32.")

    def _plot(self, **values: float) -> None:
        for name, value in values.items():
            self.history.curve.append((self.history.step, name, value))
            if self._tensorboard is not None:
                self._tensorboard.add_scalar(name, value, self.history.step)

    @torch.no_grad()
    def validation_loss(self) -> float:
        """Return the validation captions' loss, in bits a token."""
        self.objective.eval()
        by_length = sorted(range(len(self.val)), key=lambda row: self.val.rows[row].length)
        order = [Pick(row) for row in by_length]
        if self.settings.hide_position:
            order += [Pick(row, is_unplaced=True) for row in by_length]
        bits = tokens = torch.zeros((), device=self.hardware.device)
        for number, batch in enumerate(self.loader(self.val, list(chunked(order, self.settings.batch_size)))):
            torch.manual_seed(number)  # Every validation then mixes true and predicted guidance alike.
            losses = self._losses(batch, self.objective)
            bits = bits + losses.caption * losses.tokens
            tokens = tokens + losses.tokens
        all_bits, all_tokens = self._summed(bits, tokens).tolist()
        return all_bits / all_tokens

    def _validate(self) -> None:
        """Measure the validation loss. If it is the best so far, keep a copy of the weights, unless training ends."""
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
            history.best_loss = loss
            history.best_step = history.step
            history.stale_validations = 0
            self.best_weights.clear()  # The old copy is freed first, since it is as large as the model.
            if history.step < self.steps:
                for name, value in trained_tensors(self.decoder).items():
                    self.best_weights[name] = value.to("cpu", copy=True)
