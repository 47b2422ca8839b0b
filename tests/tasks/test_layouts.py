"""Each documented layout of the research data sets, from its files to stored photos. The records are invented."""

import hashlib
import shutil
import tarfile

import luigi
import pytest

from pipeline import sample
from tasks import DownloadImages, Ingest
from tasks.cli import main
from tests.pipeline.ingest.importing import write
from tests.pipeline.ingest.test_benchmarks import DUMPS, article
from warehouse.tables.records import ARTICLES, DOWNLOADS, RECORDS

JPEG = (sample.RECORDS.parent / "pictures" / "ferry-returns_0.jpg").read_bytes()
NYT_PHOTOS = [hashlib.sha256(f"https://example.org/{name}.jpg".encode()).hexdigest() for name in ("lead", "boat")]


def goodnews(folder):
    write(folder / "goodnews/captioning_dataset.json", {"a": article({"0": "First.", "1": "Second."})})
    write(folder / "goodnews/img_urls.json", {"a": {"0": "https://example.org/0", "1": "https://example.org/1"}})
    write(folder / "goodnews/img_splits.json", {"a_0": "train", "a_1": "test"})
    return folder / "goodnews", ["a_0", "a_1"]


def nytimes_dump(folder):
    return write(folder / "mongobackups/nytimes.gz", (DUMPS / "nytimes.gz").read_bytes()), NYT_PHOTOS


def goodnews_dump(folder):
    return write(folder / "mongobackups/goodnews.gz", (DUMPS / "goodnews.gz").read_bytes()), ["mill_0", "mill_4"]


def visualnews(folder):
    rows = [
        {"id": name, "caption": "Ana Ruiz", "image_path": f"./bbc/images/{name}.jpg", "article_path": path}
        for name, path in (("1", "./bbc/articles/1.txt"), ("2", "./bbc/articles/2.txt"))
    ]
    write(folder / "origin/data.json", rows)
    write(folder / "origin/bbc/articles/1.txt", "The pier opened.")
    write(folder / "origin/bbc/articles/2.txt", "The mill shut.")
    return folder / "origin", ["1", "2"]


def write_photos(place, names):
    """Write a folder of photos, or a tar archive if the place is named as one."""
    folder = place.with_name("unpacked") if ".tar" in place.name else place
    for name in names:
        write(folder / f"{name}.jpg", JPEG)
    if folder != place:
        with tarfile.open(place, "w:gz" if place.suffix == ".gz" else "w") as archive:
            archive.add(folder, "images")
        shutil.rmtree(folder)


def built(task):
    assert luigi.build([task], local_scheduler=True)
    return task.result.folder


@pytest.mark.parametrize(
    ("make_source", "photos"),
    [
        (goodnews, "goodnews/images"),
        (goodnews, "goodnews/resized"),
        (goodnews, "goodnews/images.tar.gz"),
        (goodnews, "elsewhere/photos"),
        (goodnews, "elsewhere/photos.tar"),
        (nytimes_dump, "nytimes/images"),
        (nytimes_dump, "nytimes/images_processed.tar.gz"),
        (nytimes_dump, "elsewhere/photos.tar.gz"),
        (goodnews_dump, "goodnews/images"),
        (goodnews_dump, "mongobackups/images.tar.gz"),
        (visualnews, "origin/bbc/images"),
    ],
)
def test_each_layout_gives_its_photos(tmp_path, make_source, photos):
    source, names = make_source(tmp_path)
    write_photos(tmp_path / photos, names)
    options = {"source": source, "data_dir": tmp_path / "data", "preset": "tiny"}
    if photos.startswith("elsewhere"):
        options["images"] = tmp_path / photos

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert main(["status", "DownloadImages", *flags]) == 0
    assert [row.status for row in DOWNLOADS.read(built(DownloadImages(**options)))] == ["ok", "ok"]


def test_an_edited_visualnews_article_is_read_again(tmp_path):
    source, _ = visualnews(tmp_path)
    options = {"source": source, "data_dir": tmp_path / "data"}
    first = built(Ingest(**options))
    (source / "bbc/articles/2.txt").touch()
    assert built(Ingest(**options)) == first

    write(source / "bbc/articles/2.txt", "The mill is open.")
    assert {row.text for row in ARTICLES.read(built(Ingest(**options)))} == {"The pier opened.", "The mill is open."}


def test_goodnews_is_paired_again_when_its_photos_are_renamed(tmp_path):
    write(tmp_path / "goodnews/captions.json", {"a": article({"4": "Only."})})
    photo = write(tmp_path / "goodnews/images/a_4.jpg", JPEG)
    options = {"source": tmp_path / "goodnews", "data_dir": tmp_path / "data"}
    built(Ingest(**options))
    photo.rename(photo.with_name("a_0.jpg"))
    assert [row.image for row in RECORDS.read(built(Ingest(**options)))] == ["a_0.jpg"]
