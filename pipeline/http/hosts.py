"""Keeps the state of each host while fetching: requests in progress, rate limits and recent failures."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pipeline.http.replies import BAD_URL, HOST_FAILING, FetchFailure

if TYPE_CHECKING:
    from protego import Protego

log = logging.getLogger(__name__)
MAX_URL_CHARACTERS = 8192
GIVE_UP_AFTER = 50  # URLs in a row that failed every attempt
REST_SECONDS = (15.0, 60.0, 240.0)  # the pauses that a host which has served us gets before we give up on it
MAX_WAIT_SECONDS = 900.0  # for a longer Retry-After we give up
GIVE_UP_SECONDS = 600.0  # how long a host gets no requests after we give up on it


def origin_of(url: str) -> str:
    """Return the scheme, host and port. Limits and robots.txt apply to each origin separately."""
    if len(url) > MAX_URL_CHARACTERS:
        raise FetchFailure(BAD_URL, f"longer than {MAX_URL_CHARACTERS:,} characters")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        raise FetchFailure(BAD_URL, "its host or port cannot be read") from None
    if parts.scheme not in ("http", "https") or not host:
        raise FetchFailure(BAD_URL, "only http:// and https:// addresses with a host are fetched")
    host = f"[{host}]" if ":" in host else host
    if port in (None, {"http": 80, "https": 443}[parts.scheme]):
        return f"{parts.scheme}://{host}"
    return f"{parts.scheme}://{host}:{port}"


class Host:
    def __init__(self, origin: str, connections: int, closed: threading.Event) -> None:
        self.origin = origin
        self.robots: Protego | None = None
        self.robots_read_at = 0.0
        self.robots_lock = threading.Lock()
        self.crawl_delay = 0.0  # seconds between requests
        self._closed = closed
        self._slots = threading.BoundedSemaphore(connections)
        self._lock = threading.Lock()
        self._next_request = 0.0
        self._failures = 0
        self._rests: list[float] = []  # the pauses that it has not yet been given
        self._rests_until = 0.0
        self._given_up = (0.0, "", "")  # until when, reason, detail

    @contextmanager
    def request_slot(self) -> Iterator[None]:
        """Wait until the host may be sent a request."""
        with self._slots:
            self.raise_if_given_up()
            while (seconds := self._claim()) > 0:
                self.wait(seconds)
                self.raise_if_given_up()
            yield

    def _claim(self) -> float:
        """Take the next request time and return 0, or return the seconds until it comes."""
        with self._lock:
            now = time.monotonic()
            if now < self._next_request:
                return self._next_request - now
            self._next_request = now + self.crawl_delay
            return 0

    def wait(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise FetchFailure(HOST_FAILING, "interrupted while waiting for the host")

    def pause(self, seconds: float) -> None:
        """Hold back every thread's requests."""
        if seconds > MAX_WAIT_SECONDS:
            self.give_up(HOST_FAILING, f"not requested, since it asks for a pause of {seconds:,.0f} s", seconds)
            return
        with self._lock:
            now = time.monotonic()
            waiting_already = max(0.0, self._next_request - now)
            self._next_request = now + max(waiting_already, seconds)
        if seconds > waiting_already + 5:
            log.info("Waiting %.0f s for %s", seconds, self.origin)

    def record_result(self, failure: FetchFailure | None) -> None:
        """Count the URLs in a row that had a transient failure, since retrying all of a dead host's would take weeks.

        From GIVE_UP_AFTER of them on, the host gets the pauses of REST_SECONDS in turn, and is then given up. Only a
        success grants those pauses, so a host that has never served us gets none.
        """
        with self._lock:
            self._failures = self._failures + 1 if failure and failure.is_transient else 0
            if failure is None:
                self._rests = list(REST_SECONDS)
            if self._failures < GIVE_UP_AFTER or time.monotonic() < self._rests_until:
                return
            rest = self._rests.pop(0) if self._rests else None
            self._rests_until = time.monotonic() + (rest or 0)
        if rest is None:
            self.give_up(HOST_FAILING, f"not requested after {GIVE_UP_AFTER} failures in a row, the last: {failure}")
        else:
            self.pause(rest)

    def give_up(self, reason: str, detail: str, seconds: float = 0) -> None:
        self._given_up = max(self._given_up, (time.monotonic() + max(seconds, GIVE_UP_SECONDS), reason, detail))

    def raise_if_given_up(self) -> None:
        """Fail a URL without a request, if the host has been given up.

        If that was for want of its robots.txt, the first URLs fail for the same reason, as if they had been tried.
        """
        until, reason, detail = self._given_up
        if time.monotonic() < until:
            self._failures += 1
            raise FetchFailure(reason if self._failures <= GIVE_UP_AFTER else HOST_FAILING, detail)
