"""What is known of each host while fetching: its load, its wishes and its health."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pipeline.support.http.replies import BAD_URL, HOST_FAILING, FetchFailure

if TYPE_CHECKING:
    from protego import Protego

MAX_URL_CHARACTERS = 8192
GIVE_UP_AFTER = 50  # URLs in a row that failed every attempt
REST_SECONDS = 600.0  # for which a host that was given up is left alone


def origin_of(url: str) -> str:
    """The scheme, host and port: what limits and robots.txt apply to."""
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
    usual = port in (None, 80 if parts.scheme == "http" else 443)
    return f"{parts.scheme}://{host}" + ("" if usual else f":{port}")


class Host:
    def __init__(self, connections: int, closed: threading.Event) -> None:
        self.robots: Protego | None = None
        self.reading_robots = threading.Lock()
        self.spacing = 0.0  # seconds between requests
        self._closed = closed
        self._slots = threading.BoundedSemaphore(connections)
        self._lock = threading.Lock()
        self._next_request = 0.0
        self._failures = 0
        self._given_up = (0.0, "", "")  # until when, reason, detail

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until the host may be sent a request."""
        with self._slots:
            self.check()
            while (seconds := self._claim()) > 0:
                self.wait(seconds)
            yield

    def _claim(self) -> float:
        with self._lock:
            now = time.monotonic()
            if now < self._next_request:
                return self._next_request - now
            self._next_request = now + self.spacing
            return 0

    def wait(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise FetchFailure(HOST_FAILING, "interrupted while waiting for the host")

    def pause(self, seconds: float) -> None:
        """Hold back every thread's requests."""
        with self._lock:
            self._next_request = max(self._next_request, time.monotonic() + seconds)

    def note(self, failure: FetchFailure | None) -> None:
        """Count a URL's end. Waiting out every URL of a dead host would take weeks."""
        with self._lock:
            self._failures = self._failures + 1 if failure and failure.is_transient else 0
            if failure and self._failures >= GIVE_UP_AFTER:
                self.give_up(
                    HOST_FAILING, f"not requested after {GIVE_UP_AFTER} failures in a row, the last: {failure}"
                )

    def give_up(self, reason: str, detail: str) -> None:
        self._given_up = (time.monotonic() + REST_SECONDS, reason, detail)

    def check(self) -> None:
        until, reason, detail = self._given_up
        if time.monotonic() < until:
            raise FetchFailure(reason, detail)
