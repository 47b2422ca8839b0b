"""Timing both sides in turn, and checking that they agree."""

import statistics
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from pipeline.runtime import engine
from pipeline.runtime.hardware import Hardware


def now():
    """Return the time, once a GPU has finished its work."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def centred_cosine(ours, exact):
    """Return the engines' measure of closeness, for arrays [rows, width]."""
    return engine.centred_cosine(torch.as_tensor(ours), torch.as_tensor(exact))


def ratios(rates):
    """Return our rate over the baseline's, for each turn."""
    return [ours / baseline for ours, baseline in zip(rates["ours"], rates["baseline"], strict=True)]


class Results:
    def __init__(self):
        self.rates = defaultdict(lambda: {"baseline": [], "ours": []})  # Units a second, for each turn.
        self.figures = {}
        self.agreement = {}

    @contextmanager
    def timing(self, side, units, *names):
        """Time one turn of a `side` on so many `units`, and count it toward each of the `names`."""
        started = now()
        yield
        seconds = now() - started
        for name in names:
            self.rates[name][side].append(units / seconds)
        print(f"{', '.join(names)}: {side} took {seconds:.1f} s for {units}", file=sys.stderr, flush=True)

    def agree(self, name, value, least):
        self.agreement[name] = {"value": float(value), "least": least, "holds": bool(value >= least)}

    def ratio(self, name):
        return statistics.median(ratios(self.rates[name]))

    def spread(self, name):
        return min(ratios(self.rates[name])), max(ratios(self.rates[name]))


@dataclass
class Bench:
    """What every part of the benchmark is given."""

    pairs: list  # The photos, each with its record and article.
    folder: Path  # Scratch space.
    hardware: Hardware
    repeats: int
    quick: bool
    limit: str  # The older processor that this one is made to behave as, if any.
    results: Results = field(default_factory=Results)
