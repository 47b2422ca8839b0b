"""Polite, bounded HTTP(S) requests to addresses that came from other people's files.

with Fetcher(settings.download) as fetcher:
    page = fetcher.get(url).checked().body  # or a FetchFailure
"""

from pipeline.support.http.fetcher import Fetcher
from pipeline.support.http.replies import FetchFailure, Reply

__all__ = ["FetchFailure", "Fetcher", "Reply"]
