"""Progress with its rate and the time left: a bar on a terminal, or an occasional line in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(description: str, total: int | None, unit: str, done: int = 0) -> Iterator[Callable[[int], object]]:
    """Yield `advance(n)`, to be called whenever n more units are finished. `done` of them were finished earlier."""
    from tqdm import tqdm

    if sys.stderr.isatty():
        with tqdm(desc=description, total=total, unit=f" {unit}", initial=done, leave=False) as bar:
            yield bar.update
        return
    count = done
    started = last_logged = time.monotonic()

    def advance(units: int) -> None:
        nonlocal count, last_logged
        count += units
        now = time.monotonic()
        if now - last_logged >= _SECONDS_BETWEEN_LINES and count > done:
            last_logged = now
            rate = (count - done) / (now - started)
            remaining = f" of {total:,}, {tqdm.format_interval((total - count) / rate)} left" if total else ""
            log.info("%s: %.1f %s/s, %s%s", description, rate, unit, f"{count:,}", remaining)

    yield advance
