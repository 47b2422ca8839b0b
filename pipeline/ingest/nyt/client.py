"""Requests to the NYT API within its rate limits. Replies are cached, so a stopped import can resume."""

import dataclasses
import datetime
import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote_plus, urlencode

from pipeline.http.fetcher import Fetcher
from pipeline.http.replies import THROTTLED, FetchFailure, Reply
from pipeline.ingest.source import ImportRequest
from pipeline.reading.json_stream import dig
from warehouse.atomic import locked, replacing
from warehouse.errors import JoganicError
from warehouse.formats import Format
from warehouse.hashing import digest

log = logging.getLogger(__name__)
KEY_VARIABLE = "NYT_API_KEY"
SPACING_SECONDS = 12.0  # five a minute
DAILY_REQUESTS = 500
_REQUEST_LOG = Format("log of API requests")
_DAY = 86_400
_ATTEMPTS = 3
_MINUTE = 60.0
_MAX_REPLY_BYTES = 128 * 2**20  # a month of the archive is about 20 MB
_RESUME = "The replies so far are kept: run the same command"


@dataclass(frozen=True)
class Clock:
    now: Callable[[], float] = time.time
    sleep: Callable[[float], None] = time.sleep


class NytClient:
    def __init__(self, fetcher: Fetcher, address: str, key: str, folder: Path, clock: Clock) -> None:
        self._fetcher, self._address, self._key, self._folder, self._clock = fetcher, address, key, folder, clock

    def reply(self, name: str, endpoint: str, **parameters: object) -> Path:
        """The reply's file in the cache. It is fetched first if it is missing."""
        path = self._folder / f"{name}-{digest(self._address, endpoint, parameters)[:12]}.json"
        if not path.exists():
            content = self._fetch(endpoint, parameters)
            with replacing(path) as temporary:
                temporary.write_bytes(content)
        return path

    def _fetch(self, endpoint: str, parameters: dict[str, object]) -> bytes:
        if not self._key:
            raise JoganicError(f"The NYT API needs a key. Get one at developer.nytimes.com and set {KEY_VARIABLE}.")
        url = f"{self._address}{endpoint}?{urlencode({**parameters, 'api-key': self._key})}"
        for attempt in range(1, _ATTEMPTS + 1):
            self._wait_for_rate_limit()
            wait = _MINUTE  # if a 429 lasts longer, it is about the daily limit and not the one per minute
            try:
                reply = self._fetcher.get(url, max_bytes=_MAX_REPLY_BYTES, robots=False)
                if reply.status == HTTPStatus.UNAUTHORIZED:
                    raise JoganicError(f"The NYT API refused the key in {KEY_VARIABLE}. Is this API enabled for it?")
                wait = max(wait, reply.retry_after or 0)
                return _content(reply.checked(), endpoint)
            except FetchFailure as failure:
                if not failure.is_transient:
                    raise JoganicError(f"{self._address}{endpoint} failed: {failure}.") from None
                problem = failure
            if attempt == _ATTEMPTS or wait > 10 * _MINUTE:
                break
            log.info("NYT API: %s. Waiting %.0f s", problem, wait)
            self._clock.sleep(wait)
        if problem.reason == THROTTLED:
            raise JoganicError(f"The NYT API keeps answering 429: the key's daily limit is spent. {_RESUME} tomorrow.")
        raise JoganicError(f"The NYT API is not answering: {problem}. {_RESUME} later.")

    def _wait_for_rate_limit(self) -> None:
        """The times of the last day's requests are on disk, so that the limits hold from one run to the next."""
        ledger = self._folder / ".requests.json"
        with locked(ledger.with_suffix(".lock"), "asking the NYT API"):
            now = self._clock.now()
            times = [at for at in (_REQUEST_LOG.read(ledger)["times"] if ledger.exists() else []) if at > now - _DAY]
            if len(times) >= DAILY_REQUESTS:
                free = datetime.datetime.fromtimestamp(times[-DAILY_REQUESTS] + _DAY, datetime.UTC)
                raise JoganicError(
                    f"The NYT API allows {DAILY_REQUESTS} requests a day. {_RESUME} after {free:%Y-%m-%d %H:%M} UTC."
                )
            if times:
                self._clock.sleep(min(SPACING_SECONDS, max(0.0, times[-1] + SPACING_SECONDS - now)))
            _REQUEST_LOG.write(ledger, {"times": [*times, self._clock.now()]})


def _content(reply: Reply, endpoint: str) -> bytes:
    with suppress(ValueError):
        if isinstance(dig(json.loads(reply.body), "response"), dict):
            return reply.body
    # The body is never quoted: the API's error messages can contain the key.
    raise JoganicError(f"The reply to {endpoint} is not the API's JSON. Check --api-address. {_RESUME} again.")


@contextmanager
def connect(request: ImportRequest, key: str, clock: Clock) -> Iterator[NytClient]:
    def redact(record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage().replace(quote_plus(key) or "\0", "KEY"), ()
        return True

    address, folder = request.settings.api_address.rstrip("/"), request.fetched / "nyt"
    loggers = [logging.getLogger(name) for name in ("urllib3.connectionpool", "urllib3.connection")]  # they log URLs
    for logger in loggers:
        logger.addFilter(redact)
    try:
        # The fetcher must not retry by itself, because every request counts against the limits.
        with Fetcher(dataclasses.replace(request.download, download_attempts=1)) as fetcher:
            yield NytClient(fetcher, address, key, folder, clock)
    finally:
        for logger in loggers:
            logger.removeFilter(redact)
