"""A loopback HTTP server that can misbehave, and a fence that keeps a test's connections on its own servers.

with serve({"/a.jpg": reply(jpeg), "/b.jpg": in_turn(reply(status=503), reply(jpeg))}) as server:
    fetch(server.url("/a.jpg"))
"""

import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

Route = Callable[["Handler"], None]


@dataclass(frozen=True)
class Seen:
    path: str  # with its query
    headers: dict[str, str]
    port: int  # the client's, which tells its connections apart
    time: float


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def do_GET(self) -> None:
        self.server.seen.append(Seen(self.path, dict(self.headers), self.client_address[1], time.monotonic()))
        routes = self.server.routes
        (routes.get(self.path) or routes.get(self.path.partition("?")[0]) or self.server.fallback)(self)

    def handle(self) -> None:
        with suppress(OSError):  # clients hang up on purpose
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Keep quiet: `Server.seen` is the log."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, routes: dict[str, Route], address: str, tls: ssl.SSLContext | None) -> None:
        super().__init__((address, 0), Handler)
        self.routes = routes
        self.fallback = reply(b"Not found", 404)
        self.seen: list[Seen] = []
        self.stopping = threading.Event()
        self.scheme = "https" if tls else "http"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # without HTTPServer's look-up of its own name
        self.server_address = self.socket.getsockname()

    def url(self, path: str = "", host: str = "") -> str:
        return f"{self.scheme}://{host or self.server_address[0]}:{self.server_address[1]}{path}"

    def paths(self) -> list[str]:
        """What was requested, in order, robots.txt aside."""
        return [seen.path for seen in self.seen if seen.path != "/robots.txt"]


@contextmanager
def serve(
    routes: dict[str, Route] | None = None, address: str = "127.0.0.1", tls: ssl.SSLContext | None = None
) -> Iterator[Server]:
    with Server(routes or {}, address, tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()


def fence(monkeypatch: pytest.MonkeyPatch, *servers: Server, names: dict[str, Server] | None = None) -> list[str]:
    """Resolve only `names` and the servers' own addresses, and connect only to `servers`. Returns the look-ups made."""
    own = {server.server_address for server in servers}
    known = {address: address for address, _ in own} | {name: s.server_address[0] for name, s in (names or {}).items()}
    looked_up: list[str] = []
    connect = socket.socket.connect

    def resolve(host: str, port: int, *args: object, **options: object) -> list[tuple[object, ...]]:
        looked_up.append(host)
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (known[host], port))]

    def fenced(sock: socket.socket, address: tuple[str, int]) -> None:
        assert address in own, f"{address} is not a server of this test"
        connect(sock, address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", fenced)
    return looked_up


def reply(body: bytes = b"", status: int = 200, headers: dict[str, str] | None = None) -> Route:
    def route(handler: Handler) -> None:
        handler.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)

    return route


def redirect(location: str) -> Route:
    return reply(status=302, headers={"Location": location})


def in_turn(*routes: Route) -> Route:
    """A different answer for each request; the last is repeated."""
    left = iter(routes)
    return lambda handler: next(left, routes[-1])(handler)


def raw(content: bytes) -> Route:
    """Send these very bytes and hang up."""

    def route(handler: Handler) -> None:
        handler.close_connection = True
        handler.wfile.write(content)

    return route


def endless(start: bytes, piece: bytes, pause: float = 0.0) -> Route:
    def route(handler: Handler) -> None:
        handler.close_connection = True
        handler.wfile.write(start)
        while not handler.server.stopping.wait(pause):
            handler.wfile.write(piece)

    return route


def stall(handler: Handler) -> None:
    handler.close_connection = True
    handler.server.stopping.wait()


def reset(handler: Handler) -> None:
    handler.close_connection = True
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.rfile.close()
    handler.connection.close()
