"""`joganic forget`."""

from itertools import count
from pathlib import Path

from tests.remains import probes, remains
from warehouse.trained.names import find_run


def without(desk, *articles):
    desk.write([row for row in desk.records() if row["article_id"] not in articles])


def test_nothing_is_left_of_a_forgotten_article(desk, capsys, caplog, monkeypatch):
    monkeypatch.setattr("warehouse.upkeep.compact.SHARD_BYTES", 1)  # every shard is a large one
    records, run = desk.records(), find_run(desk.data, "").name
    articles = [records[0]["article_id"], records[-1]["article_id"]]
    pieces = probes(desk, articles[0]) | probes(desk, articles[1])
    desk.write([*records[:-1], records[-1] | {"article": records[-1]["article"] + "\nA correction."}])
    desk.build("Report")
    assert desk.command("name", "tiny", "favourite") == 0
    before = remains(desk.data, pieces)
    folders = {path.relative_to(desk.data.root).parts[0] for path in before}
    assert folders == {"tables", "stages", "items", "reports", "retired"}
    assert {".h5", ".lmdb", ".parquet", ".html"} <= {path.suffix for path in before}

    assert desk.command("forget", "--dry-run", *articles) == 0 and remains(desk.data, pieces) == before
    assert desk.command("forget", *articles) == 0 and remains(desk.data, pieces) == set()
    assert f"{run} (named favourite)" in capsys.readouterr().out and "still has" in caplog.text
    assert len(desk.samples()) == 10 and desk.command("verify") == 0

    without(desk, *articles)
    done = desk.build("Report")
    assert {done.get(stage, 0) for stage in ("DownloadImages", "EncodeImages", "EncodeArticles")} == {0}
    assert remains(desk.data, pieces) == set()


def test_an_article_that_left_the_source_long_ago_is_still_known(desk):
    pieces = probes(desk, article := desk.records()[-1]["article_id"])
    without(desk, article)
    desk.build()
    assert desk.command("gc") == 0 and remains(desk.data, pieces)
    assert desk.command("forget", article) == 0 and remains(desk.data, pieces) == set()


def test_an_unknown_id_erases_nothing(desk, capsys):
    assert desk.command("forget", desk.records()[0]["article_id"], "misspelt") == 1
    assert "'misspelt'" in capsys.readouterr().err and len(desk.samples()) == 14


def test_it_can_be_interrupted_anywhere_and_run_again(desk, monkeypatch):
    pieces, replace = probes(desk, article := desk.records()[-1]["article_id"]), Path.replace
    without(desk, article)
    for allowed in count(1):
        writes = count()

        def interrupted(path, target, allowed=allowed, writes=writes):
            if next(writes) >= allowed:
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", interrupted)
            if (status := desk.command("forget", article)) != 130:
                break
    assert status == 0 and allowed > 5 and remains(desk.data, pieces) == set()
    assert desk.build().get("EncodeArticles", 0) == 0 and desk.command("verify") == 0
