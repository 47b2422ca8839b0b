"""`joganic forget`: erase articles from a whole data directory.

Each step can be done twice, and leaves what the next one needs. So an interrupted takedown is simply run again.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from warehouse.atomic import delete, sole_lease
from warehouse.catalog import Catalog, relink
from warehouse.errors import JoganicError
from warehouse.formats import MARKER
from warehouse.hashing import digest
from warehouse.items.photos import Receipt, is_receipt
from warehouse.items.shards import close_shards
from warehouse.items.store import ItemStore, key_array, keys_path, read_keys, write_keys
from warehouse.layout import INGEST, PHOTOS, PREDICTOR, RUNS, VECTORS, DataDir, inputs_of
from warehouse.stages.manifest import Derived, Output, Trained
from warehouse.tables.records import ARTICLES, DOWNLOADS, NOTICES, RECORDS, REJECTS
from warehouse.tables.schemas import CAPTIONS, ENTITIES, SAMPLES, TRACES
from warehouse.tables.table import Table
from warehouse.trained.runs import PHRASES, TRAINING_ARTICLES, RunFolder
from warehouse.upkeep import compact, usage
from warehouse.upkeep.upgrade import upgrade
from warehouse.upkeep.usage import FORMER_ARTICLES, FormerArticle

# The tables that tell which rows of the others belong to the articles are erased last.
_TABLES: tuple[Table[Any], ...] = (TRACES, NOTICES, REJECTS, DOWNLOADS, ARTICLES, ENTITIES, CAPTIONS, SAMPLES, RECORDS)
_RECORD_COLUMNS = ("sample_id", "article_key", "image", "caption", "url")
_SAMPLE_COLUMNS = (*_RECORD_COLUMNS, "download_key", "photo_key")


def _article_values(folders: Iterable[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the article's id and the identifying columns of every record, sample and draft."""
    for folder in folders:
        for table, columns in ((RECORDS, _RECORD_COLUMNS), (SAMPLES, _SAMPLE_COLUMNS), (CAPTIONS, ("sample_id",))):
            for article_id, *values in table.values(folder, "article_id", *columns):
                yield article_id, {column: value for column, value in zip(columns, values, strict=True) if value}


class ArticleReferences:
    """The values by which some articles' rows and items are known. What another article has too is left out."""

    def __init__(self, data: DataDir, outputs: Collection[Output], ids: set[str]) -> None:
        self.ids = ids
        self.values: dict[str, set[str]] = defaultdict(set)  # They are listed by column, such as `photo_key`.
        self.shared_with: set[str] = set()  # These other articles keep one of the texts or photos.
        folders = [data.tables, *(output.folder for output in outputs)]

        digests = {digest(article_id) for article_id in ids}
        all_versions = (*FORMER_ARTICLES.read(data.root), *usage.articles_in(outputs))
        # A version is one text of an article, with one of its photos or none.
        self.versions = {version for version in all_versions if version.article in digests}
        for article_id, values in _article_values(folders):
            if article_id in ids:
                self.versions.add(FormerArticle(article=digest(article_id), article_key=values.get("article_key", "")))
                for column, value in values.items():
                    self.values[column].add(value)
        self.values["article_key"] |= {version.article_key for version in self.versions}
        self.values["download_key"] |= {version.download_key for version in self.versions if version.download_key}
        self._add_unjoined_photos(folders)
        self._spare_shared(folders)

    def _add_unjoined_photos(self, folders: Iterable[Path]) -> None:
        """Add the photos that were stored for these articles' paths and URLs, even if no build came of it."""
        for folder in folders:
            for image, download_key, photo_key in DOWNLOADS.values(folder, "image", "download_key", "photo_key"):
                is_theirs = image in self.values["image"] or download_key in self.values["download_key"]
                if download_key and is_theirs:
                    self.values["download_key"].add(download_key)
                    self.values["photo_key"].add(photo_key)

    def _spare_shared(self, folders: Iterable[Path]) -> None:
        """Take out of `values` whatever another article has too."""
        shared = defaultdict(set)
        for article_id, values in _article_values(folders):
            if article_id in self.ids:
                continue
            values.setdefault("download_key", digest(values.get("image")))  # A URL's photo is stored under its digest.
            for column, value in values.items():
                if value in self.values[column] and column != "sample_id":
                    shared[column].add(value)
                    if column in ("article_key", "photo_key"):
                        self.shared_with.add(article_id)
        for column, spared in shared.items():
            self.values[column] -= spared

    def owns_row(self, table: Table[Any], row: Any) -> bool:
        if table is ARTICLES:
            return row.article_key in self.values["article_key"]
        if table is DOWNLOADS:
            return row.image in self.values["image"] or row.download_key in self.values["download_key"]
        if hasattr(row, "article_id"):
            return row.article_id in self.ids
        # The reject of a broken line quotes the line.
        is_quoted = table is REJECTS and any(f'"{article_id}"' in (row.detail or "") for article_id in self.ids)
        return is_quoted or row.sample_id in self.values["sample_id"]

    def own_keys(self, data: DataDir, output: Output, kind: str, store_name: str, keys: np.ndarray) -> np.ndarray:
        """Return those of an output's `keys` whose items belong to the articles."""
        if isinstance(output.details, Derived):
            # A draft's key does not tell its article, so all of this output's drafts go if it has drafted one.
            has_drafted = any(article_id in self.ids for (article_id,) in CAPTIONS.values(output.folder, "article_id"))
            return keys if has_drafted else keys[:0]
        if kind == PHOTOS:
            own = self._photo_and_receipt_keys(data.store(kind, store_name), output, keys)
            return keys[np.isin(keys, key_array(own))]
        # Labels and features are keyed by an article, a photo, a caption, or an article with its token limit.
        texts = self.values["article_key"]
        own = texts | self.values["photo_key"]
        own |= {digest(caption) for caption in self.values["caption"]}
        own |= {digest(text, limit) for text in texts for limit in (None, output.recipe.settings.get("text_tokens"))}
        return keys[np.isin(keys, key_array(own))]

    def _photo_and_receipt_keys(self, store: ItemStore, output: Output, keys: np.ndarray) -> set[str]:
        """Return the keys of the articles' photos, and of the receipts that record their fetching."""
        own = self.values["download_key"] | {Receipt.key(digest(image)) for image in self.values["image"]}
        # A receipt's key may not tell its article. So each item that is no photo is read, to see what it points to.
        photo_keys = key_array(key for (key,) in DOWNLOADS.values(output.folder, "download_key") if key)
        other_keys = np.setdiff1d(keys[store.has(keys)], photo_keys)
        for key in map(bytes.decode, other_keys):
            item = store[key]
            if is_receipt(item) and Receipt.unpack(item).download_key in self.values["download_key"]:
                own.add(key)
        return own


@dataclass
class Forgotten:
    """What forget did, or would do."""

    articles: ArticleReferences
    runs: list[str] = field(default_factory=list)  # These were trained on the articles.
    predictors: list[Path] = field(default_factory=list)  # So were these entity predictors.
    sources: list[Output] = field(default_factory=list)  # These are the Ingest outputs of the kept builds.
    rows: int = 0
    items: int = 0
    reports: int = 0


class _Takedown:
    """The steps of one `forget`, which count in `result` what they erase."""

    def __init__(self, data: DataDir, ids: set[str], dry_run: bool) -> None:
        self.data = data
        self.dry_run = dry_run
        self.catalog = Catalog.read(data)
        by_folder = usage.read_outputs(data)
        self.outputs = list(by_folder.values())
        builds = [by_folder[entry.folder] for entry in self.catalog.kept if entry.folder in by_folder]
        # These are the outputs, one of each stage, from which the kept builds read.
        in_use = [joined[-1] for build in builds for joined in inputs_of(build, self.outputs).values() if joined]
        usage.check_key_lists([*in_use, *(output for output in self.outputs if output.is_found())])

        self.articles = ArticleReferences(data, self.outputs, ids)
        known = {version.article for version in self.articles.versions}
        for article_id in sorted(ids):
            if digest(article_id) not in known:
                raise JoganicError(
                    f"Nothing was erased, since {data.root} knows no article {article_id!r}. "
                    "Give an `article_id` as the table `samples` has it."
                )
        self.result = Forgotten(self.articles, sources=[output for output in in_use if output.recipe.stage == INGEST])

    def _has_learned_them(self, folder: Path) -> bool:
        texts = {version.article_key for version in self.articles.versions}
        return any(text in texts for (text,) in TRAINING_ARTICLES.values(folder, "article_key"))

    def list_trained(self) -> list[Output[Trained]]:
        """Note what was trained on the articles, and return the runs among that."""
        trained = [output for output in self.outputs if self._has_learned_them(output.folder)]
        self.result.predictors = [output.folder for output in trained if output.recipe.stage == PREDICTOR]
        runs = [output for output in trained if output.recipe.stage == RUNS]
        for run in runs:
            names = [name for name, named in self.catalog.names.items() if named.folder == run.folder.name]
            self.result.runs.append(run.details.run + "".join(f" (named {name})" for name in names))
        return runs

    def unlist_items(self) -> None:
        """Take the articles' items out of each output's lists of keys. `sweep_items` then deletes them."""
        unlisted = set()
        for output in self.outputs:
            for kind, store, keys in read_keys(output.folder):
                own_keys = self.articles.own_keys(self.data, output, kind, store, keys)
                unlisted |= {(kind, store, key) for key in own_keys}
                if len(own_keys) and not self.dry_run:
                    output.withdraw()
                    with output.editing(keys_path(output.folder, kind, store)):
                        write_keys(output.folder, kind, store, np.setdiff1d(keys, own_keys))
        self.result.items = len(unlisted)

    def delete_unsearchable(self) -> None:
        """Delete whatever may hold the articles in a form that cannot be edited."""
        data = self.data
        documents = list(data.reports.glob("report-*"))
        self.result.reports = len([path for path in documents if path.suffix == ".html"])
        if self.dry_run:
            return
        for report in [output for output in self.outputs if output.recipe.stage == "Report"]:
            report.withdraw()
            delete([report.folder])
            self.outputs.remove(report)
        # An unfinished training of vectors or of a decoder may have taken days, so it stays unless it lists them.
        partials = [
            path for path in data.partials() if path.parent.name not in (VECTORS, RUNS) or self._has_learned_them(path)
        ]
        delete([*documents, data.retired, data.damaged, *partials, *data.temporaries()])

    def erase_rows(self) -> None:
        for table in _TABLES:
            for part in table.parts(self.data.tables):
                if self._count_rows(table, part) and not self.dry_run:
                    self._rewrite(table, part)
            for output in self.outputs:
                for part in table.parts(output.folder):
                    if self._count_rows(table, part) and not self.dry_run:
                        output.withdraw()
                        with output.editing(part):
                            self._rewrite(table, part)

    def _count_rows(self, table: Table[Any], part: Path) -> int:
        count = sum(1 for row in table.read_part(part) if self.articles.owns_row(table, row))
        self.result.rows += count
        return count

    def _rewrite(self, table: Table[Any], part: Path) -> None:
        table.write_part(part, (row for row in table.read_part(part) if not self.articles.owns_row(table, row)))

    def sweep_items(self) -> None:
        """Delete every item that nothing refers to, since nothing tells whose it is. Other articles' photos stay."""
        listed = usage.listed_keys(output.folder for output in self.outputs)
        owners = (*FORMER_ARTICLES.read(self.data.root), *usage.articles_in(self.outputs))
        owned_photos = {version.download_key for version in owners if version.download_key}
        other_photos = key_array(owned_photos - self.articles.values["download_key"])
        rewrites = []
        for store in self.data.stores():
            wanted = listed[store.kind, store.name]
            if store.kind == PHOTOS:
                wanted = np.union1d(wanted, other_photos)
            rewrites += [rewrite for rewrite in compact.plan(store, wanted, threshold=0) if rewrite.dropped]
        for rewrite in rewrites:
            rewrite.check()
        waiting = compact.run_all(compact.run_all(rewrites))  # The first round may make room for the second.
        if waiting:
            megabytes = max(rewrite.bytes_after for rewrite in waiting) // 2**20 + 1
            raise JoganicError(
                f"The disk has no room to rewrite the shards of {waiting[0].store.folder}, which may still hold them. "
                f"Free {megabytes:,} MB, and run this command again."
            )
        self.result.items = sum(rewrite.dropped for rewrite in rewrites)


def _retract(run: Output[Trained]) -> None:
    """Mark a run whose weights may repeat forgotten words, and erase its table of the training captions' phrases."""
    retraction = RunFolder(run.folder).retraction
    run.withdraw()
    with run.editing(retraction):
        MARKER.write(retraction, {})
    for part in PHRASES.parts(run.folder):
        with run.editing(part):
            PHRASES.write_part(part, [])


def allow_again(data: DataDir, ids: Collection[str]) -> None:
    """Let builds take in these forgotten articles again."""
    upgrade(data)
    with sole_lease(data.lease):
        forgotten = usage.forgotten_articles(data)
        for article_id in ids:
            if digest(article_id) not in forgotten:
                raise JoganicError(f"{data.root} has not forgotten any article {article_id!r}.")
        digests = {digest(article_id) for article_id in ids}
        rows = FORMER_ARTICLES.read(data.root)
        usage.write_former(data, {replace(row, forgotten=None) if row.article in digests else row for row in rows})


def forget(
    data: DataDir, ids: Iterable[str], erase_more: Callable[[Forgotten], object], *, dry_run: bool = False
) -> Forgotten:
    """Erase these articles. `erase_more` erases what only the caller understands, while the tables still have them."""
    if not dry_run:
        upgrade(data)
    with nullcontext() if dry_run else sole_lease(data.lease):
        takedown = _Takedown(data, set(ids), dry_run)
        runs = takedown.list_trained()
        if not dry_run:
            compact.relist_photos(data)
            relink(data, takedown.catalog)  # A copy may have turned the links into folders.
            usage.note_former(data, (replace(version, forgotten=True) for version in takedown.articles.versions))
            erase_more(takedown.result)
            for run in runs:
                _retract(run)
        takedown.unlist_items()
        takedown.delete_unsearchable()
        takedown.erase_rows()
        if not dry_run:
            takedown.sweep_items()
    close_shards()
    return takedown.result
