"""How a process uses its machine's cores and memory. This module is imported before torch, so it must stay light."""

import gc
import math
import os
import re
import resource
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.text_tables import readable_bytes
from warehouse.errors import JoganicError

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
SHARED_MEMORY = Path("/dev/shm")
SHARED_MEMORY_ADVICE = "Give the container more, as with Docker's `--shm-size 1g`."
# The libraries report a lack of memory as errors of many kinds, such as "unable to mmap 1500800904 bytes".
_LACK_OF_MEMORY = re.compile(
    r"unable to mmap|can(?:not|'t) allocate memory|failed to (?:allocate|map segment)|out of memory|bad_alloc"
    r"|cannot map zero-fill pages|could not create a primitive$",
    re.IGNORECASE,
)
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


def tune_memory() -> None:
    """Set how torch takes memory. Call it before torch is imported."""
    # In bfloat16, a CPU compiles a kernel for each shape, and a training meets ever new shapes. The usual 1,024 cached
    # kernels would take over a gigabyte.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "256")
    if sys.platform == "linux":  # A training step touches gigabytes of new memory, which is quicker in large pages.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def collect_rarely() -> None:
    """Collect garbage less often. torch and spaCy load millions of lasting objects, which each collection searches."""
    gc.set_threshold(100_000)


def free_shared_bytes() -> int | None:
    """Return the free shared memory, through which loaders pass their batches, or None if there is no such limit."""
    return shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else None


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Turn a library's failure to get memory into a message that names the limit."""
    try:
        yield
    except (MemoryError, RuntimeError, OSError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        if not isinstance(error, MemoryError) and not _LACK_OF_MEMORY.search(cause):
            raise
        advice = "Close other programs, lower --batch-size or --workers, or use a larger machine."
        for flag, kind in (("-d", resource.RLIMIT_DATA), ("-v", resource.RLIMIT_AS)):
            limit, _ = resource.getrlimit(kind)
            if limit != resource.RLIM_INFINITY:
                advice = f"`ulimit {flag}` allows only {readable_bytes(limit)}, which counts whole models. Raise it."
        raise JoganicError(f"There is not enough memory ({cause[:200] or 'MemoryError'}). {advice}") from None
