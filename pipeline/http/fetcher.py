"""Fetches a URL, with robots.txt, redirects, retries and limits: `fetcher.get(url).checked().body`."""

import functools
import logging
import random
import threading
import time
from typing import Any, Self
from urllib.parse import urljoin

from pipeline.http import replies
from pipeline.http.hosts import MAX_WAIT_SECONDS, Host, origin_of
from pipeline.http.replies import AGENT, FetchFailure, Reply
from pipeline.settings.source import DownloadSettings

log = logging.getLogger(__name__)

MAX_PAGE_BYTES = 16 * 2**20
MAX_REDIRECTS = 10
MAX_DELAY_SECONDS = 120.0  # of our own backoff, and of a robots.txt's Crawl-delay
BACKOFF_SECONDS = 1.0
_ROBOTS_BYTES = 512 * 2**10  # as much as RFC 9309 asks a robot to read
_ROBOTS_SECONDS = 86_400  # as long as RFC 9309 lets a robot keep the rules
_REMEMBERED_HOSTS = 1024
_REDIRECTS = (301, 302, 303, 307, 308)


class Fetcher:
    """A client that threads may share. A pickled copy has connections and limits of its own."""

    def __init__(self, settings: DownloadSettings) -> None:
        from pipeline.http import connections  # urllib3 is slow to import

        self.settings = settings
        self._pools = connections.Pools(settings)
        self._get_once = functools.partial(connections.get, self._pools, seconds=settings.download_timeout)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        new_host = functools.partial(Host, connections=settings.host_connections, closed=self._closed)
        self._hosts = functools.lru_cache(_REMEMBERED_HOSTS)(new_host)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fetcher, (self.settings,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._pools.clear()

    def get(self, url: str, *, max_bytes: int = MAX_PAGE_BYTES, robots: bool = True) -> Reply:
        """Return the final reply after redirects, whatever its status, or raise FetchFailure if there is none.

        Pass `robots=False` for an API that the user has a key to, since robots.txt is meant for crawlers.
        """
        robots = robots and self.settings.obey_robots
        reply = self._follow_redirects(url, max_bytes, robots=robots, truncate=False)
        if robots and not reply.failure and (directive := reply.opt_out):
            raise FetchFailure(replies.ROBOTS_TAG, directive)
        return reply

    def _follow_redirects(self, url: str, max_bytes: int, *, robots: bool, truncate: bool) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            origin = origin_of(url)
            with self._lock:
                host = self._hosts(origin)
            if robots:
                self._check_robots(host, origin, url)
            reply = self._get_with_retries(host, url, max_bytes, truncate)
            if reply.status not in _REDIRECTS or "location" not in reply.headers:
                return reply
            # http.client reads headers as Latin-1, and servers write them in UTF-8.
            location = reply.headers["location"].partition("\n")[0].encode("latin-1").decode(errors="replace")
            try:
                url = urljoin(url, location)
            except ValueError:
                raise FetchFailure(replies.BAD_URL, "redirected to an address that cannot be read") from None
        raise FetchFailure(replies.REDIRECT_LOOP, f"more than {MAX_REDIRECTS}")

    def _check_robots(self, host: Host, origin: str, url: str) -> None:
        from protego import Protego

        with host.robots_lock:
            if host.robots is None or time.monotonic() - host.robots_read_at > _ROBOTS_SECONDS:
                host.raise_if_given_up()
                host.robots = Protego.parse(self._robots_text(host, origin))
                host.robots_read_at = time.monotonic()
                host.crawl_delay = min(host.robots.crawl_delay(AGENT) or 0.0, MAX_DELAY_SECONDS)
                if host.crawl_delay >= 1:
                    log.info("%s asks in its robots.txt for %g s between requests", origin, host.crawl_delay)
        if not host.robots.can_fetch(url, AGENT):
            raise FetchFailure(replies.ROBOTS_TXT, f"{origin}/robots.txt")

    def _robots_text(self, host: Host, origin: str) -> str:
        """Return a host's robots.txt. By RFC 9309, a missing one allows all, and an unreachable one raises."""
        try:
            reply = self._follow_redirects(f"{origin}/robots.txt", _ROBOTS_BYTES, robots=False, truncate=True)
            return reply.checked().body.decode("utf-8-sig", "replace")
        except FetchFailure as failure:
            if not failure.is_transient:
                return ""
            detail = f"{failure.detail}, on reading robots.txt"
            host.give_up(replies.HOST_FAILING if failure.reason == replies.THROTTLED else failure.reason, detail)
            raise FetchFailure(failure.reason, detail) from None

    def _get_with_retries(self, host: Host, url: str, max_bytes: int, truncate: bool) -> Reply:
        """Retry transient failures, after the pause that the server asks for or else with exponential backoff."""
        for attempt in range(1, self.settings.download_attempts + 1):
            outcome: Reply | FetchFailure
            backoff = min(BACKOFF_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1), MAX_DELAY_SECONDS)
            with host.request_slot():
                try:
                    outcome = self._get_once(url, max_bytes=max_bytes, truncate=truncate)
                    failure = outcome.failure
                    retry_after = outcome.retry_after or 0.0
                except FetchFailure as error:
                    outcome = failure = error
                    retry_after = 0.0
                if failure and failure.reason == replies.THROTTLED and not retry_after:
                    retry_after = backoff
                if failure:  # a redirect may ask for a pause too
                    host.pause(retry_after)
                if failure is None or not failure.is_transient or retry_after > MAX_WAIT_SECONDS:
                    break
            if attempt < self.settings.download_attempts and not retry_after:
                host.wait(backoff)
        host.record_result(failure)
        if isinstance(outcome, FetchFailure):
            raise outcome
        return outcome
