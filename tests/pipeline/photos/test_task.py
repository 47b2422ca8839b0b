import os
import threading

import pytest

from pipeline.http import hosts
from pipeline.photos import folder, results, scheduler
from tests.pipeline.photos.making import build, described, grey, run, write_source
from tests.servers import in_turn, raw, redirect, reply, reset, stall
from warehouse.errors import JoganicError
from warehouse.hashing import digest_bytes
from warehouse.items.photos import Photo

WEB = {"allow_private_hosts": True}


def test_local_photos_are_read_once_and_changes_are_noticed(tmp_path):
    files = {"a.jpg": grey(10), "copy.jpg": grey(10), "b.jpg": grey(20), "page.jpg": b"<html>"}
    source = write_source(tmp_path / "source", [*files, "a.jpg", "late.jpg", None], files)
    first = build(source)
    assert first.counts == (3, 0, 2)
    assert (first.statuses["page.jpg"], first.rows["late.jpg"].detail) == ("not an image", str(source / "late.jpg"))
    assert first.rows["copy.jpg"].photo_key == digest_bytes(first.photo("a.jpg").jpeg)
    assert not build(source).ran

    before = (source / "b.jpg").stat()
    (source / "b.jpg").write_bytes(grey(21))
    os.utime(source / "b.jpg", ns=(before.st_atime_ns, before.st_mtime_ns))
    replaced = build(source)
    assert (replaced.counts, replaced.level("b.jpg"), first.level("b.jpg")) == ((1, 2, 2), 21, 20)
    assert replaced.output.digests["photos"] != first.output.digests["photos"]

    (source / "copy.jpg").unlink()
    removed = build(source)
    assert removed.counts == (0, 2, 3)
    assert removed.output.digests["photos"] == replaced.output.digests["photos"]
    assert removed.output.digests["downloads"] != replaced.output.digests["downloads"]

    (source / "late.jpg").write_bytes(grey(30))
    assert build(source).counts == (1, 2, 2)
    assert build(source, force="DownloadImages").counts == (3, 0, 2)


def test_a_new_way_of_reading_tags_keeps_the_stored_jpeg(tmp_path, monkeypatch):
    source = write_source(tmp_path / "source", ["a.jpg"], {"a.jpg": described(taken="2021:03:04")})
    with monkeypatch.context() as patch:
        patch.setattr(folder, "METADATA_VERSION", 0)
        patch.setattr(results, "prepare_photo", lambda content, side: Photo(jpeg=grey(7)))
        assert build(source).rows["a.jpg"].taken is None
    again = build(source, retry_failed=True)
    assert (again.counts, again.rows["a.jpg"].taken, again.level("a.jpg")) == ((0, 1, 0), "2021-03-04", 7)


def test_paths_stay_inside_the_source(tmp_path):
    other, source = tmp_path / "other.jpg", tmp_path / "source"
    other.write_bytes(grey(1))
    escaping = ["../other.jpg", str(other), "link.jpg", "up/other.jpg"]
    write_source(source, [*escaping, "a.jpg", str(source / "a.jpg"), "pipe.jpg", "loop.jpg"], {"a.jpg": grey(2)})
    (source / "link.jpg").symlink_to(other)
    (source / "up").symlink_to(tmp_path)
    (source / "loop.jpg").symlink_to("loop.jpg")
    os.mkfifo(source / "pipe.jpg")
    allowed = build(source, allow_outside_paths=True)
    assert [allowed.level(image) for image in escaping] == [1] * 4
    assert allowed.statuses["pipe.jpg"] == allowed.statuses["loop.jpg"] == "unreadable file"
    guarded = build(source)
    assert [image for image, status in guarded.statuses.items() if status == "path outside the source"] == escaping
    assert "--allow-outside-paths" in guarded.rows["link.jpg"].detail


def test_every_url_of_an_unruly_server_is_accounted_for(tmp_path, server):
    photo = reply(grey(50))
    cases = {
        "/fine": (photo, "ok"),
        "/moved": (redirect("/fine"), "ok"),
        "/mislabelled": (reply(grey(50), headers={"Content-Type": "text/html"}), "ok"),
        "/throttles": (in_turn(reply(status=429, headers={"Retry-After": "0"}), photo), "ok"),
        "/resets-once": (in_turn(reset, photo), "ok"),
        "/resets": (reset, "connection failed"),
        "/stalls": (stall, "timed out"),
        "/short": (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n" + grey(50)), "connection failed"),
        "/page": (reply(b"<html>", headers={"Content-Type": "image/jpeg"}), "not an image"),
        "/cut": (reply(grey(50)[:-20]), "damaged image"),
        "/gone": (reply(grey(50), 410), "not found"),
        "/down": (reply(status=503), "server error"),
        "/noai": (reply(grey(50), headers={"X-Robots-Tag": "noai"}), "refused by X-Robots-Tag"),
        "/closed": (photo, "refused by robots.txt"),
    }
    server.routes |= {path: route for path, (route, _) in cases.items()}
    server.routes["/robots.txt"] = reply(b"User-agent: *\nDisallow: /closed")
    expected = {server.url(path): status for path, (_, status) in cases.items()}
    expected |= {server.url("/a", "nowhere.test"): "unknown host", "ftp://photos.test/a.jpg": "bad URL"}
    source, options = (
        write_source(tmp_path / "source", expected),
        {"download_timeout": 1, "download_attempts": 2, **WEB},
    )
    built = build(source, **options)
    assert (built.statuses, built.counts) == (expected, (5, 0, 11))
    server.routes["/stalls"] = photo
    assert build(source, obey_robots=False, **options).counts == (3, 5, 8)


def test_what_is_requested_again_and_when(tmp_path, server):
    server.routes |= {
        "/good": reply(grey(1)),
        "/down": reply(status=503),
        "/page": reply(b"<p>"),
        "/new": reply(grey(2)),
    }
    urls = [server.url(path) for path in ("/good", "/down", "/page", "/gone")]
    source = write_source(tmp_path / "source", urls)

    def requested(**options):
        server.seen.clear()
        built = build(source, download_attempts=1, **WEB, **options)
        return " ".join(sorted(server.paths())), built.counts if built.ran else None

    assert requested() == ("/down /gone /good /page", (1, 0, 3))
    assert [requested() for _ in range(4)] == [("/down", (0, 1, 3))] * 3 + [("", None)]
    write_source(source, [*urls, server.url("/new")])
    assert requested() == ("/down /new", (1, 1, 3))
    server.routes["/gone"] = reply(grey(3))
    assert requested(retry_failed=True) == ("/down /gone /page", (1, 2, 2))
    assert requested() == ("/down", (0, 3, 2))
    del server.routes["/good"]
    # A stored photo stays until a new download succeeds.
    assert requested(force="DownloadImages") == ("/down /gone /good /new /page", (2, 1, 2))
    write_source(source, urls[::3])
    assert requested() == ("", (0, 2, 0))
    server.routes["/good"] = reply(grey(200))
    assert build(source, force="DownloadImages", **WEB).level(urls[0]) == 200


def test_an_interrupted_download_resumes(tmp_path, server, monkeypatch):
    server.routes["/p"] = reply(grey(1))
    source = write_source(tmp_path / "source", [server.url(f"/p?{n}") for n in range(10)])
    save, left = scheduler.save, iter(range(6))

    def interrupted(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return save(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scheduler, "save", interrupted)
        run(source, **WEB)
    assert build(source, **WEB).counts == (4, 6, 0)


def test_a_slow_host_does_not_hold_up_another(tmp_path, server):
    """The slow host, whose URLs come first, answers only once the other has been asked for its last photo."""
    released, in_time = threading.Event(), []
    server.routes |= {
        "/slow": lambda handler: (in_time.append(released.wait(5)), released.set(), reply(grey(1))(handler)),
        "/quick": reply(grey(2)),
        "/last": lambda handler: (released.set(), reply(grey(2))(handler)),
    }
    names = {"slow": "slow.test", "quick": "photos.test"}
    urls = [server.url(f"/{path}?{n}", host) for path, host in names.items() for n in range(20)]
    source = write_source(tmp_path / "source", [*urls, server.url("/last", "photos.test")])
    assert build(source, download_threads=4, **WEB).counts == (41, 0, 0)
    assert all(in_time)


def test_a_build_without_any_usable_photo_stops_until_it_is_mended(tmp_path, server):
    source = write_source(tmp_path / "source", ["a.jpg", "b.jpg", "page.jpg"], {"page.jpg": b"<p>"})
    with pytest.raises(JoganicError, match=f"file not found.*{source}/a.jpg"):
        run(source)
    write_source(source, [server.url("/a")])
    with pytest.raises(JoganicError, match=f"private address.*{server.url('/a')}.*--allow-private-hosts"):
        run(source)
    with pytest.raises(JoganicError, match="HTTP 404"):
        run(source, **WEB)
    server.routes["/a"] = reply(grey(1))
    assert build(source, **WEB).counts == (1, 0, 0)


@pytest.mark.parametrize(("images", "rejected"), [([None], 0), ([None, "a.jpg"], 1)])
def test_text_only_records_need_no_photo(tmp_path, images, rejected):
    assert build(write_source(tmp_path / "source", images)).counts == (0, 0, rejected)


def test_every_photo_arrives_from_a_host_that_throttles_and_nothing_is_sent_meanwhile(tmp_path, server):
    server.routes["/p"] = in_turn(
        *[reply(grey(1))] * 5, reply(status=429, headers={"Retry-After": "1"}), reply(grey(1))
    )
    source = write_source(tmp_path / "source", [server.url(f"/p?{n}") for n in range(60)])
    assert build(source, download_attempts=1, host_connections=1, **WEB).counts == (60, 0, 0)
    assert server.seen[7].time - server.seen[6].time >= 1


@pytest.mark.parametrize("refusal", [reply(status=503), reply(status=429, headers={"Retry-After": "86400"})])
def test_photos_that_were_never_requested_fail_the_stage_until_they_are(tmp_path, server, monkeypatch, refusal):
    monkeypatch.setattr(hosts, "GIVE_UP_AFTER", 3)
    monkeypatch.setattr(hosts, "REST_SECONDS", (0.01,))
    server.routes["/p"] = in_turn(*[reply(grey(1))] * 5, refusal)
    source = write_source(tmp_path / "source", [server.url(f"/p?{n}") for n in range(30)])
    for _ in range(2):
        with pytest.raises(JoganicError, match=r"never requested.*run the same command again"):
            run(source, host_connections=1, **WEB)
    server.routes["/p"] = reply(grey(1))
    assert build(source, **WEB).counts == (25, 5, 0)
