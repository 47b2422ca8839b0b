"""Progress with rate and time left: a bar on a terminal, an occasional line in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)
_LOG_SECONDS = 30


@contextmanager
def progress(description: str, total: int | None, unit: str, done: int = 0) -> Iterator[Callable[[int], object]]:
    """Yield `advance(n)`, to be called whenever n more units are finished."""
    from tqdm import tqdm

    if sys.stderr.isatty():
        with tqdm(desc=description, total=total, unit=f" {unit}", initial=done, leave=False) as bar:
            yield bar.update
        return
    count, started = done, time.monotonic()
    logged = started

    def advance(units: int) -> None:
        nonlocal count, logged
        count += units
        if (now := time.monotonic()) - logged >= _LOG_SECONDS and count > done:
            logged, rate = now, (count - done) / (now - started)
            left = f" of {total:,}, {tqdm.format_interval((total - count) / rate)} left" if total else ""
            log.info("%s: %.1f %s/s, %s%s", description, rate, unit, f"{count:,}", left)

    yield advance
