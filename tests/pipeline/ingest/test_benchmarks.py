"""GoodNews, NYTimes800k and VisualNews, with invented records in the real formats."""

import gzip
import hashlib
import tarfile
from pathlib import Path

import luigi
import pyarrow.parquet as pq
import pytest

from tasks.ingest import Ingest
from tests.pipeline.ingest.importing import load, write
from warehouse.errors import JoganicError

# Written by mongodump itself, from the records listed in dumps/README.md.
DUMPS = Path(__file__).with_name("dumps")


def article(captions):
    return {"article": "One.\n\nTwo.", "article_url": "https://example.org/2015/07/26/a.html", "images": captions}


@pytest.fixture
def goodnews(tmp_path):
    captions = {
        "a": article({"10": "Ten. (AP Photo)", "2": "\n<b>Ana</b>&apos;s [note] pier.\n", "3": "\n", "5": "Unlisted."}),
        "b": article({"0": "First.", "4": "Second."}),
        "c": article({"0": "Which?", "1": "Or this?"}),
        "d": article({"0": "Lost."}),
    }
    indices = {"a": (2, 3, 5, 10), "b": (0, 3), "c": (1,)}
    write(tmp_path / "article+caption.json", captions)
    write(tmp_path / "u.json", {key: {i: f"https://example.org/{key}{i}" for i in own} for key, own in indices.items()})
    write(tmp_path / "s.json", {"a_2": "train", "a_10": "test", "b_0": "val", "b_4": "val", "c_1": "val"})
    return tmp_path


def test_goodnews_pairs_by_key_or_says_how_it_paired(goodnews):
    result = load(goodnews)
    assert [(r.sample_id, r.split, r.image.rpartition("/")[2], r.caption) for r in result.records] == [
        ("a_10", "test", "a10", "Ten. (AP Photo)"),
        ("a_2", "train", "a2", "Ana's pier."),
        ("b_0", "val", "b0", "First."),
        ("b_4", "val", "b3", "Second."),
    ]
    assert result.records[0].date == "2015-07-26"
    assert {name for name, kind in result.kinds if kind == "paired by rank"} == {"b_0", "b_4"}
    assert result.reasons == {
        "a_3": "empty caption",
        "a_5": "no official split",
        "c_0": "caption and photo indices disagree",
        "c_1": "caption and photo indices disagree",
        "d_0": "not in the URL list",
    }


def test_goodnews_prefers_photos_that_are_there(goodnews):
    (goodnews / "images").mkdir()
    assert "https://example.org/b3" in load(goodnews).pairs  # an empty folder holds no photos
    write(goodnews / "images/b_3.jpg", b"")
    result = load(goodnews / "article+caption.json")
    assert result.pairs["b_3.jpg"] == "Second."
    assert result.outcome.details.root == str(goodnews / "images")


@pytest.mark.parametrize(
    ("captions", "urls", "files", "pairs"),
    [
        ("12", "01", "12", {"1": "1", "2": "2"}),  # named by the scraper
        ("12", "01", "01", {"0": "1", "1": "2"}),  # named by the downloader
        ("04", "03", "04", {"0": "0", "4": "4"}),
        ("012", "01", "012", {"0": "0", "1": "1", "2": "2"}),
        ("12", "01", "1", {}),  # it could be either caption's
    ],
)
def test_goodnews_files_are_paired_by_whichever_index_names_them(tmp_path, captions, urls, files, pairs):
    write(tmp_path / "c.json", {"a": article({index: index for index in captions}), "z": article({"0": "Z"})})
    write(tmp_path / "u.json", {"a": dict.fromkeys(urls, "https://example.org/"), "z": {"0": "https://example.org/"}})
    for index in files:
        write(tmp_path / f"images/a_{index}.jpg", b"")
    assert load(tmp_path).pairs == {f"a_{file}.jpg": caption for file, caption in pairs.items()} | {"z_0.jpg": "Z"}


def test_goodnews_without_a_url_list_checks_the_names_in_the_archive(tmp_path):
    write(tmp_path / "c.json", {"a": article({"0": "A.", "2": "B.", "3": "C."}), "b": article({"0": "D.", "1": "E."})})
    write(tmp_path / "n.json", [{"imgid": name, "split": "val"} for name in ("a_0", "a_2", "a_3", "b_0", "b_1")])
    with tarfile.open(tmp_path / "images.tar.gz", "w:gz") as archive:
        for name in ("a_0", "a_1", "a_2", "b_1"):
            archive.addfile(tarfile.TarInfo(f"data/images/{name}.jpg"))
    result = load(tmp_path)
    assert result.pairs == {"a_0.jpg": "A.", "a_1.jpg": "B.", "a_2.jpg": "C.", "b_0.jpg": "D.", "b_1.jpg": "E."}
    assert {record.split for record in result.records} == {"val"}


@pytest.mark.parametrize("gzipped", [True, False])
def test_nytimes_dump(tmp_path, gzipped):
    content = (DUMPS / "nytimes.gz").read_bytes()
    path = write(tmp_path / "mongobackups/dump", content if gzipped else gzip.decompress(content))
    result = load(path)
    assert [(r.sample_id, r.split, r.date, r.position, r.image, r.caption) for r in result.records] == [
        ("pier_0", "val", "2019-05-02", 0, "https://example.org/lead.jpg", "Ana Ruiz on the pier."),
        ("pier_3", "val", "2019-05-02", 2, "https://example.org/boat.jpg", "The ferry [left] (Cy Orr)"),
    ]
    assert [*result.texts.values()] == ["Pier Reopens\nThe pier reopened.\nZoë Li came."]
    assert result.reasons == {"pier_4": "empty caption", "brief": "no photo", "late_1": "no official split"}
    photos = write(tmp_path / "nytimes/images_processed.tar.gz", b"")
    local = load(path)
    assert local.outcome.details.root == str(photos)
    assert local.records[0].image == hashlib.sha256(b"https://example.org/lead.jpg").hexdigest() + ".jpg"


def test_goodnews_dump(tmp_path):
    result = load(DUMPS / "goodnews.gz", images=tmp_path)
    assert [(r.split, r.image, r.caption) for r in result.records] == [
        ("train", "mill_0.jpg", "The mill."),
        ("val", "mill_4.jpg", "Bo Li, its owner."),
    ]
    assert result.reasons == {"mill_5": "no official split", "gone_0": "in the splits but not the articles"}


def test_a_dump_that_is_cut_anywhere_is_reported_with_its_offset(tmp_path):
    content = gzip.decompress((DUMPS / "goodnews.gz").read_bytes())
    block_ends = [at for at in range(len(content)) if content[:at].endswith(b"\xff" * 4)]
    for size in (*block_ends, *range(4, len(content), 61)):
        with pytest.raises(JoganicError, match=f"cut off at byte {size:,}\\."):
            load(write(tmp_path / "dump", content[:size]))


def test_a_cut_off_dump_publishes_nothing(tmp_path):
    source = write(tmp_path / "dump.gz", (DUMPS / "nytimes.gz").read_bytes()[:-5])
    task = Ingest(source=source, data_dir=tmp_path / "data")
    assert not luigi.build([task], local_scheduler=True)
    assert task.data.outputs() == []
    written = {path.parent.name: pq.read_metadata(path).num_rows for path in task.data.root.rglob("*.parquet")}
    assert written == {"builds": 0}  # every data directory begins with that empty table


def test_visualnews(tmp_path):
    paths = {1: "./bbc/articles/1.txt", 2: "./bbc/articles/2.txt", 3: "../secret.txt"}
    rows = [
        {"id": n, "caption": "Ana Ruiz", "image_path": f"./bbc/{n}.jpg", "article_path": p} for n, p in paths.items()
    ]
    write(tmp_path / "origin/data.json", rows)
    write(tmp_path / "origin/bbc/articles/1.txt", "Zoë\xa0Li said.The pier\n\nopened.")
    write(tmp_path / "secret.txt", "Not for import.")
    result = load(tmp_path)
    assert (result.pairs, [*result.texts.values()]) == ({"bbc/1.jpg": "Ana Ruiz"}, ["Zoë Li said.The pier\nopened."])
    assert result.reasons == {"2": "article file unreadable", "3": "article file outside the source's folder"}
    assert result.outcome.details.root == str(tmp_path / "origin")
