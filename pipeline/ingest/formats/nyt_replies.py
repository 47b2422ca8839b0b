"""Replies of the NYT's Archive and Article Search APIs, in the layouts used before and since April 2025."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pipeline.http.fetcher import Fetcher
from pipeline.ingest.deduplicate import limit_rank
from pipeline.ingest.nyt.page_cache import PageCache
from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.addresses import absolute_url
from pipeline.reading.figures import Figure
from pipeline.reading.head import FileHead
from pipeline.reading.html_page import Page
from pipeline.reading.json_stream import dig, items, objects_at, text_at
from pipeline.reading.nyt_script import best_crop

_PHOTOS = "https://static01.nyt.com/"
_SITE = "https://www.nytimes.com/"


def recognise(request: ImportRequest) -> Source | None:
    if not any(map(_is_reply, request.files)):
        return None

    def read() -> Entries:
        replies = [file.path for file in request.files if _is_reply(file)]
        return reply_entries(replies, request, fetch_pages=request.settings.fetch_pages == "true")

    return Source(format="nyt-replies", files=[file.path for file in request.files], root=request.folder, read=read)


def _is_reply(file: FileHead) -> bool:
    document = file.json()
    response = dig(document, "response")
    return (isinstance(response, dict) and "docs" in response) or dig(document, "fault", "faultstring") is not None


def _documents(replies: Iterable[Path]) -> Iterator[tuple[str, Any]]:
    for path in replies:
        for number, document in enumerate(items(path, "response.docs.item"), 1):
            yield f"record {number} of {path.name}", document


def _article_id(document: Any) -> str | None:
    name = text_at(document, "_id") or text_at(document, "uri")
    return name.rpartition("/")[2] if name else None


def reply_entries(
    replies: list[Path], request: ImportRequest, *, fetch_pages: bool, wanted: Callable[[Any], bool] = lambda _: True
) -> Entries:
    for path in replies:
        if fault := dig(FileHead(path).json(), "fault"):
            code = text_at(fault, "detail", "errorcode")  # not the message, which can contain the API key
            yield Unusable(path.name, "saved reply is an error", code, id=path.name)
    chosen = None
    if fetch_pages and request.settings.limit:  # so that no page is fetched only to be left out
        ids = {_article_id(document) or "" for _, document in _documents(replies) if wanted(document)}
        chosen = set(heapq.nsmallest(request.settings.limit, ids, key=limit_rank))
    with Fetcher(request.download) if fetch_pages else nullcontext() as fetcher:
        pages = PageCache(request.fetched, fetcher) if fetcher else None
        for location, document in _documents(replies):
            if wanted(document) and (chosen is None or _article_id(document) in chosen):
                yield from _entries(document, location, pages)


def _lead_photo(document: Any) -> list[Figure]:
    media = dig(document, "multimedia")
    if isinstance(media, dict):
        crops, described = [crop for crop in media.values() if isinstance(crop, dict)], [media]
    else:
        crops = [crop for crop in objects_at(document, "multimedia") if crop.get("type", "image") == "image"]
        described = crops
    url = best_crop([(crop.get("url"), crop.get("width")) for crop in crops])
    caption = next(filter(None, (text_at(part, "caption") for part in described)), None)
    credit = next(filter(None, (text_at(part, "credit") for part in described)), None)
    return [Figure((absolute_url(url, _PHOTOS),), caption, credit, 0)] if url else []


def _summary(document: Any) -> list[str]:
    abstract = text_at(document, "abstract") or text_at(document, "snippet") or ""
    lead = text_at(document, "lead_paragraph") or ""
    return [lead] if lead.startswith(abstract.removesuffix("...")) else [abstract, lead]


def _entries(document: Any, location: str, pages: PageCache | None) -> Entries:
    article_id, address = _article_id(document), text_at(document, "web_url")
    url = absolute_url(address, _SITE) if address else None
    fetched = pages.get(url) if pages and url else None
    page = fetched if isinstance(fetched, Page) else None
    notices = (fetched,) if isinstance(fetched, tuple) else ()
    figures = page.figures if page and page.figures else _lead_photo(document)
    if not figures:
        detail = notices[0][0] if notices else None
        yield Unusable(location, "no photo", detail, id=article_id, article_id=article_id)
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
            notices=notices,
        )
