"""How a process uses its machine's cores and memory. This module is imported before torch, so it must stay light."""

import gc
import math
import os
import shutil
import sys
from pathlib import Path

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
SHARED_MEMORY = Path("/dev/shm")
SHARED_MEMORY_ADVICE = "Give the container more, as with Docker's `--shm-size 1g`."
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_SHARE_VARIABLE = "JOGANIC_CORES"  # The share is kept in the environment, so that spawned processes see it too.


def _visible_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cores() -> int:
    """Return the number of cores that this process may keep busy."""
    if os.environ.get(_SHARE_VARIABLE):
        return int(os.environ[_SHARE_VARIABLE])
    if CPU_QUOTA.exists():  # A container sees all of its host's cores, but may have the time of only a few.
        quota, period = CPU_QUOTA.read_text().split()
        if quota != "max":
            return min(_visible_cores(), math.ceil(int(quota) / int(period)))
    return _visible_cores()


def share_cores(processes: int) -> None:
    """Divide the cores equally among the `processes` that are about to start. Call it before torch is imported."""
    if _SHARE_VARIABLE not in os.environ and (processes > 1 or cores() < _visible_cores()):
        share = str(max(1, cores() // processes))
        for name in (_SHARE_VARIABLE, *_THREAD_VARIABLES):
            os.environ.setdefault(name, share)


def use_huge_pages() -> None:
    """Have torch allocate large pages, since a training step touches gigabytes of new memory."""
    if sys.platform == "linux":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def collect_rarely() -> None:
    """Collect garbage less often. torch and spaCy load millions of lasting objects, which each collection searches."""
    gc.set_threshold(100_000)


def free_shared_bytes() -> int | None:
    """Return the free shared memory, through which loaders pass their batches, or None if there is no such limit."""
    return shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else None
