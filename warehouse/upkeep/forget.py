"""Erasing articles from a whole data directory. Each step can be done twice, and leaves what the next one needs."""

import json
from collections.abc import Callable, Collection, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.keys import key_array, read_keys, write_keys
from warehouse.items.photos import Receipt
from warehouse.items.shards import close_shards
from warehouse.layout import DRAFTS, PHOTOS, DataDir
from warehouse.links import relink, remove_folder
from warehouse.stages.inputs import PREDICTOR, VECTORS, inputs_of
from warehouse.stages.lease import sole_lease
from warehouse.stages.manifest import MANIFEST, OWN_MANIFEST, Build, Output, Trained
from warehouse.stages.publish import upgrade_layout
from warehouse.tables.records import ARTICLES, DOWNLOADS, NOTICES, RECORDS, REJECTS
from warehouse.tables.schemas import CAPTIONS, ENTITIES, SAMPLES, TRACES
from warehouse.tables.table import Table
from warehouse.trained.runs import TRAINING_ARTICLES
from warehouse.upkeep import compact
from warehouse.upkeep.former import FORMER_ARTICLES, FormerArticle, note_former
from warehouse.upkeep.gc import delete, temporaries
from warehouse.upkeep.keep import Items, kept_builds, read_outputs

_RESUMABLE = (VECTORS, "TrainDecoder")  # their unfinished work holds no article
# Those that tell which rows of the others are the articles' come last.
_TABLES: tuple[Table[Any], ...] = (TRACES, NOTICES, REJECTS, DOWNLOADS, ARTICLES, ENTITIES, CAPTIONS, SAMPLES, RECORDS)
_COLUMNS = ("article_id", "article_key", "sample_id", "image", "caption", "url")


@dataclass
class Belongings:
    """What the tables tell of some articles."""

    ids: set[str]
    found: set[str] = field(default_factory=set)  # those of `ids` that are or were in the directory
    versions: set[FormerArticle] = field(default_factory=set)
    values: dict[str, set[str]] = field(default_factory=lambda: {name: set() for name in (*_COLUMNS, "draft", "photo")})
    shared_with: set[str] = field(default_factory=set)  # other articles that keep one of these texts or photos

    def has(self, table: Table[Any], row: Any) -> bool:
        if table is ARTICLES or table is DOWNLOADS:
            column = "article_key" if table is ARTICLES else "image"
            return getattr(row, column) in self.values[column]
        if hasattr(row, "article_id"):
            return row.article_id in self.ids
        quoted = table is REJECTS and any(f'"{name}"' in (row.detail or "") for name in self.ids)  # a broken line
        return quoted or row.sample_id in self.values["sample_id"]


@dataclass
class Forgotten:
    belongings: Belongings
    runs: list[str] = field(default_factory=list)  # that were trained on them
    predictors: list[Path] = field(default_factory=list)  # likewise
    sources: list[Output] = field(default_factory=list)  # the Ingest outputs of the builds in use
    rows: int = 0
    items: int = 0
    reports: int = 0


def _gather(data: DataDir, folders: Collection[Path], ids: set[str]) -> Belongings:
    own = Belongings(ids)
    values, by_digest = own.values, {digest(name): name for name in ids}
    own.versions = {row for row in FORMER_ARTICLES.read(data.root) if row.article in by_digest}

    def records() -> Iterable[tuple[Any, ...]]:
        return (row for folder in folders for table in (RECORDS, SAMPLES) for row in table.values(folder, *_COLUMNS))

    def photos() -> Iterable[tuple[Any, ...]]:
        return (row for folder in folders for row in DOWNLOADS.values(folder, "image", "download_key", "photo_key"))

    for row in records():
        if row[0] in ids:
            own.versions.add(FormerArticle(article=digest(row[0]), article_key=row[1]))
            for name, value in zip(_COLUMNS, row, strict=True):
                values[name] |= {value} if value else set()
    for folder in folders:
        for article, sample, draft in CAPTIONS.values(folder, "article_id", "sample_id", "caption"):
            if article in ids:
                own.versions.add(FormerArticle(article=digest(article), article_key=""))
                values["sample_id"].add(sample)
                values["draft"].add(draft)
    own.found = {by_digest[each.article] for each in own.versions}
    values["article_key"] |= {each.article_key for each in own.versions}

    # What another article has too must stay.
    keys_of: dict[str, set[str]] = {}  # for each path or URL of these photos
    values["photo"] = {key for image, *keys in photos() if image in values["image"] for key in keys if key}
    for image, *keys in photos():
        if values["photo"] & set(keys):
            keys_of.setdefault(image, set()).update(filter(None, keys))
    spared: dict[str, set[str]] = {name: set() for name in values}
    for article, key, _, image, caption, url in records():
        if article not in ids:
            own.shared_with |= {article} if key in values["article_key"] or image in keys_of else set()
            spared["photo"] |= keys_of.get(image, set())
            for name, value in (("article_key", key), ("image", image), ("caption", caption), ("url", url)):
                spared[name] |= {value} if value in values[name] else set()
    own.values = {name: values[name] - spared[name] for name in values}
    return own


def _doomed_keys(data: DataDir, own: Belongings, output: Output, kind: str, store: str, keys: np.ndarray) -> np.ndarray:
    """Those of an output's `keys` that are the articles'. A draft and a receipt are known only by their content."""
    articles, items = own.values["article_key"], data.store(kind, store)
    limits = (None, output.recipe.settings.get("text_tokens"))
    doomed = {*articles, *own.values["photo"], *map(digest, own.values["caption"])}
    doomed |= {digest(article, limit) for article in articles for limit in limits}
    if kind == DRAFTS and own.values["draft"]:
        drafts = ((key, items[key].splitlines()) for key in map(bytes.decode, keys[items.has(keys)]))
        doomed |= {key for key, lines in drafts if any(json.loads(x)["caption"] in own.values["draft"] for x in lines)}
    if kind == PHOTOS and own.values["photo"]:
        photos = key_array(key for (key,) in DOWNLOADS.values(output.folder, "download_key") if key)
        others = ((key, items[key]) for key in map(bytes.decode, np.setdiff1d(keys[items.has(keys)], photos)))
        doomed |= {key for key, x in others if x.startswith(b"{") and Receipt.unpack(x).download_key in doomed}
    return keys[np.isin(keys, key_array(doomed))]


def _withdraw(output: Output) -> None:
    """It is no longer what its recipe gives, and its files' checksums no longer hold."""
    output.withdraw()
    if (content := MANIFEST.read(output.folder / OWN_MANIFEST)).pop("files", None):
        MANIFEST.write(output.folder / OWN_MANIFEST, content)


def forget(
    data: DataDir, ids: Iterable[str], also: Callable[[Belongings], object], *, dry_run: bool = False
) -> Forgotten:
    """`also` erases what only the caller understands. It is called while the tables still have the articles."""
    with nullcontext() if dry_run else sole_lease(data.lease):
        try:
            return _forget(data, set(ids), also, dry_run)
        finally:
            close_shards()


def _forget(data: DataDir, ids: set[str], also: Callable[[Belongings], object], dry_run: bool) -> Forgotten:
    catalog, by_name = Catalog.read(data), read_outputs(data)
    outputs, builds = list(by_name.values()), kept_builds(by_name, catalog)
    used = [fits[-1] for build in builds for fits in inputs_of(build, outputs).values() if fits]
    Items(data, [*used, *(each for each in outputs if each.is_found())]).check()
    own = _gather(data, [data.tables, *(each.folder for each in outputs)], ids)
    if unknown := sorted(ids - own.found):
        raise JoganicError(
            f"Nothing was erased, since {data.root} knows no article {unknown[0]!r}. Give an `article_id` as the table "
            "`samples` has it. If an earlier release's gc has dropped it, `joganic gc --thorough` frees what is left."
        )
    result = Forgotten(own, sources=[each for each in used if each.recipe.stage == "Ingest"])
    _list_trained(result, outputs, catalog)
    if not dry_run:
        upgrade_layout(data)
        relink(data, catalog)  # a copy may have turned the links into folders
        note_former(data, own.versions)
        also(own)

    for output in outputs:
        for kind, store, keys in read_keys(output.folder):
            if len(doomed := _doomed_keys(data, own, output, kind, store, keys)) and not dry_run:
                _withdraw(output)
                write_keys(output.folder, kind, store, np.setdiff1d(keys, doomed))
            result.items += len(doomed) * dry_run
    reports = [each for each in outputs if each.recipe.stage == "Report"]
    documents = list(data.reports.glob("report-*"))
    result.reports = sum(path.suffix == ".html" for path in documents)
    outputs = [each for each in outputs if each not in reports]
    if not dry_run:
        for report in reports:
            report.withdraw()
            remove_folder(report.folder)
        partials = (path for path in data.stages.glob("*/*.partial") if path.parent.name not in _RESUMABLE)
        delete([*documents, data.retired, *partials, *temporaries(data)])

    for table in _TABLES:
        for holder in (None, *outputs):
            for part in table.parts(holder.folder if holder else data.tables):
                result.rows += (count := sum(own.has(table, row) for row in table.read_part(part)))
                if count and not dry_run:
                    if holder:
                        _withdraw(holder)
                    kept = (row for row in table.read_part(part) if not own.has(table, row))
                    table.write(part.parent.parent, kept, part.stem)
    if not dry_run:
        result.items = _sweep(data, [each for each in outputs if not isinstance(each.details, Build)])
    return result


def _list_trained(result: Forgotten, outputs: Iterable[Output], catalog: Catalog) -> None:
    keys = {each.article_key for each in result.belongings.versions}
    for output in outputs:
        has_learned = any(key in keys for (key,) in TRAINING_ARTICLES.values(output.folder, "article_key"))
        if isinstance(output.details, Trained) and has_learned:
            names = [name for name, each in catalog.names.items() if each.folder == output.folder.name]
            result.runs.append(output.details.run + "".join(f" (named {name})" for name in names))
        # The first release did not record the predictor's articles, which it read if it had a second input.
        is_unrecorded = len(output.made_from) > 1 and not TRAINING_ARTICLES.parts(output.folder)
        if output.recipe.stage == PREDICTOR and (has_learned or is_unrecorded):
            result.predictors.append(output.folder)


def _sweep(data: DataDir, outputs: Collection[Output]) -> int:
    """Delete every item that no output refers to, since nothing tells whose those are. Return how many."""
    wanted, rewrites = Items(data, outputs).keys(), []
    for store in data.stores():
        rewrites += [r for r in compact.plan(store, wanted[store.kind, store.name], lambda _: False, 0) if r.dropped]
    for rewrite in rewrites:
        rewrite.check()
    if waiting := compact.run_all(compact.run_all(rewrites)):
        raise JoganicError(
            f"The disk has no room to rewrite {waiting[0].shards[0][0].path}, which may still hold them. "
            f"Free {max(each.kept for each in waiting) // 2**20 + 1:,} MB, and run this command again."
        )
    return sum(each.dropped for each in rewrites)
