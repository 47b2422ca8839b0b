"""Reads `--source nyt-api`: a range of days from the Archive API or, with a query, from the Article Search API.

Requests keep to the API's rate limits. Replies are cached, so an import that was stopped can resume.
"""

import calendar
import dataclasses
import datetime
import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode
from zoneinfo import ZoneInfo

from pipeline.http.fetcher import Fetcher
from pipeline.http.replies import THROTTLED, FetchFailure, Reply
from pipeline.ingest.formats.nyt_replies import reply_entries
from pipeline.ingest.source import NYT_API, Entries, ImportRequest, Source
from pipeline.reading.files import InputFile
from pipeline.reading.json_files import dig, objects_at, text_at
from pipeline.runtime.progress import progress
from pipeline.settings.fields import flag
from warehouse.atomic import locked, replacing
from warehouse.errors import JoganicError
from warehouse.formats import Format
from warehouse.hashing import digest

log = logging.getLogger(__name__)
KEY_VARIABLE = "NYT_API_KEY"
SPACING_SECONDS = 12.0  # five a minute
DAILY_REQUESTS = 500
_FIRST_DAY = datetime.date(1851, 9, 18)
_ONE_DAY = datetime.timedelta(1)
_PAGE_SIZE = 10
_MAX_RESULTS = 1000  # of one search
_ATTEMPTS = 3
_PAUSE_SECONDS = 60.0  # a 429 that outlasts this is about the daily limit, and not the one for a minute
_MAX_PAUSE_SECONDS = 600.0
_MAX_REPLY_BYTES = 128 * 2**20  # a month of the archive is about 20 MB
_REQUEST_LOG = Format("log of API requests")
_RESUME = "The replies so far are kept: run the same command"


class Clock(NamedTuple):
    now: Callable[[], float] = time.time
    sleep: Callable[[float], None] = time.sleep


_SYSTEM_CLOCK = Clock()


def recognise(request: ImportRequest, clock: Clock = _SYSTEM_CLOCK) -> Source | None:
    if request.settings.source != NYT_API:
        return None
    today = datetime.datetime.fromtimestamp(clock.now(), ZoneInfo("America/New_York")).date()
    begin, end = _day(request, "begin_date"), _day(request, "end_date")
    if not _FIRST_DAY <= begin <= end < today:  # replies are cached, so only finished days may be requested
        raise JoganicError(f"--begin-date and --end-date must be in order, from {_FIRST_DAY} to {today - _ONE_DAY}.")
    query = request.settings.query

    def is_in_range(document: Any) -> bool:
        """Say whether to keep an article. A search keeps to the days, but the Archive API gives whole months."""
        published = text_at(document, "pub_date")
        return bool(query) or not published or str(begin) <= published[:10] <= str(end)

    def read() -> Entries:
        replies = []
        with _connect(request, clock) as client, progress("NYT API", None, "replies") as advance:
            for path in _search(client, query, begin, end) if query else _archive(client, begin, end, today):
                replies.append(InputFile(path))
                advance(1)
        return reply_entries(replies, request, request.settings.fetch_pages != "false", is_in_range)

    return Source(format=NYT_API, files=[], root=request.fetched, read=read)


def _day(request: ImportRequest, name: str) -> datetime.date:
    written = getattr(request.settings, name)
    try:
        return datetime.date.fromisoformat(written)
    except ValueError:
        raise JoganicError(f"--source {NYT_API} needs {flag(name)} as YYYY-MM-DD, not {written!r}.") from None


@dataclasses.dataclass(repr=False)  # A repr would show the key.
class _Client:
    fetcher: Fetcher
    address: str
    key: str
    folder: Path
    clock: Clock

    def reply(self, name: str, endpoint: str, **parameters: object) -> Path:
        """Return the reply's file in the cache, fetching it first if it is missing."""
        path = self.folder / f"{name}-{digest(self.address, endpoint, parameters)[:12]}.json"
        if not path.exists():
            content = self._fetch(endpoint, parameters)
            with replacing(path) as temporary:
                temporary.write_bytes(content)
        return path

    def _fetch(self, endpoint: str, parameters: dict[str, object]) -> bytes:
        if not self.key:
            raise JoganicError(f"The NYT API needs a key. Get one at developer.nytimes.com and set {KEY_VARIABLE}.")
        url = f"{self.address}{endpoint}?{urlencode({**parameters, 'api-key': self.key})}"
        for attempt in range(1, _ATTEMPTS + 1):
            self._wait_for_rate_limit()
            pause = _PAUSE_SECONDS
            try:
                reply = self.fetcher.get(url, max_bytes=_MAX_REPLY_BYTES, robots=False)
                if reply.status == HTTPStatus.UNAUTHORIZED:
                    raise JoganicError(f"The NYT API refused the key in {KEY_VARIABLE}. Is this API enabled for it?")
                pause = max(pause, reply.retry_after or 0)
                return _json_body(reply.checked(), endpoint)
            except FetchFailure as failure:
                if not failure.is_transient:
                    raise JoganicError(f"{self.address}{endpoint} failed: {failure}.") from None
                problem = failure
            if attempt == _ATTEMPTS or pause > _MAX_PAUSE_SECONDS:
                break
            log.info("NYT API: %s. Waiting %.0f s", problem, pause)
            self.clock.sleep(pause)
        if problem.reason == THROTTLED:
            raise JoganicError(f"The NYT API keeps answering 429: the key's daily limit is spent. {_RESUME} tomorrow.")
        raise JoganicError(f"The NYT API is not answering: {problem}. {_RESUME} later.")

    def _wait_for_rate_limit(self) -> None:
        """Wait for a request's turn, or raise if the day's are spent. Their times are on disk, for later commands."""
        ledger = self.folder / ".requests.json"
        with locked(ledger.with_suffix(".lock"), "asking the NYT API"):
            now = self.clock.now()
            all_times = _REQUEST_LOG.read(ledger)["times"] if ledger.exists() else []
            times = [moment for moment in all_times if moment > now - _ONE_DAY.total_seconds()]
            if len(times) >= DAILY_REQUESTS:
                free = datetime.datetime.fromtimestamp(times[-DAILY_REQUESTS], datetime.UTC) + _ONE_DAY
                raise JoganicError(
                    f"The NYT API allows {DAILY_REQUESTS} requests a day. {_RESUME} after {free:%Y-%m-%d %H:%M} UTC."
                )
            if times:
                self.clock.sleep(min(SPACING_SECONDS, max(0.0, times[-1] + SPACING_SECONDS - now)))
            _REQUEST_LOG.write(ledger, {"times": [*times, self.clock.now()]})


def _json_body(reply: Reply, endpoint: str) -> bytes:
    with suppress(ValueError):
        if isinstance(dig(json.loads(reply.body), "response"), dict):
            return reply.body
    # The body is never quoted: the API's error messages can contain the key.
    raise JoganicError(f"The reply to {endpoint} is not the API's JSON. Check --api-address. {_RESUME} again.")


@contextmanager
def _connect(request: ImportRequest, clock: Clock) -> Iterator[_Client]:
    key = os.environ.get(KEY_VARIABLE, "").strip()

    def redact(record: logging.LogRecord) -> bool:
        if key:
            record.msg = record.getMessage().replace(quote_plus(key), "KEY")
            record.args = ()
        return True

    loggers = [logging.getLogger(name) for name in ("urllib3.connectionpool", "urllib3.connection")]  # they log URLs
    for logger in loggers:
        logger.addFilter(redact)
    try:
        # The fetcher must not retry by itself, because every request counts against the limits.
        with Fetcher(dataclasses.replace(request.download, download_attempts=1)) as fetcher:
            yield _Client(fetcher, request.settings.api_address.rstrip("/"), key, request.fetched / "nyt", clock)
    finally:
        for logger in loggers:
            logger.removeFilter(redact)


def _archive(client: _Client, begin: datetime.date, end: datetime.date, today: datetime.date) -> Iterator[Path]:
    while begin <= end:
        month_end = begin.replace(day=calendar.monthrange(begin.year, begin.month)[1])
        name = f"archive-{begin:%Y-%m}"
        if month_end >= today:  # an unfinished month still grows
            name += f"-to-{end:%d}"
        yield client.reply(name, f"/svc/archive/v1/{begin.year}/{begin.month}.json")
        begin = month_end + _ONE_DAY


def _search(client: _Client, query: str, begin: datetime.date, end: datetime.date) -> Iterator[Path]:
    """Yield each page of results. A range of days with more than the API serves is split in two."""
    days = {"begin_date": f"{begin:%Y%m%d}", "end_date": f"{end:%Y%m%d}"}
    for page in range(_MAX_RESULTS // _PAGE_SIZE):
        name = f"search-{begin}-{end}-{page}"
        path = client.reply(name, "/svc/search/v2/articlesearch.json", q=query, sort="oldest", page=page, **days)
        response = json.loads(path.read_bytes())["response"]
        hits = dig(response, "meta", "hits") or dig(response, "metadata", "hits")
        if page == 0 and isinstance(hits, int) and hits > _MAX_RESULTS and begin < end:
            middle = begin + (end - begin) // 2
            yield from _search(client, query, begin, middle)
            yield from _search(client, query, middle + _ONE_DAY, end)
            return
        yield path
        if not objects_at(response, "docs") or (isinstance(hits, int) and (page + 1) * _PAGE_SIZE >= hits):
            return
    log.warning("The API serves only %d results from %s to %s. Narrow --query.", _MAX_RESULTS, begin, end)
