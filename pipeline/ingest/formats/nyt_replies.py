"""Reads replies of the NYT's Archive and Article Search APIs, in the layouts from before and since April 2025.

The replies have no bodies, so each article's page may be fetched too. Pages are cached, and failures are not.
"""

import gzip
import heapq
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pipeline.http.fetcher import Fetcher
from pipeline.http.replies import FetchFailure
from pipeline.ingest.deduplicate import limit_rank
from pipeline.ingest.formats.saved_files import BLOCKED
from pipeline.ingest.normalise import Notices, absolute_url
from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.dom import best_crop
from pipeline.reading.figures import Figure
from pipeline.reading.files import InputFile, decode_text
from pipeline.reading.json_files import dig, items, json_start, objects_at, text_at
from pipeline.reading.page import Page, parse_page
from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.hashing import digest

_PHOTO_HOST = "https://static01.nyt.com/"
_SITE = "https://www.nytimes.com/"
_MAX_BLOCKS = 5  # after this many bot checks in a row, a site gets no more requests


def recognise(request: ImportRequest) -> Source | None:
    def read() -> Entries:
        return reply_entries(replies, request, fetch_pages=request.settings.fetch_pages == "true")

    replies = request.matching(_is_reply)
    return Source(files=[reply.path for reply in replies], root=request.folder, read=read) if replies else None


def _is_reply(file: InputFile) -> bool:
    document = json_start(file)
    response = dig(document, "response")
    return (isinstance(response, dict) and "docs" in response) or dig(document, "fault", "faultstring") is not None


def reply_entries(
    replies: list[InputFile], request: ImportRequest, fetch_pages: bool, wanted: Callable[[Any], bool] = lambda _: True
) -> Entries:
    """Yield the entries of the replies' articles that are `wanted`, and a reject for each reply that is an error."""

    def documents() -> Iterator[tuple[str, Any]]:
        for reply in replies:
            for number, document in enumerate(items(reply, "response.docs.item"), 1):
                if wanted(document):
                    yield f"record {number} of {reply.path.name}", document

    for reply in replies:
        if fault := dig(json_start(reply), "fault"):
            code = text_at(fault, "detail", "errorcode")  # not the message, which can contain the API key
            yield Unusable(reply.path.name, "saved reply is an error", code, id=reply.path.name)
    within_limit = None
    if fetch_pages and request.settings.limit:  # so that no page is fetched only to be left out
        ids = {_article_id(document) or "" for _, document in documents()}
        within_limit = set(heapq.nsmallest(request.settings.limit, ids, key=limit_rank))
    with Fetcher(request.download) if fetch_pages else nullcontext() as fetcher:
        pages = _PageCache(request.fetched, fetcher) if fetcher else None
        for location, document in documents():
            if within_limit is None or _article_id(document) in within_limit:
                is_forgotten = digest(_article_id(document)) in request.forgotten
                yield from _entries(document, location, None if is_forgotten else pages)


def _article_id(document: Any) -> str | None:
    name = text_at(document, "_id") or text_at(document, "uri")
    return name.rpartition("/")[2] if name else None


def _entries(document: Any, location: str, pages: "_PageCache | None") -> Entries:
    article_id = _article_id(document)
    address = text_at(document, "web_url")
    url = absolute_url(address, _SITE) if address else None
    page, notices = pages.get(url) if pages and url else (None, [])
    figures = page.figures if page and page.figures else _lead_photo(document)
    if not figures:
        why_no_page = next((kind for kind, _ in notices), None)
        yield Unusable(location, "no photo", why_no_page, id=article_id, article_id=article_id)
    for number, figure in enumerate(figures):
        yield Entry(
            location,
            id=f"{article_id}_{number}" if article_id else None,
            article_id=article_id,
            article="\n".join(page.paragraphs if page else _summary(document)),
            body_source="page" if page else "abstract",
            headline=text_at(document, "headline", "main"),
            date=text_at(document, "pub_date"),
            url=url,
            image=absolute_url(figure.addresses[0], url),
            position=figure.position,
            caption=figure.caption,
            credit=figure.credit,
            notices=page.notices if page and number == 0 else tuple(notices),
        )


def _lead_photo(document: Any) -> list[Figure]:
    media = dig(document, "multimedia")
    if isinstance(media, dict):  # the newer layout has one caption, and the older has it in each crop
        crops = [media | crop for crop in media.values() if isinstance(crop, dict)]
    else:
        crops = [crop for crop in objects_at(document, "multimedia") if crop.get("type", "image") == "image"]
    url = best_crop(crops)
    caption = next((crop["caption"] for crop in crops if text_at(crop, "caption")), None)
    credit = next((crop["credit"] for crop in crops if text_at(crop, "credit")), None)
    return [Figure((absolute_url(url, _PHOTO_HOST),), caption, credit, position=0)] if url else []


def _summary(document: Any) -> list[str]:
    abstract = text_at(document, "abstract") or text_at(document, "snippet") or ""
    lead = text_at(document, "lead_paragraph") or ""
    return [lead] if lead.startswith(abstract.removesuffix("...")) else [abstract, lead]  # One may repeat the other.


def page_path(fetched: Path, url: str) -> Path:
    name = digest(url)
    return fetched / "pages" / name[:2] / f"{name}.html.gz"


class _PageCache:
    def __init__(self, fetched: Path, fetcher: Fetcher) -> None:
        self._fetched = fetched
        self._fetcher = fetcher
        self._blocks_in_a_row = Counter[str]()

    def get(self, url: str) -> tuple[Page | None, Notices]:
        """Return an article's page, or a notice that says why there is none."""
        path = page_path(self._fetched, url)
        with suppress(FileNotFoundError, EOFError, gzip.BadGzipFile, zlib.error, JoganicError):  # then it is fetched
            return parse_page(decode_text(gzip.decompress(path.read_bytes()), url)), []
        try:
            site = urlsplit(url).netloc
            if self._blocks_in_a_row[site] >= _MAX_BLOCKS:
                return None, [(f"page {BLOCKED}", f"not asked for, after {_MAX_BLOCKS} blocks in a row")]
            reply = self._fetcher.get(url)
            page = parse_page(decode_text(reply.body, url))
        except (FetchFailure, ValueError, JoganicError) as failure:
            return None, [("page not served", str(failure))]
        if page.blocked:
            self._blocks_in_a_row[site] += 1
            return None, [(f"page {BLOCKED}", f"HTTP {reply.status}")]
        self._blocks_in_a_row[site] = 0
        if reply.failure or not page.paragraphs:
            return None, [("page not served", str(reply.failure or "it has no article"))]
        with replacing(path) as temporary:
            temporary.write_bytes(gzip.compress(reply.body))
        return page, []
