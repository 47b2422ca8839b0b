"""Peak memory and time of Ingest on generated GoodNews files, mongodump archives and WordPress exports.

python -m benchmarks.ingest_memory 10000 100000
"""

import datetime
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import bson

from warehouse.layout import DataDir

PHOTOS = 2
_TERMINATOR = b"\xff" * 4


def articles(count: int) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each article's id, paragraphs (450 random words, the mean of GoodNews) and captions."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(5000)]
    for _ in range(count):
        paragraphs = [" ".join(rng.choices(words, k=45)) for _ in range(10)]
        yield rng.randbytes(12).hex(), paragraphs, [" ".join(rng.choices(words, k=18)) for _ in range(PHOTOS)]


def goodnews_article(paragraphs: list[str], captions: list[str]) -> dict[str, Any]:
    images = {str(index): caption for index, caption in enumerate(captions)}
    return {"article": "\n\n".join(paragraphs), "headline": {"main": paragraphs[0][:50]}, "images": images}


def write_goodnews(folder: Path, count: int) -> None:
    def write(name: str, members: Iterator[tuple[str, Any]]) -> None:
        with (folder / name).open("w") as file:
            for number, (key, value) in enumerate(members):
                file.write(f'{"," if number else "{"}"{key}": {json.dumps(value)}')
            file.write("}")

    write("captioning_dataset.json", ((key, goodnews_article(*texts)) for key, *texts in articles(count)))
    urls = ((key, {i: f"https://example.org/{key}/{i}.jpg" for i in range(PHOTOS)}) for key, _, _ in articles(count))
    write("img_urls.json", urls)
    write("img_splits.json", ((f"{key}_{i}", "train") for key, _, _ in articles(count) for i in range(PHOTOS)))


def write_dump(folder: Path, database: str, collections: dict[str, Iterator[dict[str, Any]]]) -> None:
    with gzip.open(folder / f"{database}.gz", "wb", compresslevel=1) as file:
        file.write(bytes.fromhex("6de29981") + bson.encode({"version": "0.1"}))
        file.write(b"".join(bson.encode({"db": database, "collection": name}) for name in collections) + _TERMINATOR)
        for name, documents in collections.items():
            file.write(bson.encode({"db": database, "collection": name, "EOF": False}))
            file.writelines(map(bson.encode, documents))
            file.write(_TERMINATOR + bson.encode({"db": database, "collection": name, "EOF": True}) + _TERMINATOR)


def write_goodnews_dump(folder: Path, count: int) -> None:
    (folder / "images").mkdir()
    documents = ({"_id": key, **goodnews_article(*texts)} for key, *texts in articles(count))
    splits = (
        {"_id": f"{key}_{i}", "article_id": key, "split": "train"} for key, *_ in articles(count) for i in range(PHOTOS)
    )
    write_dump(folder, "goodnews", {"articles": documents, "splits": splits})


def write_nytimes_dump(folder: Path, count: int) -> None:
    documents = (
        {
            "_id": key,
            "split": "train",
            "pub_date": datetime.datetime(2018, 1, 1),
            "parsed_section": [
                *({"type": "paragraph", "text": text} for text in paragraphs),
                *(
                    {"type": "caption", "text": text, "url": f"https://example.org/{key}/{i}.jpg"}
                    for i, text in enumerate(captions)
                ),
            ],
        }
        for key, paragraphs, captions in articles(count)
    )
    write_dump(folder, "nytimes", {"articles": documents})


def write_wordpress(folder: Path, count: int) -> None:
    names = 'xmlns:wp="http://wordpress.org/export/1.2/" xmlns:content="http://purl.org/rss/1.0/modules/content/"'
    with (folder / "export.xml").open("w") as file:
        file.write(f"<rss {names}><channel>")
        for key, paragraphs, captions in articles(count):
            photos = [f'[caption]<img src="{key}/{i}.jpg"> {text}[/caption]' for i, text in enumerate(captions)]
            body = "\n\n".join(paragraphs[:2] + photos + paragraphs[2:])
            file.write(
                f"<item><wp:post_id>{key}</wp:post_id><content:encoded><![CDATA[{body}]]></content:encoded></item>"
            )
        file.write("</channel></rss>")


def measure(write: Callable[[Path, int], None], count: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        source, data = Path(scratch, "source"), Path(scratch, "data")
        source.mkdir()
        write(source, count)
        command = [
            sys.executable,
            "-m",
            "luigi",
            "--module",
            "tasks.ingest",
            "Ingest",
            "--source",
            source,
            "--data-dir",
            data,
        ]
        started = time.monotonic()
        process = subprocess.Popen([str(part) for part in command], stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        if status or DataDir(data).outputs("Ingest")[0].computed != count * PHOTOS:
            raise SystemExit(f"Ingest did not import all of {count} articles")
    return f"{usage.ru_maxrss / 1024:.0f} MiB | {usage.ru_utime + usage.ru_stime:.0f} s | {seconds:.0f} s"


if __name__ == "__main__":
    writers = {
        "GoodNews files": write_goodnews,
        "GoodNews dump": write_goodnews_dump,
        "NYTimes800k dump": write_nytimes_dump,
        "WordPress export": write_wordpress,
    }
    print("| Source | Articles | Peak memory | CPU | Wall |\n|---|---|---|---|---|")
    for name, writer in writers.items():
        for size in map(int, sys.argv[1:] or ("10000", "100000")):
            print(f"| {name} | {size:,} | {measure(writer, size)} |", flush=True)
