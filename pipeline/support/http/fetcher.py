"""One URL from start to end: robots.txt, redirects, retries and limits."""

import functools
import logging
import random
import threading
from typing import Any, Self
from urllib.parse import urljoin

from pipeline.settings.download import DownloadSettings
from pipeline.support.http import replies
from pipeline.support.http.hosts import Host, origin_of
from pipeline.support.http.replies import AGENT, FetchFailure, Reply

log = logging.getLogger(__name__)

MAX_PAGE_BYTES = 16 * 2**20
MAX_REDIRECTS = 10
MAX_WAIT_SECONDS = 120.0
BACKOFF_SECONDS = 1.0
_ROBOTS_BYTES = 512 * 2**10  # as much as RFC 9309 asks a robot to read
_REMEMBERED_HOSTS = 1024
_REDIRECTS = (301, 302, 303, 307, 308)


class Fetcher:
    """Safe to share between threads. A pickled copy has connections and limits of its own."""

    def __init__(self, settings: DownloadSettings) -> None:
        from pipeline.support.http.request import Client

        self.settings = settings
        self._client = Client(settings)
        self._lock = threading.Lock()
        self._closed = closed = threading.Event()
        self._hosts = functools.lru_cache(_REMEMBERED_HOSTS)(lambda origin: Host(settings.host_connections, closed))

    def __reduce__(self) -> tuple[Any, ...]:
        return Fetcher, (self.settings,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._client.close()

    def get(self, url: str, *, max_bytes: int = MAX_PAGE_BYTES, robots: bool = True) -> Reply:
        """The last reply, whatever its status, or a FetchFailure if there is none to give.

        Pass `robots=False` for an API that the user has a key to: robots.txt speaks to crawlers.
        """
        robots = robots and self.settings.obey_robots
        reply = self._follow(url, max_bytes, robots=robots, cut=False)
        if robots and not reply.failure and (directive := reply.opt_out):
            raise FetchFailure(replies.ROBOTS_TAG, directive)
        return reply

    def _follow(self, url: str, max_bytes: int, *, robots: bool, cut: bool) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            origin = origin_of(url)
            with self._lock:
                host = self._hosts(origin)
            if robots:
                self._ask_robots(host, origin, url)
            reply = self._get_with_retries(host, url, max_bytes, cut)
            if reply.status not in _REDIRECTS or "location" not in reply.headers:
                return reply
            # http.client reads headers as Latin-1, and servers write them in UTF-8.
            location = reply.headers["location"].partition("\n")[0].encode("latin-1").decode(errors="replace")
            try:
                url = urljoin(url, location)
            except ValueError:
                raise FetchFailure(replies.BAD_URL, "redirected to an address that cannot be read") from None
        raise FetchFailure(replies.REDIRECT_LOOP, f"more than {MAX_REDIRECTS}")

    def _ask_robots(self, host: Host, origin: str, url: str) -> None:
        from protego import Protego

        with host.reading_robots:
            if host.robots is None:
                host.check()
                host.robots = Protego.parse(self._robots_text(host, origin))
                host.spacing = min(host.robots.crawl_delay(AGENT) or 0.0, MAX_WAIT_SECONDS)
                if host.spacing >= 1:
                    log.info("%s asks in its robots.txt for %g s between requests", origin, host.spacing)
        if not host.robots.can_fetch(url, AGENT):
            raise FetchFailure(replies.ROBOTS_TXT, f"{origin}/robots.txt")

    def _robots_text(self, host: Host, origin: str) -> str:
        """By RFC 9309, a missing robots.txt allows everything and an unreachable one nothing."""
        try:
            reply = self._follow(f"{origin}/robots.txt", _ROBOTS_BYTES, robots=False, cut=True)
            return reply.checked().body.decode("utf-8-sig", "replace")
        except FetchFailure as failure:
            if not failure.is_transient:
                return ""
            detail = f"{failure.detail}, on reading robots.txt"
            host.give_up(failure.reason, detail)
            raise FetchFailure(failure.reason, detail) from None

    def _get_with_retries(self, host: Host, url: str, max_bytes: int, cut: bool) -> Reply:
        """Ask until the answer is final or the attempts are spent."""
        for attempt in range(1, self.settings.download_attempts + 1):
            outcome: Reply | FetchFailure
            with host.turn():
                try:
                    outcome = self._client.get(url, max_bytes, cut)
                    failure, asked = outcome.failure, outcome.retry_after or 0.0
                except FetchFailure as error:
                    outcome, failure, asked = error, error, 0.0
                if failure is None or not failure.is_transient or asked > MAX_WAIT_SECONDS:
                    break
                host.pause(asked)
            if attempt < self.settings.download_attempts and not asked:
                host.wait(min(BACKOFF_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1), MAX_WAIT_SECONDS))
        host.note(failure)
        if isinstance(outcome, FetchFailure):
            raise outcome
        return outcome
