"""The result of a request is a reply, or a failure with a reason."""

import datetime
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from warehouse.errors import ItemFailure

AGENT = "joganic"

BAD_URL = "bad URL"
PRIVATE_ADDRESS = "private address"
ROBOTS_TXT = "refused by robots.txt"
ROBOTS_TAG = "refused by X-Robots-Tag"
UNKNOWN_HOST = "unknown host"
CONNECTION_FAILED = "connection failed"
TLS_FAILED = "TLS failed"
TIMED_OUT = "timed out"
HOST_FAILING = "host keeps failing"
REDIRECT_LOOP = "too many redirects"
TOO_LARGE = "too large"
NOT_FOUND = "not found"
FORBIDDEN = "forbidden"
THROTTLED = "throttled"
SERVER_ERROR = "server error"
HTTP_ERROR = "HTTP error"

# Failures that are worth retrying.
TRANSIENT = frozenset({UNKNOWN_HOST, CONNECTION_FAILED, TLS_FAILED, TIMED_OUT, HOST_FAILING, THROTTLED, SERVER_ERROR})

_STATUS_REASONS = {401: FORBIDDEN, 403: FORBIDDEN, 404: NOT_FOUND, 408: TIMED_OUT, 410: NOT_FOUND, 429: THROTTLED}
_OPT_OUTS = frozenset({"noai", "noimageai", "noindex", "noimageindex", "none"})
# These are written `name: value`, and must not be taken for a robot's name.
_VALUED_DIRECTIVES = frozenset({"unavailable_after", "max-snippet", "max-image-preview", "max-video-preview"})


class FetchFailure(ItemFailure):
    """`reason` is one of the constants above. `detail` omits the URL's query, which may hold an API key."""

    @property
    def is_transient(self) -> bool:
        return self.reason in TRANSIENT


@dataclass(frozen=True)
class Reply:
    url: str  # after redirects
    status: int
    headers: dict[str, str]  # names in lower case; a repeated header has one value a line
    body: bytes  # decompressed

    @property
    def failure(self) -> FetchFailure | None:
        if self.status in (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION):
            return None
        reason = _STATUS_REASONS.get(self.status, SERVER_ERROR if self.status >= 500 else HTTP_ERROR)
        return FetchFailure(reason, f"HTTP {self.status}")

    def checked(self) -> "Reply":
        """Return this reply if its status means success, and otherwise raise its failure."""
        if failure := self.failure:
            raise failure
        return self

    @property
    def retry_after(self) -> float | None:
        """Return the seconds that the server asks us to wait, if it says. The header holds seconds or a date."""
        value = self.headers.get("retry-after", "").partition("\n")[0].strip()
        try:
            if value.replace(".", "", 1).isdecimal():
                return float(value)
            moment = parsedate_to_datetime(value)
            return max(0.0, moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() - time.time())
        except (ValueError, OverflowError):
            return None

    @property
    def opt_out(self) -> str | None:
        """Return the X-Robots-Tag directive, meant for all robots or for this one, that forbids keeping the content."""
        for line in self.headers.get("x-robots-tag", "").lower().splitlines():
            agent = AGENT
            for part in line.split(","):
                name, colon, rest = (text.strip() for text in part.partition(":"))
                # A robot's name, as in "otherbot: noindex", holds for the rest of the line. A date's time has a space.
                if colon and name not in _VALUED_DIRECTIVES and " " not in name:
                    agent, name = name, rest
                if agent in (AGENT, "*") and name in _OPT_OUTS:
                    return name
        return None
