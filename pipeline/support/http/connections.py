"""urllib3 connections that reach only public addresses, and whose time-out covers a whole response."""

import http.client
import io
import ipaddress
import socket
import time
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from pipeline.settings.download import DownloadSettings
from pipeline.settings.fields import flag
from pipeline.support.http.replies import BAD_URL, PRIVATE_ADDRESS, UNKNOWN_HOST, FetchFailure

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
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


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


class _TimedReader(io.RawIOBase):
    """A socket's time-out starts afresh with each byte, so a server that drips could hold a thread for ever."""

    def __init__(self, raw: Any, sock: socket.socket) -> None:
        self._raw = raw
        self._socket = sock
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)  # urllib3 has set it to what is left of the total

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._socket.settimeout(_left(self._deadline))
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
        try:
            found = socket.getaddrinfo(self.host.strip("[]"), self.port, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            raise FetchFailure(UNKNOWN_HOST, f"{self.host}: {error.strerror}") from None
        except UnicodeError:
            raise FetchFailure(BAD_URL, "the host's name is not valid") from None
        allowed = [entry for entry in found if not self.public_only or is_public(str(entry[4][0]))]
        if not allowed:
            advice = f"if you trust the source, pass {flag('allow_private_hosts')} true"
            raise FetchFailure(PRIVATE_ADDRESS, f"{self.host} is at {found[0][4][0]}; {advice}")
        return allowed

    def _new_conn(self) -> socket.socket:
        """Connect to the very address that was checked: a second look-up could get another answer."""
        deadline = time.monotonic() + float(self.timeout)  # type: ignore[arg-type]
        *others, last = self._addresses()
        for entry in others:
            try:
                return _connect(entry, _left(deadline) / 3, deadline)
            except OSError:
                continue
        return _connect(last, _left(deadline), deadline)


def _connect(entry: Any, seconds: float, deadline: float) -> socket.socket:
    family, kind, protocol, _, address = entry
    sock = socket.socket(family, kind, protocol)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(seconds)
        sock.connect(address)
        sock.settimeout(_left(deadline))  # for the TLS handshake
    except OSError:
        sock.close()
        raise
    return sock


def pool_manager(settings: DownloadSettings) -> urllib3.PoolManager:
    class Plain(_Connection):
        public_only = not settings.allow_private_hosts

    class Secure(HTTPSConnection, Plain):
        """TLS over the socket that `Plain` opens."""

    class PlainPool(urllib3.HTTPConnectionPool):
        ConnectionCls = Plain

    class SecurePool(urllib3.HTTPSConnectionPool):
        ConnectionCls = Secure

    manager = urllib3.PoolManager(max(_IDLE_POOLS, settings.download_threads), maxsize=settings.host_connections)
    manager.pool_classes_by_scheme = {"http": PlainPool, "https": SecurePool}
    return manager
