"""One request over urllib3, limited in size and in total time, on connections that reach only public addresses."""

import http.client
import io
import ipaddress
import socket
import ssl
import time
from contextlib import suppress
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection

from pipeline.http import replies
from pipeline.http.replies import AGENT, FetchFailure, Reply
from pipeline.settings.download import DownloadSettings
from pipeline.settings.fields import flag
from warehouse.errors import JoganicError

_HEADERS = {"User-Agent": AGENT, "Accept": "*/*", "Accept-Encoding": "gzip"}
_READ_BYTES = 2**16
_ERROR_PAGE_BYTES = 2**18
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_INTERNAL_DOMAINS = {"localhost", "local", "localdomain", "internal", "intranet", "lan", "home", "corp", "arpa"}
_IDLE_POOLS = 32  # hosts whose connections are kept alive; each holds open files


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def _look_up(host: str, port: int | None) -> list[Any]:
    try:
        return socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise FetchFailure(replies.UNKNOWN_HOST, f"{host}: {error.strerror}") from None
    except UnicodeError:
        raise FetchFailure(replies.BAD_URL, "the host's name is not valid") from None


def _private(evidence: str) -> FetchFailure:
    advice = f"if you trust the source, pass {flag('allow_private_hosts')} true"
    return FetchFailure(replies.PRIVATE_ADDRESS, f"{evidence}; {advice}")


def _check_for_proxy(host: str) -> None:
    """A proxy chooses the address, so all must be public. Where only the proxy can look names up, go by the name."""
    try:
        addresses = [str(entry[4][0]) for entry in _look_up(host, None)]
    except FetchFailure:
        *rest, last = host.rstrip(".").lower().split(".")
        if not rest or last in _INTERNAL_DOMAINS or not last[:1].isalpha():
            raise _private(f"{host} is an internal name") from None
        return
    for address in (each for each in addresses if not is_public(each)):
        raise _private(f"{host} is at {address}")


def _seconds_left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


class _TimedReader(io.RawIOBase):
    """Enforces one deadline. A socket's time-out restarts with each byte, so a slow server could block for ever."""

    def __init__(self, raw: Any, sock: socket.socket) -> None:
        self._raw = raw
        self._socket = sock
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)  # urllib3 has set it to what is left of the total

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._socket.settimeout(_seconds_left(self._deadline))
        return int(self._raw.readinto(buffer))

    def close(self) -> None:
        self._raw.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp = io.BufferedReader(_TimedReader(self.fp.detach(), sock), 2**16)


class _Connection(HTTPConnection):
    response_class = _TimedResponse
    public_only = True

    def _addresses(self) -> list[Any]:
        found = _look_up(self.host, self.port)
        if not (allowed := [entry for entry in found if not self.public_only or is_public(str(entry[4][0]))]):
            raise _private(f"{self.host} is at {found[0][4][0]}")
        return allowed

    def _new_conn(self) -> socket.socket:
        """Connect to the same IP address that was checked, since a second DNS look-up could give a private one."""
        deadline = time.monotonic() + float(self.timeout)  # type: ignore[arg-type]
        *others, last = self._addresses()
        for entry in others:
            with suppress(OSError):
                return _connect(entry, _seconds_left(deadline) / 3, deadline)
        return _connect(last, _seconds_left(deadline), deadline)


def _connect(entry: Any, seconds: float, deadline: float) -> socket.socket:
    family, kind, protocol, _, address = entry
    sock = socket.socket(family, kind, protocol)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(seconds)
        sock.connect(address)
        sock.settimeout(_seconds_left(deadline))  # for the TLS handshake
    except OSError:
        sock.close()
        raise
    return sock


def _guarded(manager: urllib3.PoolManager, guard: bool) -> urllib3.PoolManager:
    class Plain(_Connection):
        public_only = guard

    class Secure(HTTPSConnection, Plain):
        """TLS over the socket that `Plain` opens."""

    class PlainPool(urllib3.HTTPConnectionPool):
        ConnectionCls = Plain

    class SecurePool(urllib3.HTTPSConnectionPool):
        ConnectionCls = Secure

    manager.pool_classes_by_scheme = {"http": PlainPool, "https": SecurePool}
    return manager


class Pools:
    """Connections to hosts, or to the proxy that `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` give."""

    def __init__(self, settings: DownloadSettings) -> None:
        self._guard, self._variables = not settings.allow_private_hosts, getproxies_environment()
        count, size = max(_IDLE_POOLS, settings.download_threads), settings.host_connections
        self._direct, self._proxied = _guarded(urllib3.PoolManager(count, maxsize=size), self._guard), {}
        for scheme in ("http", "https"):
            if not (address := self._variables.get(scheme) or self._variables.get("all")):
                continue
            try:
                proxy = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
                login = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else None
                manager = urllib3.ProxyManager(proxy._replace(auth=None).url, count, proxy_headers=login, maxsize=size)
            except ValueError:  # its text is not shown, since it may hold a password
                raise JoganicError(f"{scheme.upper()}_PROXY or ALL_PROXY must be like http://host:3128.") from None
            self._proxied[scheme] = _guarded(manager, guard=False)  # the proxy itself is usually private

    def proxies(self) -> list[tuple[str, int]]:
        """Each one's host and port, without its password."""
        urls: list[Any] = [each.proxy for each in self._proxied.values()]
        return sorted({(url.host, url.port) for url in urls})

    def of(self, url: str) -> urllib3.PoolManager:
        parts = urllib3.util.parse_url(url)
        if parts.scheme not in self._proxied or proxy_bypass_environment(parts.netloc or "", self._variables):
            return self._direct
        if self._guard:
            _check_for_proxy(parts.host or "")
        return self._proxied[parts.scheme]

    def clear(self) -> None:
        for manager in (self._direct, *self._proxied.values()):
            manager.clear()


def get(pools: Pools, url: str, seconds: float, max_bytes: int, truncate: bool) -> Reply:
    """A body of over `max_bytes`, once decompressed, is a failure unless `truncate` is set."""
    proxy = None
    try:
        timeout, manager = urllib3.Timeout(total=seconds), pools.of(url)
        proxy = manager.proxy
        response = manager.urlopen(
            "GET", url, headers=_HEADERS, timeout=timeout, retries=False, redirect=False, preload_content=False
        )
        try:
            if response.status >= 300:  # report the status, even if the error page is too large
                max_bytes, truncate = min(max_bytes, _ERROR_PAGE_BYTES), True
            body = _body(response, max_bytes, truncate)
        finally:
            response.close()  # a fully read response has already returned its connection to the pool
            response.release_conn()
    except (exceptions.LocationValueError, http.client.InvalidURL, UnicodeError):
        raise FetchFailure(replies.BAD_URL, "it cannot be read as an address") from None
    except (exceptions.HTTPError, http.client.HTTPException, OSError) as error:
        failure = _failure(error, seconds)
        through = f", through the proxy {proxy.netloc}" if proxy else ""
        raise FetchFailure(failure.reason, failure.detail + through) from None
    headers = {name.lower(): "\n".join(response.headers.getlist(name)) for name in response.headers}
    return Reply(url, response.status, headers, body)


def _body(response: urllib3.BaseHTTPResponse, max_bytes: int, truncate: bool) -> bytes:
    too_large = FetchFailure(replies.TOO_LARGE, f"the limit is {max_bytes:,} bytes")
    if not truncate and (response.length_remaining or 0) > max_bytes:
        raise too_large
    body = bytearray()
    while piece := response.read(_READ_BYTES, decode_content=True):
        body += piece
        if len(body) > max_bytes:
            if truncate:
                return bytes(body[:max_bytes])
            raise too_large
    return bytes(body)


def _failure(error: BaseException, seconds: float) -> FetchFailure:
    # Use the innermost cause: urllib3's own messages may quote the URL, which can hold an API key.
    while inner := next((part for part in error.args if isinstance(part, BaseException)), None):
        error = inner
    if isinstance(error, TimeoutError | exceptions.TimeoutError):
        return FetchFailure(replies.TIMED_OUT, f"no whole response in {seconds:g} s")
    if isinstance(error, ssl.SSLError):
        return FetchFailure(replies.TLS_FAILED, getattr(error, "verify_message", None) or str(error))
    detail = error.strerror if isinstance(error, OSError) else None
    detail = str(error) if str(error).startswith("Tunnel connection failed") else detail
    return FetchFailure(replies.CONNECTION_FAILED, detail or type(error).__name__)
