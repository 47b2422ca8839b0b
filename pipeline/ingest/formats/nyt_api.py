"""`--source nyt-api`: a range of days from the Archive API, or with a query, from the Article Search API."""

import calendar
import datetime
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pipeline.ingest.formats.nyt_replies import reply_entries
from pipeline.ingest.nyt.client import KEY_VARIABLE, Clock, NytClient, connect
from pipeline.ingest.source import Entries, ImportRequest, Source
from pipeline.reading.json_stream import dig, objects_at, text_at
from pipeline.runtime.progress import progress
from pipeline.settings.fields import flag
from warehouse.errors import JoganicError

log = logging.getLogger(__name__)
NAME = "nyt-api"
_FIRST_DAY = datetime.date(1851, 9, 18)
_ONE_DAY = datetime.timedelta(1)
_PAGE_SIZE, _PAGES = 10, 100
_SYSTEM_CLOCK = Clock()


def recognise(request: ImportRequest, clock: Clock = _SYSTEM_CLOCK) -> Source | None:
    if request.settings.source != NAME:
        for name in ("begin_date", "end_date", "query"):
            if getattr(request.settings, name):
                raise JoganicError(f"{flag(name)} works only with --source {NAME}, and filters no file. Leave it out.")
        return None
    today = datetime.datetime.fromtimestamp(clock.now(), ZoneInfo("America/New_York")).date()
    begin, end = _day(request, "begin_date"), _day(request, "end_date")
    if not _FIRST_DAY <= begin <= end < today:  # replies are cached, so only finished days may be requested
        raise JoganicError(f"--begin-date and --end-date must be in order, from {_FIRST_DAY} to {today - _ONE_DAY}.")
    query = request.settings.query

    def in_range(document: Any) -> bool:
        return bool(query) or str(begin) <= (text_at(document, "pub_date") or str(begin))[:10] <= str(end)

    def read() -> Entries:
        replies = []
        key = os.environ.get(KEY_VARIABLE, "").strip()
        with connect(request, key, clock) as client, progress("NYT API", None, "replies") as advance:
            for path in _search(client, query, begin, end) if query else _archive(client, begin, end, today):
                replies.append(path)
                advance(1)
        return reply_entries(replies, request, fetch_pages=request.settings.fetch_pages != "false", wanted=in_range)

    return Source(format=NAME, files=[], root=request.fetched, read=read)


def _day(request: ImportRequest, name: str) -> datetime.date:
    written = getattr(request.settings, name)
    try:
        return datetime.date.fromisoformat(written)
    except ValueError:
        raise JoganicError(f"--source {NAME} needs {flag(name)} as YYYY-MM-DD, not {written!r}.") from None


def _archive(client: NytClient, begin: datetime.date, end: datetime.date, today: datetime.date) -> Iterator[Path]:
    while begin <= end:
        last = begin.replace(day=calendar.monthrange(begin.year, begin.month)[1])
        name = f"archive-{begin:%Y-%m}" + ("" if last < today else f"-to-{end:%d}")  # an unfinished month grows
        yield client.reply(name, f"/svc/archive/v1/{begin.year}/{begin.month}.json")
        begin = last + _ONE_DAY


def _search(client: NytClient, query: str, begin: datetime.date, end: datetime.date) -> Iterator[Path]:
    """The API serves a thousand results at most, so a range with more is split in two."""
    days = {"begin_date": f"{begin:%Y%m%d}", "end_date": f"{end:%Y%m%d}"}
    for page in range(_PAGES):
        name = f"search-{begin}-{end}-{page}"
        path = client.reply(name, "/svc/search/v2/articlesearch.json", q=query, sort="oldest", page=page, **days)
        response = json.loads(path.read_bytes())["response"]
        counts = (dig(response, key, "hits") for key in ("meta", "metadata"))
        hits = next((count for count in counts if isinstance(count, int)), None)
        if page == 0 and hits is not None and hits > _PAGE_SIZE * _PAGES and begin < end:
            middle = begin + (end - begin) // 2
            yield from _search(client, query, begin, middle)
            yield from _search(client, query, middle + _ONE_DAY, end)
            return
        yield path
        if not objects_at(response, "docs") or (hits is not None and (page + 1) * _PAGE_SIZE >= hits):
            return
    log.warning("The API serves only %d results from %s to %s. Narrow --query.", _PAGE_SIZE * _PAGES, begin, end)
