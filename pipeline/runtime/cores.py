"""How this process uses the machine: the cores that it may keep busy, and how it takes and frees memory."""

import gc
import math
import os
import sys
from pathlib import Path

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_SHARE = "JOGANIC_CORES"  # an environment variable, so that forked and spawned processes both see it


def _visible() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quota() -> int | None:
    """A container sees all of its host's cores, but may have the time of only a few."""
    allowed, period = CPU_QUOTA.read_text().split() if CPU_QUOTA.exists() else ("max", "")
    return None if allowed == "max" else math.ceil(int(allowed) / int(period))


def cores() -> int:
    if share := os.environ.get(_SHARE, ""):
        return int(share)
    return min(_visible(), _quota() or _visible())


def share_cores(processes: int) -> None:
    """Divide the cores equally among the `processes` about to start. Call it before torch is imported."""
    if (processes > 1 or cores() < _visible()) and _SHARE not in os.environ:
        share = str(max(1, cores() // processes))
        for name in (_SHARE, *_THREAD_VARIABLES):
            os.environ.setdefault(name, share)


def use_huge_pages() -> None:
    """A training step touches gigabytes of new memory, which is quicker in large pages. Call it before torch loads."""
    if sys.platform == "linux":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def collect_rarely() -> None:
    """Loading torch and spaCy makes millions of lasting objects, which Python would search again and again."""
    gc.set_threshold(100_000)
