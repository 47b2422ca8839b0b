"""Spreading a machine's workers over its GPUs."""

import getpass
import os
import tempfile
from collections.abc import Sequence
from functools import cache
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout


def claim(cards: Sequence[str], folder: Path) -> tuple[int, FileLock]:
    """The index of the card that the fewest processes hold, and a lock that holds it until this process ends."""
    folder.mkdir(exist_ok=True)
    for turn in count():
        for index, card in enumerate(cards):
            lock = FileLock(folder / f"{card}-{turn}.lock", timeout=0, thread_local=False)
            try:
                lock.acquire()
            except Timeout:
                continue
            return index, lock
    raise AssertionError


@cache
def _held(cards: tuple[str, ...], process: int) -> tuple[int, FileLock]:
    return claim(cards, Path(tempfile.gettempdir(), f"joganic-gpus-{getpass.getuser()}"))


def own_card(cards: Sequence[str]) -> int:
    """`cards` are UUIDs, since an index means another card under another CUDA_VISIBLE_DEVICES."""
    return _held(tuple(cards), os.getpid())[0] if len(cards) > 1 else 0
