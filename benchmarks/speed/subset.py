"""A seeded subset of whole articles, whose photos fill one batch."""

import io
import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import luigi
from PIL import Image

import tasks
from benchmarks.stock import BATCH
from warehouse.items.photos import Photo
from warehouse.layout import PHOTOS
from warehouse.tables.records import ARTICLES, DOWNLOADS, RECORDS, Record

_CONSIDERED_ARTICLES = 300


class Pair(NamedTuple):
    record: Record
    text: str
    jpeg: bytes


def choose(source, folder, seed):
    """Return about a batch of photos, from as many articles as keep the source's own number of photos to an article."""
    task = tasks.DownloadImages(source=source, data_dir=folder, limit=_CONSIDERED_ARTICLES)
    if not luigi.build([task], local_scheduler=True, log_level="WARNING"):
        raise SystemExit(1)
    ingested = task.of(tasks.Ingest)
    photos = task.data.store(PHOTOS, task.result.stores[PHOTOS])
    download_keys = {row.image: row.download_key for row in DOWNLOADS.read(task.result.folder) if row.photo_key}
    texts = {article.article_key: article.text for article in ARTICLES.read(ingested.folder)}
    by_article = defaultdict(list)
    for record in sorted(RECORDS.read(ingested.folder), key=lambda record: record.sample_id):
        if record.caption and record.image in download_keys:
            by_article[record.article_key].append(record)

    stories = list(by_article.values())
    if _photo_count(stories) < BATCH:
        raise SystemExit(f"The benchmark needs {BATCH} captioned photos, and this source has fewer.")
    story_count = max(1, round(BATCH * len(stories) / _photo_count(stories)))
    chance = random.Random(seed)
    draws = [chance.sample(stories, story_count) for _ in range(1000)]
    chosen = min(draws, key=lambda draw: abs(_photo_count(draw) - BATCH))

    def jpeg(image):
        original = Path(ingested.details.root, image)
        return original.read_bytes() if original.is_file() else Photo.unpack(photos[download_keys[image]]).jpeg

    return [Pair(record, texts[record.article_key], jpeg(record.image)) for story in chosen for record in story]


def _photo_count(stories):
    return sum(len(records) for records in stories)


def enlarged(jpeg, longer_side=2048):
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    scale = longer_side / max(image.size)
    content = io.BytesIO()
    image.resize((round(image.width * scale), round(image.height * scale))).save(content, "JPEG", quality=90)
    return content.getvalue()
