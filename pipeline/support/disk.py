"""About how much disk a stage will add. Only items that are not stored yet count."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.encode_articles.token_limits import ReadingPlan
from pipeline.settings import Settings
from pipeline.settings.features import RANDOM
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.stages.manifest import Output
from warehouse.tables.records import ARTICLES, DOWNLOADS, RECORDS, record_images

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore

# Measured on English news.
_PHOTO_BYTES = 43_000
CHARACTERS_A_TOKEN = 4.5
_CHARACTERS_A_MENTION = 70
_LABEL_BYTES_A_CHARACTER = 1.0
_TABLE_BYTES_A_RECORD = 600
_PAGE = 4096  # LMDB rounds a large value up to whole pages
TRAINING_COPIES = 9  # weights, best weights and two moments, twice while a checkpoint is replaced; then the result


def readable_bytes(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1e3:.0f} kB"


def free_bytes(root: Path) -> int:
    return shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free


def check_room(data: DataDir, needed: int) -> None:
    root, free = data.root, free_bytes(data.root)
    if needed > free and (needed := needed - data.unfinished_bytes()) > free:
        raise JoganicError(
            f"This build needs about {readable_bytes(needed)} more in {root}, which has {readable_bytes(free)} free. "
            "Run `joganic gc`, choose another --data-dir, or take a part with --limit. `joganic status` gives details."
        )


def known_photos(downloads: Output | None, *grids: "ItemStore[Any] | None") -> set[int]:
    """Hashes of the paths and URLs that an earlier build stored, and encoded into `grids` if that is given."""
    rows = DOWNLOADS.read(downloads.folder) if downloads else ()
    return {
        hash(row.image) for row in rows if not row.photo_key or all(g is not None and row.photo_key in g for g in grids)
    }


def new_photos(ingested: Path, known: set[int]) -> int:
    import numpy as np

    new = (hashed for image in record_images(ingested) if image and (hashed := hash(image)) not in known)
    return len(np.unique(np.fromiter(new, np.int64)))


def for_photos(count: int) -> int:
    return count * _PHOTO_BYTES


def for_grids(count: int, settings: Settings) -> int:
    return count * (49 + 4) * settings.images.width


def text_width(settings: Settings) -> int:
    """From the name alone, since nothing may be downloaded yet."""
    name = settings.text.text_encoder
    return 32 if name == RANDOM else 1024 if "large" in Path(name).name.lower() else 768


def for_articles(plan: ReadingPlan, store: "ItemStore[Any] | None", settings: Settings, shared_tokens: int) -> int:
    per_token, bounds = text_width(settings) + 16, 4 * text_width(settings)
    characters = 1 if settings.text.text_encoder == RANDOM else CHARACTERS_A_TOKEN
    return sum(
        int(min(len(text) / characters, limit or len(text))) * per_token + bounds + _PAGE // 2
        for key, (text, limit) in plan.articles()
        if (store is None or key not in store) and len(text) / characters > shared_tokens
    )


def _new_lengths(ingested: Path, store: "ItemStore[Any] | None") -> Iterator[int]:
    return (len(each.text) for each in ARTICLES.read(ingested) if store is None or each.article_key not in store)


def for_labels(ingested: Path, store: "ItemStore[Any] | None") -> int:
    return sum(int(length * _LABEL_BYTES_A_CHARACTER) + _PAGE // 2 for length in _new_lengths(ingested, store))


def for_entities(ingested: Path, store: "ItemStore[Any] | None", settings: Settings) -> int:
    mentions = (min(settings.entities.max_entities, n // _CHARACTERS_A_MENTION) for n in _new_lengths(ingested, store))
    return sum(count * 2 * settings.wikipedia.entity_width + _PAGE // 2 for count in mentions)


def for_tables(ingested: Path) -> int:
    return RECORDS.count(ingested) * _TABLE_BYTES_A_RECORD


def for_knowledge(source: Path, settings: Settings) -> int:
    """Imported vectors take less than their text and more than its bzip2. A dump is unpacked into a database."""
    packed = 3 if source.suffix == ".bz2" else 1
    return int(source.stat().st_size * packed * (0.6 if settings.wikipedia.entity_vectors else 1.3))


def decoder_parameters(settings: Settings) -> float:
    if settings.decoder.decoder == "bart":
        return 100e6 if text_width(settings) == 768 else 260e6
    width, vocabulary = settings.decoder.width, 260 if settings.text.text_encoder == RANDOM else 50_265
    sources = settings.images.width + text_width(settings) + settings.wikipedia.entity_width
    return vocabulary * width + 8 * width * (20 * width + 2 * sources)


def for_training(settings: Settings) -> int:
    return int(decoder_parameters(settings) * 4 * TRAINING_COPIES)
