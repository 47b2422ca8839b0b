"""Makes one request over urllib3, limited in size and in total time, and only to a public address."""

import http.client
import io
import ipaddress
import socket
import ssl
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection

from pipeline.http import replies
from pipeline.http.replies import AGENT, FetchFailure, Reply
from pipeline.settings.fields import flag
from pipeline.settings.source import DownloadSettings
from warehouse.errors import JoganicError

_HEADERS = {"User-Agent": AGENT, "Accept": "*/*", "Accept-Encoding": "gzip"}
_READ_BYTES = 2**16
_ERROR_PAGE_BYTES = 2**18
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_INTERNAL_DOMAINS = {"localhost", "local", "localdomain", "internal", "intranet", "lan", "home", "corp", "arpa"}
_IDLE_POOLS = 32  # hosts whose connections are kept alive; each holds open files


def is_public(text: str) -> bool:
    """Return whether an IP address is on the internet. An IPv6 address that wraps an IPv4 one is judged by that."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


class _Address(NamedTuple):
    family: int
    ip: str
    socket_address: Any


def _look_up(host: str, port: int | None) -> list[_Address]:
    try:
        entries = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        return [_Address(family, str(address[0]), address) for family, *_, address in entries]
    except socket.gaierror as error:
        raise FetchFailure(replies.UNKNOWN_HOST, f"{host}: {error.strerror}") from None
    except UnicodeError:
        raise FetchFailure(replies.BAD_URL, "the host's name is not valid") from None


def _private(evidence: str) -> FetchFailure:
    advice = f"if you trust the source, pass {flag('allow_private_hosts')} true"
    return FetchFailure(replies.PRIVATE_ADDRESS, f"{evidence}; {advice}")


def _check_for_proxy(host: str) -> None:
    """Raise if any address of the host is private, since the proxy may choose any of them.

    Where only the proxy can look names up, raise if the name looks internal.
    """
    try:
        addresses = [address.ip for address in _look_up(host, None)]
    except FetchFailure:
        subdomains, _, top_domain = host.rstrip(".").lower().rpartition(".")
        if not subdomains or top_domain in _INTERNAL_DOMAINS or not top_domain[:1].isalpha():
            raise _private(f"{host} is an internal name") from None
        return
    for address in addresses:
        if not is_public(address):
            raise _private(f"{host} is at {address}")


def _seconds_left(deadline: float) -> float:
    seconds = deadline - time.monotonic()
    if seconds <= 0:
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
        self.fp = io.BufferedReader(_TimedReader(self.fp.detach(), sock), _READ_BYTES)


class _Connection(HTTPConnection):
    response_class = _TimedResponse
    public_only = True

    def _new_conn(self) -> socket.socket:
        """Connect to the same IP address that was checked, since a second DNS look-up could give a private one."""
        deadline = time.monotonic() + float(self.timeout)  # type: ignore[arg-type]
        addresses = _look_up(self.host, self.port)
        allowed = [address for address in addresses if not self.public_only or is_public(address.ip)]
        if not allowed:
            raise _private(f"{self.host} is at {addresses[0].ip}")
        for address in allowed[:-1]:  # Each gets a third of the time that is left, so that the next can be tried.
            with suppress(OSError):
                return _connect(address, _seconds_left(deadline) / 3, deadline)
        return _connect(allowed[-1], _seconds_left(deadline), deadline)


def _connect(address: _Address, seconds: float, deadline: float) -> socket.socket:
    sock = socket.socket(address.family, socket.SOCK_STREAM)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(seconds)
        sock.connect(address.socket_address)
        sock.settimeout(_seconds_left(deadline))  # for the TLS handshake
    except OSError:
        sock.close()
        raise
    return sock


def _with_our_connections(manager: urllib3.PoolManager, is_public_only: bool) -> urllib3.PoolManager:
    """Make a manager's connections keep to one deadline and, if `is_public_only`, refuse private addresses."""

    class Plain(_Connection):
        public_only = is_public_only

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
        self._is_public_only = not settings.allow_private_hosts
        self._variables = getproxies_environment()
        pool_count = max(_IDLE_POOLS, settings.download_threads)
        size = settings.host_connections
        self._direct = _with_our_connections(urllib3.PoolManager(pool_count, maxsize=size), self._is_public_only)
        self._proxied = {}
        for scheme in ("http", "https"):
            address = self._variables.get(scheme) or self._variables.get("all")
            if not address:
                continue
            try:
                proxy = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
                login = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else None
                proxy_url = proxy._replace(auth=None).url
                manager = urllib3.ProxyManager(proxy_url, pool_count, proxy_headers=login, maxsize=size)
            except ValueError:  # its text is not shown, since it may hold a password
                raise JoganicError(f"{scheme.upper()}_PROXY or ALL_PROXY must be like http://host:3128.") from None
            self._proxied[scheme] = _with_our_connections(manager, is_public_only=False)  # a proxy is often private

    def proxies(self) -> list[tuple[str, int]]:
        """Return each proxy's host and port, without its password."""
        urls: list[Any] = [manager.proxy for manager in self._proxied.values()]
        return sorted({(url.host, url.port) for url in urls})

    def manager_for(self, url: str) -> urllib3.PoolManager:
        parts = urllib3.util.parse_url(url)
        if parts.scheme not in self._proxied or proxy_bypass_environment(parts.netloc or "", self._variables):
            return self._direct
        if self._is_public_only:
            _check_for_proxy(parts.host or "")
        return self._proxied[parts.scheme]

    def clear(self) -> None:
        for manager in (self._direct, *self._proxied.values()):
            manager.clear()


def get(pools: Pools, url: str, seconds: float, max_bytes: int, truncate: bool) -> Reply:
    """Return the reply. A body of over `max_bytes`, once decompressed, is a failure unless `truncate` is set."""
    proxy = None
    try:
        timeout = urllib3.Timeout(total=seconds)
        manager = pools.manager_for(url)
        proxy = manager.proxy
        response = manager.urlopen(
            "GET", url, headers=_HEADERS, timeout=timeout, retries=False, redirect=False, preload_content=False
        )
        try:
            if response.status >= 300:  # report the status, even if the error page is too large
                body = _body(response, min(max_bytes, _ERROR_PAGE_BYTES), truncate=True)
            else:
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
    if str(error).startswith("Tunnel connection failed"):
        return FetchFailure(replies.CONNECTION_FAILED, str(error))
    return FetchFailure(replies.CONNECTION_FAILED, getattr(error, "strerror", None) or type(error).__name__)
