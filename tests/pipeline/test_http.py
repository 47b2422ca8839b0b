import gzip
import pickle
import shutil
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from pipeline.http import connections, hosts
from pipeline.http.fetcher import Fetcher
from pipeline.http.replies import FetchFailure, Reply
from pipeline.photos.results import fetch_photo
from pipeline.settings.source import DownloadSettings
from tests.pipeline.photos.making import grey
from tests.servers import endless, fence, in_turn, raw, redirect, reply, reset, serve, stall

OK = b"HTTP/1.1 200 OK\r\n"


def client(**settings) -> Fetcher:
    return Fetcher(DownloadSettings(**{"allow_private_hosts": True, **settings}))


def failure(fetcher: Fetcher, url: str, **options) -> FetchFailure:
    with pytest.raises(FetchFailure) as caught:
        fetcher.get(url, **options).checked()
    return caught.value


def test_a_reply_comes_whole_over_one_connection(server):
    page = reply(gzip.compress(b"hello"), headers={"Content-Encoding": "gzip", "X-Desk": "photo"})
    chunked = reply(b"2\r\nhi\r\n0\r\n\r\n", headers={"Transfer-Encoding": "chunked"})
    server.routes |= {"/old": redirect("/new page"), "/new%20page": page, "/no": reply(b"why", 403), "/c": chunked}
    with client() as fetcher:
        got, refused = fetcher.get(server.url("/old")), fetcher.get(server.url("/no"))
        assert fetcher.get(server.url("/c")).body == b"hi"
    assert (got.url, got.status, got.body, got.headers["x-desk"]) == (server.url("/new page"), 200, b"hello", "photo")
    assert (refused.status, refused.body) == (403, b"why")
    assert len({seen.port for seen in server.seen}) == 1


@pytest.mark.parametrize(
    ("route", "reason", "requests"),
    [
        (reply(status=404), "not found", 1),
        (reply(status=403), "forbidden", 1),
        (reply(status=302), "HTTP error", 1),
        (reply(status=500), "server error", 2),
        (reply(status=429), "throttled", 2),
        (reply(status=429, headers={"Retry-After": "86400"}), "throttled", 1),
        (reset, "connection failed", 2),
        (raw(b"not HTTP at all\r\n"), "connection failed", 2),
        (raw(OK + b"Content-Length: 900\r\n\r\nshort"), "connection failed", 2),
        (reply(b"plain", headers={"Content-Encoding": "gzip"}), "connection failed", 2),
        (reply(headers={"Content-Length": "999999999999"}), "too large", 1),
        (reply(gzip.compress(bytes(10**7)), headers={"Content-Encoding": "gzip"}), "too large", 1),
        (endless(OK + b"\r\n", bytes(4096)), "too large", 1),
        (redirect("/x?key=secret"), "too many redirects", 11),
        (redirect("ftp://photos.test/x"), "bad URL", 1),
        (redirect("http://[/x"), "bad URL", 1),
    ],
)
def test_only_what_may_pass_is_tried_again(server, route, reason, requests):
    server.routes["/x"] = route
    error = failure(client(download_attempts=2), server.url("/x?key=secret"), max_bytes=100_000)
    assert (error.reason, len(server.paths())) == (reason, requests)
    assert "secret" not in str(error)


@pytest.mark.parametrize("route", [stall, endless(OK + b"X-Slow: ", b"a", 0.02), endless(OK + b"\r\n", b"a", 0.02)])
def test_the_time_limit_covers_the_whole_response(server, route):
    server.routes["/x"] = route
    fetcher = client(download_attempts=1, download_timeout=0.3)
    assert failure(fetcher, server.url("/x"), robots=False).reason == "timed out"


@pytest.mark.parametrize("url", ["ftp://photos.test/a", "data:,a", "http:///a", "http://photos.test:x/", "http://a b/"])
def test_bad_urls_are_refused(server, url):
    assert failure(client(), url).reason == "bad URL"


def test_retry_after_holds_back_the_whole_host(server):
    server.routes |= {"/a": reply(status=429, headers={"Retry-After": "1"}), "/b": reply(b"b")}
    fetcher = client(download_attempts=1)
    assert [fetcher.get(server.url(path)).status for path in ("/a", "/b")] == [429, 200]
    assert server.seen[-1].time - server.seen[-2].time >= 1


def test_retry_after_may_be_a_date():
    def asked(value):
        return Reply("", 503, {"retry-after": value}, b"").retry_after

    assert 3000 < asked(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert (asked(formatdate(0)), asked("soon"), asked("-5"), asked("7")) == (0, None, None, 7)


def test_a_passing_failure_is_outlasted(server):
    server.routes["/x"] = in_turn(reset, reply(status=503), reply(b"here"))
    assert client().get(server.url("/x")).body == b"here"


def test_a_host_that_keeps_failing_gets_a_rest_and_is_then_given_up(server, monkeypatch):
    monkeypatch.setattr(hosts, "REST_SECONDS", (0.2,))
    monkeypatch.setattr(hosts, "GIVE_UP_AFTER", 3)
    server.routes |= {"/x": reply(status=503), "/good": reply()}
    fetcher = client(download_attempts=1)
    for path in ("/x", "/x", "/good", "/x", "/x", "/x", "/x"):
        fetcher.get(server.url(path))
    error = failure(fetcher, server.url("/good"))
    assert (error.reason, error.is_transient, len(server.paths())) == ("host keeps failing", True, 7)
    assert server.seen[-1].time - server.seen[-2].time >= 0.2


def test_a_host_gets_its_share_of_connections_and_no_more(server):
    together = threading.Barrier(3, timeout=20)
    server.routes["/x"] = lambda handler: (together.wait(), reply()(handler))
    fetcher = client(host_connections=3)
    with ThreadPoolExecutor(12) as pool:
        assert {got.status for got in pool.map(fetcher.get, [server.url("/x")] * 24)} == {200}
    assert len({seen.port for seen in server.seen}) == 3


def test_robots_txt_is_read_once_and_holds_after_a_redirect(server):
    rules = b"User-agent: other\nDisallow: /\n\nUser-agent: *\nDisallow: /closed\nCrawl-delay: 0.2\n"
    server.routes |= {"/robots.txt": reply(rules), "/open": reply(), "/closed": reply(), "/via": redirect("/closed")}
    fetcher, started = client(), time.monotonic()
    assert fetcher.get(server.url("/open")).status == 200
    assert {failure(fetcher, server.url(path)).reason for path in ("/closed", "/via")} == {"refused by robots.txt"}
    assert [seen.path for seen in server.seen] == ["/robots.txt", "/open", "/via"]
    assert server.seen[-1].time - started >= 0.2
    assert client(obey_robots=False).get(server.url("/closed")).status == 200


def test_an_unreachable_robots_txt_allows_nothing(server):
    server.routes |= {"/robots.txt": reply(status=503), "/x": reply()}
    fetcher = client(download_attempts=2)
    assert all(failure(fetcher, server.url("/x")).is_transient for _ in range(3))
    assert [seen.path for seen in server.seen] == ["/robots.txt"] * 2


@pytest.mark.parametrize(
    ("header", "directive"),
    [
        ("nofollow, NoAI", "noai"),
        ("joganic: noimageindex", "noimageindex"),
        ("otherbot: nofollow, noindex", None),
        ("otherbot: noindex\nnone", "none"),
        ("max-image-preview: none", None),
        ("unavailable_after: Friday, 25 Jun 2100 15:00:00 GMT, noindex", "noindex"),
    ],
)
def test_x_robots_tag(header, directive):
    assert Reply("", 200, {"x-robots-tag": header}, b"").opt_out == directive


def test_addresses_are_classified():
    """Only text is examined here: nothing is resolved or connected to."""
    inside = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.7 100.64.0.1 0.0.0.0 224.0.0.1 240.0.0.1 :: ::1"
    inside += " fe80::1%eth0 fc00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1::"
    assert not any(map(connections.is_public, inside.split()))
    assert all(map(connections.is_public, ["11.22.33.44", "2a00:1::1", "::ffff:11.22.33.44", "64:ff9b::11.22.33.44"]))


@pytest.mark.parametrize("host", ["127.0.0.1", "photos.test"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_private_hosts_are_refused_by_default(server, host, scheme):
    error = failure(Fetcher(DownloadSettings()), server.url("/x", host).replace("http", scheme))
    assert error.reason == "private address"
    assert "--allow-private-hosts" in error.detail
    assert not server.seen


def test_the_checked_address_is_the_one_used_and_a_redirect_is_checked_too(monkeypatch):
    with serve() as outer, serve({"/x": reply()}) as inner:
        outer.routes["/x"] = redirect(inner.url("/x", "inner.test"))
        looked_up = fence(monkeypatch, outer, inner, names={"outer.test": outer, "inner.test": inner})
        monkeypatch.setattr(connections, "is_public", lambda address: looked_up[-1] == "outer.test")
        error = failure(Fetcher(DownloadSettings()), outer.url("/x", "outer.test"), robots=False)
    assert (error.reason, outer.paths(), inner.seen) == ("private address", ["/x"], [])
    assert looked_up == ["outer.test", "inner.test"]  # a second look-up of a name could be answered differently


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_checks_the_certificate(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert"
    names = "-subj /CN=photos.test -addext subjectAltName=DNS:photos.test"
    subprocess.run(f"{command} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with serve({"/x": reply(bytes(300_000)), "/slow": endless(OK + b"\r\n", b"a", 0.02)}, tls=tls) as server:
        fence(monkeypatch, server, names={"photos.test": server, "other.test": server})
        assert failure(client(download_attempts=1), server.url("/x", "photos.test")).reason == "TLS failed"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert client().get(server.url("/x", "photos.test")).body == bytes(300_000)
        assert failure(client(download_attempts=1), server.url("/x", "other.test")).reason == "TLS failed"
        hasty = client(download_attempts=1, download_timeout=0.3)
        assert failure(hasty, server.url("/slow", "photos.test")).reason == "timed out"


def test_a_fetcher_and_its_results_can_travel_between_processes(server):
    server.routes["/a"] = reply(grey(9))
    fetcher = pickle.loads(pickle.dumps(client()))
    results = [fetch_photo(fetcher, server.url(path), 256) for path in ("/a", "/b")]
    photo, missing = pickle.loads(pickle.dumps(results))
    assert (photo.jpeg[:2], missing.reason) == (b"\xff\xd8", "not found")


def test_a_proxy_is_used_and_the_guard_still_holds(server, monkeypatch):
    server.fallback = reply(b"through")
    monkeypatch.setenv("http_proxy", server.url().replace("://", "://desk:secret@"))
    monkeypatch.setenv("no_proxy", "slow.test")
    guarded = client(allow_private_hosts=False, obey_robots=False)
    assert guarded.get("http://only-the-proxy-knows.test/a").body == b"through"
    assert server.paths() == ["http://only-the-proxy-knows.test/a"]
    assert server.seen[0].headers["proxy-authorization"] == "Basic ZGVzazpzZWNyZXQ="
    for url in (server.url("/a"), server.url("/a", "photos.test"), "http://intranet/a", "http://desk.internal/a"):
        assert failure(guarded, url).reason == "private address"
    client(obey_robots=False).get(server.url("/direct", "slow.test"))
    assert server.paths()[1:] == ["/direct"]
    server.fallback = reset
    error = failure(guarded, "http://only-the-proxy-knows.test/a")
    assert "through the proxy" in error.detail and "secret" not in str(error)


def test_robots_txt_is_read_again_after_a_day(server, monkeypatch):
    server.routes |= {"/robots.txt": in_turn(reply(), reply(b"User-agent: *\nDisallow: /")), "/a": reply()}
    assert (fetcher := client()).get(server.url("/a")).status == 200
    monkeypatch.setattr("pipeline.http.fetcher._ROBOTS_SECONDS", 0)
    assert failure(fetcher, server.url("/a")).reason == "refused by robots.txt"
