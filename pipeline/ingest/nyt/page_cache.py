"""A cache of the article pages that the API's records link to."""

import gzip
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pipeline.http.fetcher import Fetcher
from pipeline.http.replies import FetchFailure
from pipeline.ingest.formats.saved_pages import BLOCKED
from pipeline.reading.html_page import Page, parse_page
from pipeline.reading.opening import decode_text
from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.hashing import digest

_MAX_BLOCKS = 5  # after this many bot checks in a row, a site gets no more requests


def page_path(fetched: Path, url: str) -> Path:
    name = digest(url)
    return fetched / "pages" / name[:2] / f"{name}.html.gz"


class PageCache:
    """Failures are not cached, so a later import retries them."""

    def __init__(self, fetched: Path, fetcher: Fetcher) -> None:
        self._fetched = fetched
        self._fetcher = fetcher
        self._blocks: Counter[str] = Counter()

    def get(self, url: str) -> Page | tuple[str, str]:
        """The article, or the kind and detail of a notice that says why there is none."""
        if (path := page_path(self._fetched, url)).exists():
            with suppress(EOFError, gzip.BadGzipFile, zlib.error, JoganicError):  # a damaged page is fetched again
                return parse_page(decode_text(gzip.decompress(path.read_bytes())))
        try:
            site = urlsplit(url).netloc
            if self._blocks[site] >= _MAX_BLOCKS:
                return f"page {BLOCKED}", f"not asked for, after {_MAX_BLOCKS} blocks in a row"
            reply = self._fetcher.get(url)
            page = parse_page(decode_text(reply.body, url))
        except (FetchFailure, ValueError, JoganicError) as failure:
            return "page not served", str(failure)
        self._blocks[site] = self._blocks[site] + 1 if page.blocked else 0
        if page.blocked:
            return f"page {BLOCKED}", f"HTTP {reply.status}"
        if reply.failure or not page.paragraphs:
            return "page not served", str(reply.failure or "it has no article")
        with replacing(path) as temporary:
            temporary.write_bytes(gzip.compress(reply.body))
        return page
