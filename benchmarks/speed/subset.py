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

_CONSIDERED = 300  # articles


class Pair(NamedTuple):
    record: Record
    text: str
    jpeg: bytes


def choose(source, folder, seed):
    """As many articles as give the source's own number of photos to an article."""
    task = tasks.DownloadImages(source=source, data_dir=folder, limit=_CONSIDERED)
    if not luigi.build([task], local_scheduler=True, log_level="WARNING"):
        raise SystemExit(1)
    ingested, store = task.of(tasks.Ingest), task.data.store(PHOTOS, task.result.stores[PHOTOS])
    stored = {row.image: row.download_key for row in DOWNLOADS.read(task.result.folder) if row.photo_key}
    texts, by_article = {each.article_key: each.text for each in ARTICLES.read(ingested.folder)}, defaultdict(list)
    for record in sorted(RECORDS.read(ingested.folder), key=lambda record: record.sample_id):
        if record.caption and record.image in stored:
            by_article[record.article_key].append(record)
    groups, chance = list(by_article.values()), random.Random(seed)
    if sum(map(len, groups)) < BATCH:
        raise SystemExit(f"The benchmark needs {BATCH} captioned photos, and this source has fewer.")
    count = max(1, round(BATCH * len(groups) / sum(map(len, groups))))
    chosen = min((chance.sample(groups, count) for _ in range(1000)), key=lambda some: abs(sum(map(len, some)) - BATCH))

    def jpeg(image):
        original = Path(ingested.details.root, image)
        return original.read_bytes() if original.is_file() else Photo.unpack(store[stored[image]]).jpeg

    return [Pair(record, texts[record.article_key], jpeg(record.image)) for group in chosen for record in group]


def enlarged(jpeg, side=2048):
    image, content = Image.open(io.BytesIO(jpeg)).convert("RGB"), io.BytesIO()
    image.resize([round(each * side / max(image.size)) for each in image.size]).save(content, "JPEG", quality=90)
    return content.getvalue()
