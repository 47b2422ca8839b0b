"""Shared memory, through which loader processes pass their batches."""

import logging
import shutil
from pathlib import Path

from pipeline.text_tables import readable_bytes

log = logging.getLogger(__name__)
FOLDER = Path("/dev/shm")
ADVICE = "Give the container more, as with Docker's `--shm-size 1g`."
_BATCHES_A_LOADER = 4  # two that wait, one being made and one being read


def free_shared_bytes() -> int | None:
    """None where the system sets no such limit."""
    return shutil.disk_usage(FOLDER).free if FOLDER.is_dir() else None


def loaders_that_fit(wanted: int, batch_bytes: int) -> int:
    free = free_shared_bytes()
    if free is None or (fitting := free // (_BATCHES_A_LOADER * batch_bytes)) >= wanted:
        return wanted
    log.warning(
        "Using %d of %d loader workers, since %s has only %s free. %s",
        fitting,
        wanted,
        FOLDER,
        readable_bytes(free),
        ADVICE,
    )
    return fitting
