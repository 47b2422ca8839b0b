"""Polite, bounded HTTP(S) requests to addresses that came from other people's files.

with Fetcher(settings.download) as fetcher:
    page = fetcher.get(url).checked().body  # or a FetchFailure
"""

from pipeline.fetching.fetcher import Fetcher
from pipeline.fetching.replies import FetchFailure, Reply

__all__ = ["FetchFailure", "Fetcher", "Reply"]
