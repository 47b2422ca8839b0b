"""About how much disk a stage will add. Only items that are not stored yet count."""

import math
import shutil
from collections.abc import Callable, Container, Iterator
from pathlib import Path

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

# Measured on English news.
_PHOTO_BYTES = 43_000  # at 256 pixels
_LABEL_BYTES_PER_CHARACTER = 1.0
_TABLE_BYTES_PER_RECORD = 600
_PAGE = 4096  # LMDB rounds a large value up to whole pages
TRAINING_COPIES = 9  # weights, best weights and two moments, twice while a checkpoint is replaced; then the result


def free_bytes(root: Path) -> int:
    return shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free


def check_free_space(data: DataDir, needed: int) -> None:
    root, free = data.root, free_bytes(data.root)
    if needed > free and (needed := needed - data.unfinished_bytes()) > free:
        raise JoganicError(
            f"This build needs about {readable_bytes(needed)} more in {root}, which has {readable_bytes(free)} free. "
            "Run `joganic gc`, choose another --data-dir, or take a part with --limit. `joganic status` gives details."
        )


def _new_photos(ingested: Path, downloads: Output | None, is_stored: Callable[[str], bool]) -> int:
    """How many paths and URLs the earlier `downloads` lacks, or has under a `photo_key` that is not stored."""
    import numpy as np

    rows = DOWNLOADS.read(downloads.folder) if downloads else ()
    known = {hash(row.image) for row in rows if not row.photo_key or is_stored(row.photo_key)}  # hashes save memory
    new = (hashed for image in record_images(ingested) if image and (hashed := hash(image)) not in known)
    return len(np.unique(np.fromiter(new, np.int64)))


def _new_lengths(ingested: Path, stored: Container[str]) -> Iterator[int]:
    return (len(text) for key, text in article_texts(ingested) if key not in stored)


def _item_bytes(feature: Feature, size: Size, characters: int = 0) -> int:
    rows = size.rows_for(characters)
    return int((rows + 4 if feature.quantised else 2 * rows) * size.width)  # the bounds take 4 bytes a channel


def for_photos(ingested: Path, earlier: Output | None, settings: Settings) -> int:
    each = _PHOTO_BYTES * (settings.download.photo_side / 256) ** 2
    return int(_new_photos(ingested, earlier, lambda key: True) * each)


def for_photo_feature(
    feature: Feature, ingested: Path, downloads: Output | None, stored: Container[str], settings: Settings
) -> int:
    return _new_photos(ingested, downloads, stored.__contains__) * _item_bytes(feature, feature.size(settings))


def for_article_feature(feature: Feature, ingested: Path, stored: Container[str], settings: Settings) -> int:
    size = feature.size(settings)
    return sum(_item_bytes(feature, size, length) + _PAGE // 2 for length in _new_lengths(ingested, stored))


def for_articles(limits: TokenLimits, stored: Container[str], settings: Settings, shared_tokens: int) -> int:
    size, new = FEATURES["text"].size(settings), (pair for key, pair in limits.articles() if key not in stored)
    tokens = (min(len(text) / size.characters_per_row, limit or math.inf) for text, limit in new)
    # A token also has its id, two offsets and its line, at four bytes each.
    return int(sum(n * (size.width + 16) + 4 * size.width + _PAGE // 2 for n in tokens if n > shared_tokens))


def for_labels(ingested: Path, stored: Container[str]) -> int:
    return sum(int(length * _LABEL_BYTES_PER_CHARACTER) + _PAGE // 2 for length in _new_lengths(ingested, stored))


def for_tables(ingested: Path) -> int:
    return RECORDS.count(ingested) * _TABLE_BYTES_PER_RECORD


def for_knowledge(source: Path, settings: Settings) -> int:
    """Imported vectors take less than their text and more than its bzip2. A dump is unpacked into a database."""
    packed = 3 if source.suffix == ".bz2" else 1
    return int(source.stat().st_size * packed * (0.6 if settings.wikipedia.entity_vectors else 1.3))


def decoder_size(settings: Settings) -> tuple[float, int]:
    widths = {name: FEATURES[name].size(settings).width for name in settings.decoder.input_names}
    return decoder_kind(settings.decoder.decoder).size(settings, widths)


def for_training(settings: Settings) -> int:
    return int(decoder_size(settings)[0] * 4 * TRAINING_COPIES)
