"""Timing both sides in turn, and checking that they agree."""

import statistics
import sys
import time
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import torch


def now():
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class Results:
    def __init__(self):
        self.rates = defaultdict(lambda: {"baseline": [], "ours": []})  # units a second, one for each repeat
        self.figures, self.agreement = {}, {}

    @contextmanager
    def timing(self, side, units, *names):
        started = now()
        yield
        seconds = now() - started
        for name in names:
            self.rates[name][side].append(units / seconds)
        print(f"{', '.join(names)}: {side} took {seconds:.1f} s for {units}", file=sys.stderr, flush=True)

    def agree(self, name, value, least):
        self.agreement[name] = {"value": float(value), "least": least, "holds": bool(value >= least)}

    def ratio(self, name):
        return statistics.fmean(self.rates[name]["ours"]) / statistics.fmean(self.rates[name]["baseline"])

    def spread(self, name):
        """The lowest and highest ratio of one repeat."""
        ratios = np.divide(self.rates[name]["ours"], self.rates[name]["baseline"])
        return float(ratios.min()), float(ratios.max())


def centred_cosine(ours, exact):
    """The mean over rows, with each channel's mean taken away: a few large channels would hide any error."""
    mean = exact.mean(0)
    ours, exact = ours - mean, exact - mean
    return float(((ours * exact).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(exact, axis=1)).mean())
