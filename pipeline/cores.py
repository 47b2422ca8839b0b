"""How many cores this process may keep busy."""

import os

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_SHARE = "JOGANIC_CORES"  # an environment variable, so that forked and spawned processes both see it


def cores() -> int:
    if share := os.environ.get(_SHARE, ""):
        return int(share)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_cores(processes: int) -> None:
    """Give each of the `processes` about to start an equal part. Call it before torch is imported."""
    if processes > 1 and _SHARE not in os.environ:
        share = str(max(1, cores() // processes))
        for name in (_SHARE, *_THREAD_VARIABLES):
            os.environ.setdefault(name, share)
