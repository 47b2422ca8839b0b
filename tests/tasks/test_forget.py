"""`joganic forget`."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest

from tests.remains import probes, remains
from warehouse.errors import JoganicError
from warehouse.trained.names import find_run, run_names
from warehouse.trained.runs import PHRASES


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


def test_a_takedown_stays_down_until_it_is_undone(desk, tmp_path):
    first, *_, other = records = desk.records()
    added = desk.source.with_name("added")
    (added / "photos").mkdir(parents=True)
    lines = []
    for name, record in (("theirs", first), ("other", other)):
        shutil.copyfile(desk.source.parent / record["image"], added / "photos" / f"{name}.jpg")
        lines.append(record | {"id": name, "image": f"added/photos/{name}.jpg", "caption": "Quentin Vasko leaves."})
    lines.append({**lines[0], "id": first["id"], "article_id": None})
    (added / "records.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    desk.build("TrainDecoder")
    run = find_run(desk.data, "tiny")
    assert "vasko" in {phrase.words.lower() for phrase in PHRASES.read(run.path)}

    assert desk.command("forget", first["article_id"]) == 0
    assert {path.name for path in added.rglob("*.j*")} == {"records.jsonl", "other.jpg"}
    assert [json.loads(line)["id"] for line in (added / "records.jsonl").read_text().splitlines()] == ["other"]
    assert PHRASES.count(run.path) == 0 and desk.command("verify") == 0
    assert desk.command("export", run.name, tmp_path / "export") == 1
    assert "cannot be a warm start" in desk.failure(warm_start=run.name)
    with pytest.raises(JoganicError, match="learned from a forgotten article"):
        find_run(desk.data, "tiny")

    desk.build("TrainDecoder")
    assert desk.records() == records and first["id"] not in desk.samples()
    assert desk.command("gc") == 0 and run_names(desk.data) == [find_run(desk.data, "tiny").name]
    assert desk.command("forget", "--undo", first["article_id"]) == 0
    desk.build("BuildFeatures")
    assert first["id"] in desk.samples()


def test_the_photos_of_other_former_articles_stay(desk):
    records = desk.records()
    without(desk, records[0]["article_id"])
    desk.build("BuildFeatures")
    assert desk.command("gc", "--grace=0") == 0
    (desk.data.root / "former_articles" / "part.parquet").unlink()  # Its copy must do.
    assert desk.command("forget", records[-1]["article_id"]) == 0
    desk.write(records)
    assert desk.build("BuildFeatures")["DownloadImages"] == 0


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
