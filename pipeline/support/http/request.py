"""One request and its response, within limits of time and size."""

import http.client
import ssl

import urllib3
from urllib3 import exceptions

from pipeline.settings.download import DownloadSettings
from pipeline.support.http import replies
from pipeline.support.http.connections import pool_manager
from pipeline.support.http.replies import AGENT, FetchFailure, Reply

_HEADERS = {"User-Agent": AGENT, "Accept": "*/*", "Accept-Encoding": "gzip"}
_PIECE_BYTES = 2**16
_ERROR_PAGE_BYTES = 2**18


class Client:
    def __init__(self, settings: DownloadSettings) -> None:
        self._pools = pool_manager(settings)
        self._seconds = settings.download_timeout

    def close(self) -> None:
        self._pools.clear()

    def get(self, url: str, max_bytes: int, cut: bool) -> Reply:
        """A body of more than `max_bytes`, once decompressed, is refused or else `cut`."""
        try:
            timeout = urllib3.Timeout(total=self._seconds)
            response = self._pools.urlopen(
                "GET", url, headers=_HEADERS, timeout=timeout, retries=False, redirect=False, preload_content=False
            )
            try:
                if response.status >= 300:  # its status says more than its size
                    max_bytes, cut = min(max_bytes, _ERROR_PAGE_BYTES), True
                body = _body(response, max_bytes, cut)
            finally:
                response.close()  # a connection whose response was read to the end is back in its pool by now
                response.release_conn()
        except (exceptions.LocationValueError, http.client.InvalidURL, UnicodeError):
            raise FetchFailure(replies.BAD_URL, "it cannot be read as an address") from None
        except (exceptions.HTTPError, http.client.HTTPException, OSError) as error:
            raise _failure(error, self._seconds) from None
        found = {name.lower(): "\n".join(response.headers.getlist(name)) for name in response.headers}
        return Reply(url, response.status, found, body)


def _body(response: urllib3.BaseHTTPResponse, max_bytes: int, cut: bool) -> bytes:
    too_large = FetchFailure(replies.TOO_LARGE, f"the limit is {max_bytes:,} bytes")
    if not cut and (response.length_remaining or 0) > max_bytes:
        raise too_large
    body = bytearray()
    while piece := response.read(_PIECE_BYTES, decode_content=True):
        body += piece
        if len(body) > max_bytes:
            if cut:
                return bytes(body[:max_bytes])
            raise too_large
    return bytes(body)


def _failure(error: BaseException, seconds: float) -> FetchFailure:
    # urllib3 wraps the cause, and its own messages may quote the URL.
    while inner := next((part for part in error.args if isinstance(part, BaseException)), None):
        error = inner
    if isinstance(error, TimeoutError | exceptions.TimeoutError):
        return FetchFailure(replies.TIMED_OUT, f"no whole response in {seconds:g} s")
    if isinstance(error, ssl.SSLError):
        return FetchFailure(replies.TLS_FAILED, getattr(error, "verify_message", None) or str(error))
    detail = error.strerror if isinstance(error, OSError) else None
    return FetchFailure(replies.CONNECTION_FAILED, detail or type(error).__name__)
