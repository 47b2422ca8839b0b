"""What is in use, and by which article. gc and forget decide by this, and delete nothing if it cannot be trusted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile
from warehouse.hashing import digest
from warehouse.items.store import KEY, read_keys
from warehouse.layout import DataDir
from warehouse.stages.manifest import OWN_MANIFEST, Output, find_damage, read_manifest
from warehouse.tables.records import RECORDS
from warehouse.tables.schemas import SAMPLES
from warehouse.tables.table import ADDED, Table


def doubt(cause: str, advice: str = "Restore it, or run `joganic verify` and then the build") -> JoganicError:
    """Return the error with which gc or forget refuses to go on."""
    return JoganicError(f"Nothing was deleted, since it is not clear what is in use: {cause}. {advice}.")


def read_outputs(data: DataDir) -> dict[str, Output]:
    """Return every output by the name of its folder, the oldest first."""
    outputs = []
    for folder in data.folders():
        if not (folder / OWN_MANIFEST).exists():
            raise doubt(f"{folder / OWN_MANIFEST} is missing", "Run `joganic verify`")
        outputs.append(read_manifest(folder / OWN_MANIFEST))
    return {output.folder.name: output for output in sorted(outputs, key=lambda output: output.finished)}


def check_key_lists(outputs: Iterable[Output]) -> None:
    for output in outputs:
        key_lists = {path: checksum for path, checksum in output.checksums().items() if path.suffix == ".keys"}
        for damage in find_damage(key_lists):
            raise doubt(f"{damage.path} is damaged or missing")


def listed_keys(folders: Iterable[Path]) -> dict[tuple[str, str], np.ndarray]:
    """Return the keys that some stages' folders refer to, by kind of item and store. Any other store gives none."""
    lists = defaultdict(list)
    for folder in folders:
        for kind, store, keys in read_keys(folder):
            lists[kind, store].append(keys)
    distinct = {store: np.unique(np.concatenate(keys)) for store, keys in lists.items()}
    return defaultdict(lambda: np.zeros(0, KEY), distinct)


def lacks_items(data: DataDir, folders: Iterable[Path]) -> bool:
    return any(not data.store(*store).has(keys).all() for store, keys in listed_keys(folders).items())


@dataclass(frozen=True, kw_only=True, slots=True)
class FormerArticle:
    """An article that has left the tables, which `forget` must still know. It holds only digests."""

    article: Annotated[str, "Digest of its id"]
    article_key: Annotated[str, "Digest of a text that it had"]
    download_key: Annotated[str | None, "Key of a stored photo that it had", ADDED] = None
    forgotten: Annotated[bool | None, "It was taken down, so builds reject it", ADDED] = None


FORMER_ARTICLES = Table("former_articles", FormerArticle)


def articles_in(outputs: Iterable[Output]) -> Iterator[FormerArticle]:
    """Yield each text and photo of each article in these outputs' tables, as far as they can be read."""
    for output in outputs:
        with suppress(DamagedFile):
            for article_id, text, photo in SAMPLES.values(output.folder, "article_id", "article_key", "download_key"):
                yield FormerArticle(article=digest(article_id), article_key=text, download_key=photo)
            for article_id, text, image in RECORDS.values(output.folder, "article_id", "article_key", "image"):
                # A URL's photo is stored under the URL's digest, perhaps by a build that never finished.
                photo = digest(image) if image and "://" in image else None
                yield FormerArticle(article=digest(article_id), article_key=text, download_key=photo)


def write_former(data: DataDir, articles: Iterable[FormerArticle]) -> None:
    """Write the table twice, since nothing could make it again. Its readers take the rows of both parts."""
    rows = sorted(articles, key=repr)
    for part in ("part", "copy"):
        FORMER_ARTICLES.write(data.root, rows, part)


def note_former(data: DataDir, articles: Iterable[FormerArticle]) -> None:
    """Add these articles to the table, and restore its second copy if one is lost."""
    known = set(FORMER_ARTICLES.read(data.root))
    rows = known.union(articles)
    if rows != known or len(FORMER_ARTICLES.parts(data.root)) == 1:
        write_former(data, rows)


def forgotten_articles(data: DataDir) -> set[str]:
    """Return the digest of the id of each article that was taken down."""
    return {article for article, forgotten in FORMER_ARTICLES.values(data.root, "article", "forgotten") if forgotten}
