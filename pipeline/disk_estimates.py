"""Estimates of the bytes that each stage will add to the disk. Only the items that are not stored yet count."""

import math
import shutil
from collections.abc import Callable, Container, Iterator
from pathlib import Path

import numpy as np

from pipeline.features.base import Feature, Size
from pipeline.features.registry import FEATURES
from pipeline.features.text import TokenLimits
from pipeline.settings import Settings
from pipeline.text_tables import readable_bytes
from pipeline.writers.kinds import decoder_kind
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.stages.manifest import Output
from warehouse.tables.records import DOWNLOADS, RECORDS, article_texts, record_images

# These were measured on English news.
_PHOTO_BYTES = 43_000  # This is at 256 pixels.
_LABEL_BYTES_PER_CHARACTER = 1.0
_TABLE_BYTES_PER_RECORD = 600
_PAGE = 4096  # LMDB rounds a large value up to whole pages, which adds half of one on average.
# A checkpoint has the weights, the best weights and two moments. It exists twice while it is replaced, and then the
# result is saved.
TRAINING_COPIES = 9


def free_bytes(root: Path) -> int:
    return shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free


def check_free_space(data: DataDir, needed: int) -> None:
    free = free_bytes(data.root)
    if needed > free:
        needed -= data.unfinished_bytes()
    if needed > free:
        raise JoganicError(
            f"This build needs about {readable_bytes(needed)} more in {data.root}, "
            f"which has {readable_bytes(free)} free. Run `joganic gc`, choose another --data-dir, "
            "or take a part with --limit. `joganic status` gives details."
        )


def _new_photos(ingested: Path, downloads: Output | None, is_stored: Callable[[str], bool]) -> int:
    """Return how many paths and URLs the earlier `downloads` lacks, or has under a `photo_key` that is not stored."""
    rows = DOWNLOADS.read(downloads.folder) if downloads else ()
    known = {hash(row.image) for row in rows if not row.photo_key or is_stored(row.photo_key)}  # Hashes save memory.
    new = (hash(image) for image in record_images(ingested) if image and hash(image) not in known)
    return len(np.unique(np.fromiter(new, np.int64)))


def _new_lengths(ingested: Path, stored: Container[str]) -> Iterator[int]:
    return (len(text) for key, text in article_texts(ingested) if key not in stored)


def _item_bytes(feature: Feature, size: Size, characters: int = 0) -> int:
    rows = size.rows_for(characters)
    if feature.quantised:
        return int((rows + 4) * size.width)  # A value takes 1 byte, and the bounds take 4 bytes a channel.
    return int(2 * rows * size.width)  # The values are float16.


def for_photos(ingested: Path, earlier: Output | None, settings: Settings) -> int:
    photo_bytes = _PHOTO_BYTES * (settings.download.photo_side / 256) ** 2
    return int(_new_photos(ingested, earlier, is_stored=lambda key: True) * photo_bytes)


def for_photo_feature(
    feature: Feature, ingested: Path, downloads: Output | None, stored: Container[str], settings: Settings
) -> int:
    return _new_photos(ingested, downloads, stored.__contains__) * _item_bytes(feature, feature.size(settings))


def for_article_feature(feature: Feature, ingested: Path, stored: Container[str], settings: Settings) -> int:
    size = feature.size(settings)
    return sum(_item_bytes(feature, size, length) + _PAGE // 2 for length in _new_lengths(ingested, stored))


def for_articles(limits: TokenLimits, stored: Container[str], settings: Settings) -> int:
    size = FEATURES["text"].size(settings)
    token_bytes = size.width + 16  # A token also has its id, two offsets and its line, at four bytes each.
    total = 0.0
    for key, (text, limit) in limits.articles():
        tokens = min(len(text) / size.characters_per_row, limit or math.inf)
        if key not in stored:
            total += tokens * token_bytes + 4 * size.width + _PAGE // 2  # The bounds take 4 bytes a channel.
    return int(total)


def for_labels(ingested: Path, stored: Container[str]) -> int:
    return sum(int(length * _LABEL_BYTES_PER_CHARACTER) + _PAGE // 2 for length in _new_lengths(ingested, stored))


def for_tables(ingested: Path) -> int:
    return RECORDS.count(ingested) * _TABLE_BYTES_PER_RECORD


def for_knowledge(source: Path, settings: Settings) -> int:
    """Return the bytes of the entity vectors, as a multiple of their source's text, which bzip2 packs to a third.

    Imported vectors take less than their text. A Wikipedia dump takes more, since it is unpacked into a database.
    """
    unpacked_bytes = source.stat().st_size * (3 if source.suffix == ".bz2" else 1)
    return int(unpacked_bytes * (0.6 if settings.wikipedia.entity_vectors else 1.3))


def decoder_size(settings: Settings) -> tuple[float, int]:
    """Return about how many parameters the decoder has, and how many of its attention heads read the article."""
    widths = {name: FEATURES[name].size(settings).width for name in settings.decoder.input_names}
    return decoder_kind(settings.decoder.decoder).size(settings, widths)


def for_training(settings: Settings) -> int:
    parameters, _ = decoder_size(settings)
    return int(parameters * 4 * TRAINING_COPIES)  # A parameter is a float32.
