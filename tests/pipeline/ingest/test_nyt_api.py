"""The API source, against a loopback server and a clock that only pretends to sleep."""

import datetime
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

import pytest

from pipeline.ingest.formats import nyt_api
from tests.pipeline.ingest.importing import load, write
from tests.pipeline.ingest.test_pages import BOAT, BOT_CHECK, LAYOUTS, LEAD
from warehouse.errors import JoganicError

KEY = "invented-key-123"
OLD_MEDIA = [
    {"type": "image", "url": "images/thumb.jpg", "width": 75, "caption": None},
    {"type": "image", "url": "images/large.jpg", "width": 600.0, "caption": "Old shape."},
]
NEW_MEDIA = {"caption": "New shape.", "default": {"url": LEAD, "width": 600}, "thumbnail": {"url": "", "width": 75}}


def document(name, day="2019-05-02", media=NEW_MEDIA, url=""):
    texts = {"abstract": f"About {name}.", "lead_paragraph": "It began.", "headline": {"main": "Pier Reopens"}}
    return {
        "_id": f"nyt://article/{name}",
        "pub_date": f"{day}T09:00:00+0000",
        "multimedia": media,
        "web_url": url,
        **texts,
    }


def reply(documents, **counts):
    return 200, json.dumps({"response": {"docs": documents, **counts}})


class Service:
    def __init__(self, address, fetched):
        self.address, self.fetched = address, fetched
        self.time = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC).timestamp()
        self.calls, self.page_calls, self.pages = [], [], {}
        self.answer = lambda path, query: reply([document(path[-6])])

    def serve(self, url):
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        if not path.startswith("/svc/"):
            self.page_calls += [path] * (path != "/robots.txt")
            return self.pages.get(path, (404, ""))
        self.calls.append(self.time)
        return self.answer(path, query) if query["api-key"] == KEY else (401, f"Bad key {query['api-key']}")

    def sleep(self, seconds):
        self.time += seconds

    def load(self, begin="2019-05-01", end="2019-05-31", **options):
        clock = nyt_api.Clock(lambda: self.time, self.sleep)
        options |= {"api_address": self.address, "allow_private_hosts": True, "begin_date": begin, "end_date": end}
        with mock.patch("tasks.ingest.recognise", lambda request: nyt_api.recognise(request, clock)):
            return load("nyt-api", self.fetched.parent, **options)


@pytest.fixture
def service(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = service.serve(self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("NYT_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        service = Service(f"http://127.0.0.1:{server.server_port}", tmp_path / "fetched")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield service
        server.shutdown()


def test_saved_replies_in_both_shapes(tmp_path):
    write(tmp_path / "1.json", reply([document("old", media=OLD_MEDIA), document("none", media=[])])[1])
    write(tmp_path / "2.json", reply([document("new")])[1])
    write(tmp_path / "3.json", reply(None)[1])
    write(tmp_path / "4.json", {"fault": {"faultstring": KEY, "detail": {"errorcode": "QuotaViolation"}}})
    result = load(tmp_path)
    assert result.pairs == {"https://static01.nyt.com/images/large.jpg": "Old shape.", LEAD: "New shape."}
    assert result.text(result.records[0]) == "Pier Reopens\nAbout new.\nIt began."
    assert {(r.body_source, r.date) for r in result.records} == {("abstract", "2019-05-02")}
    assert result.reasons == {"none": "no photo", "4.json": "saved reply is an error"}
    assert KEY not in str(result.rejects)


def test_the_archive_is_cut_to_the_range_and_bodies_come_from_pages(service):
    service.pages = {"/served": (200, LAYOUTS["old"]), "/blocked": (403, BOT_CHECK)}
    may = [document(name, url=f"{service.address}/{name}") for name in ("served", "blocked", "gone")]
    service.answer = lambda path, _: reply([*may, document("early", "2019-05-01")] if "/5." in path else [])
    result = service.load("2019-05-02", "2019-06-30")
    assert [(r.sample_id, r.body_source, r.image) for r in result.records] == [
        ("blocked_0", "abstract", LEAD),
        ("gone_0", "abstract", LEAD),
        ("served_0", "page", LEAD),
        ("served_1", "page", BOAT),
    ]
    assert result.kinds >= {("blocked_0", "page blocked by a bot check"), ("gone_0", "page not served")}
    assert len(list(service.fetched.rglob("*.html.gz"))) == 1
    assert service.load("2019-05-02", "2019-06-30").records == result.records
    assert (len(service.calls), service.page_calls.count("/served")) == (2, 1)


def test_a_site_that_keeps_blocking_is_left_alone(service):
    service.pages = {f"/{n}": (200, BOT_CHECK) for n in range(9)}
    service.answer = lambda *_: reply([document(n, url=f"{service.address}/{n}") for n in range(9)])
    result = service.load()
    assert len(service.page_calls) == 5
    assert sum(kind == "page blocked by a bot check" for _, kind in result.kinds) == 9


def test_a_limit_fetches_only_its_own_pages(service):
    service.answer = lambda *_: reply([document(n, url=f"{service.address}/{n}") for n in range(9)])
    result = service.load(limit=2)
    assert sorted(service.page_calls) == [f"/{record.article_id}" for record in result.records]
    assert result.records == service.load(limit=2, fetch_pages="false").records


@pytest.mark.parametrize("counts", ["meta", "metadata"])
def test_search_pages_and_halves_a_crowded_range(service, counts):
    def answer(path, query):
        if query["begin_date"] != query["end_date"]:
            return reply([document("unwanted")], **{counts: {"hits": 1001}})
        names = [f"{query['begin_date']}-{n}" for n in range(23)][int(query["page"]) * 10 :][:10]
        return reply([*map(document, names)], **{counts: {"hits": 23}})

    service.answer = answer
    assert len(service.load(end="2019-05-02", query="pier").records) == 46
    assert [later - earlier for earlier, later in pairwise(service.calls)] == [12] * 6


def test_the_daily_limit_stops_the_import_and_the_next_day_resumes_it(service, monkeypatch):
    monkeypatch.setattr(nyt_api, "DAILY_REQUESTS", 3)
    for _ in range(2):
        with pytest.raises(JoganicError, match="run the same command after 2020-01-02"):
            service.load(end="2019-09-30")
        assert len(service.calls) == 3
    service.sleep(86_400)
    assert len(service.load(end="2019-09-30").records) == len(service.calls) == 5


def test_429_is_waited_out_or_reported_and_the_key_never_shows(service, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "urllib3")
    answers = [(429, KEY), reply([document("a")]), *[(429, KEY)] * 3]
    service.answer = lambda *_: answers.pop(0)
    with pytest.raises(JoganicError, match=r"429.*tomorrow") as error:
        service.load(end="2019-06-30")
    assert service.calls[1] - service.calls[0] == 60
    assert "api-key=KEY" in caplog.text
    kept = "".join(path.name + path.read_text() for path in service.fetched.rglob("*.json"))
    assert "About a." in kept
    assert KEY not in caplog.text + str(error.value) + kept


@pytest.mark.parametrize(("key", "message"), [("", "needs a key"), ("wrong", "refused the key")])
def test_a_bad_key(service, monkeypatch, key, message):
    monkeypatch.setenv("NYT_API_KEY", key)
    with pytest.raises(JoganicError, match=message):
        service.load()


def test_a_reply_that_is_not_json_is_not_kept(service):
    service.answer = lambda *_: (200, BOT_CHECK)
    with pytest.raises(JoganicError, match="not the API's JSON"):
        service.load()
    assert not list(service.fetched.rglob("archive*"))


@pytest.mark.parametrize("days", [("", ""), ("2019-06-01", "2019-05-01"), ("2019-12-01", "2020-01-01")])
def test_a_bad_range(service, days):
    with pytest.raises(JoganicError, match="--begin-date"):
        service.load(*days)
