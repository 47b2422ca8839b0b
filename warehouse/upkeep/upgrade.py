"""The one step that brings a data directory of an earlier release up to date.

Every command that changes a directory calls `upgrade` first. Each piece of work looks at what is on disk and can be
done twice, and the layout's version is written last. So an upgrade that is killed is simply run again.

Layout 1 had no catalog and no checksums of outputs. Layout 2 had no checksums of items.
"""

import dataclasses
import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np

from warehouse.atomic import copy_file, delete, hidden_name, locked, sole_lease
from warehouse.catalog import Catalog, keep_last_of_each_origin
from warehouse.errors import JoganicError
from warehouse.file_digests import FileDigests
from warehouse.formats import MARKER, DamagedFile
from warehouse.hashing import DIGEST_GLOB, SetDigest, digest_bytes, stamp
from warehouse.items.photos import Photo, Receipt, is_receipt
from warehouse.items.shards import close_shards
from warehouse.items.store import UNKNOWN_CHECKSUM, Listing, item_checksum, key_array, keys_path, read_keys, write_keys
from warehouse.layout import BUILDS, INGEST, PHOTOS, PREDICTOR, RUNS, VECTORS, DataDir, inputs_of
from warehouse.stages.manifest import (
    BEGUN,
    OWN_MANIFEST,
    Build,
    Output,
    Trained,
    content_files,
    find_damage,
    size_and_checksum,
)
from warehouse.stages.publish import build_parts
from warehouse.tables.builds import write_builds
from warehouse.tables.records import DOWNLOADS, RECORDS
from warehouse.tables.schemas import BUILD_TABLES, SAMPLES, TABLES
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder, TrainingArticle
from warehouse.upkeep.usage import FORMER_ARTICLES

log = logging.getLogger(__name__)
LAYOUT = 3
_DAMAGED_ITEM = 1  # This checksum is given to an item that was damaged already, so that reading it fails.
_DAMAGED_FILE = "0"  # This one does the same for a file.


def _latest_layout() -> dict[str, object]:
    tables = {name: [table.format.version, len(table.columns)] for name, table in TABLES.items()}
    return {"layout": LAYOUT, "tables": tables}


def _stored_layout(data: DataDir) -> dict[str, object]:
    with suppress(FileNotFoundError, DamagedFile):
        return MARKER.read(data.root / "layout.json")
    return {}


def needs_upgrade(data: DataDir) -> bool:
    return _stored_layout(data) != _latest_layout()


def upgrade(data: DataDir, knowledge_files: Iterable[Path] = ()) -> None:
    """Bring the directory up to date, and log what that took. Call this before taking a share of the lease.

    A build passes its Wikipedia dump or file of vectors, since only a build knows where that is.
    """
    if needs_upgrade(data):
        with _upgrade_lock(data):
            if needs_upgrade(data):  # Another process may have done it meanwhile.
                _upgrade_layout(data)
    for path in knowledge_files:
        _refile_vectors(data, path)


def _upgrade_lock(data: DataDir) -> AbstractContextManager[None]:
    return locked(data.stages / ".upgrade.lock", "upgrading the data directory")


def _upgrade_layout(data: DataDir) -> None:
    layout = _stored_layout(data).get("layout")
    if isinstance(layout, int) and layout > LAYOUT:
        raise JoganicError(f"{data.root} was written by a later release. Upgrade joganic.")
    with sole_lease(data.lease):
        if data.folders() or data.stores() or data.tables.exists():
            log.info("Upgrading %s. Earlier releases cannot read it afterwards.", data.root)
            _run_steps(data, _TABLE_STEPS if layout == LAYOUT else _LAYOUT_STEPS | _TABLE_STEPS)
        with Catalog.changing(data) as catalog:
            write_builds(data, catalog, {})
        MARKER.write(data.root / "layout.json", _latest_layout())


def _run_steps(data: DataDir, steps: dict[str, Callable[[DataDir], Iterator[object]]]) -> None:
    """Run each step. A step yields whatever it has changed, so that it can be counted."""
    for description, step in steps.items():
        count = sum(1 for _ in step(data))
        close_shards()
        if count:
            log.info("  %s: %s", description, f"{count:,}")


def _sound_photo_checksums(listing: Listing) -> list[int]:
    """Return the checksums for a damaged shard of photos. A photo is sound if a receipt has its JPEG's digest."""
    photo_keys = {}
    receipted = set()
    for row in range(len(listing.keys)):
        with suppress(DamagedFile, ValueError, TypeError):
            item = listing.item(row)
            if is_receipt(item):
                receipted.add(Receipt.unpack(item).photo_key)
            else:
                photo_keys[row] = digest_bytes(Photo.unpack(item).jpeg)
    checksums = [_DAMAGED_ITEM] * len(listing.keys)
    for row, photo_key in photo_keys.items():
        if photo_key in receipted:
            checksums[row] = item_checksum(listing.item(row))
    return checksums


def _add_item_checksums(data: DataDir) -> Iterator[Path]:
    for store in data.stores():
        for shard in store.shards():
            listing = Listing.of(shard)
            if UNKNOWN_CHECKSUM not in listing.item_checksums:
                continue
            try:
                listing.check()
                checksums = [item_checksum(listing.item(row)) for row in range(len(listing.keys))]
            except DamagedFile as error:
                log.warning("%s", error)
                checksums = [_DAMAGED_ITEM] * len(listing.keys)
                if store.kind == PHOTOS:
                    checksums = _sound_photo_checksums(listing)
            listing._replace(item_checksums=np.array(checksums, np.uint64)).write()
            yield shard


def _write_catalog(data: DataDir) -> Iterator[object]:
    """Write the catalog, and delete layout 1's hidden files for trials and its links from runs to entity vectors."""
    with Catalog.changing(data) as catalog:
        keep_last_of_each_origin(data, catalog)
        marked = [name for name in catalog.runs if (data.runs / f".{name}.trial").exists()]
        catalog.trials = sorted({*catalog.trials, *marked})
    delete([*data.runs.glob(".*.trial"), *data.stages.glob(f"{BUILDS}/{DIGEST_GLOB}.displaced")])
    delete(data.stages / name for name in (".current.lock", ".tables.lock", ".tables-upgraded"))
    delete(path for run in data.folders(RUNS) for path in run.iterdir() if path.is_symlink())
    for partial in data.partials():
        if not (partial / BEGUN).exists():
            MARKER.write(partial / BEGUN, {"at": time.time_ns()})
    yield from catalog.kept


def _list_downloads(data: DataDir) -> Iterator[Output]:
    """List the items of DownloadImages, as layout 1 did not: its photos, their receipts and those of failures."""
    for store in data.stores(PHOTOS):
        outputs = [output for output in data.readable_outputs() if output.stores == {PHOTOS: store.name}]
        unlisted = [output for output in outputs if not (output.files or any(read_keys(output.folder)))]
        if not unlisted:
            continue
        receipts = {}
        for key in map(bytes.decode, store.all_keys):
            with suppress(DamagedFile):
                item = store[key]
                if is_receipt(item):
                    receipts[key] = Receipt.unpack(item).download_key
        for output in unlisted:
            photos = {key for (key,) in DOWNLOADS.values(output.folder, "download_key") if key}
            wanted = {key for key, photo in receipts.items() if photo is None or photo in photos}
            write_keys(output.folder, PHOTOS, store.name, key_array(photos | wanted))
            yield output


def _add_file_checksums(data: DataDir) -> Iterator[Path]:
    """Record each file's checksum, unless it shows damage already. Every manifest is sealed meanwhile."""
    for output in data.readable_outputs():
        if not output.files:
            stores = {} if isinstance(output.details, Build) else output.stores
            key_lists = [keys_path(output.folder, kind, store) for kind, store in stores.items()]
            checksums: dict[Path, str | None] = dict.fromkeys([*content_files(output.folder), *key_lists])
            if isinstance(output.details, Trained):
                checksums[RunFolder(output.folder).weights] = output.digests["weights"]
            damaged = {error.path for error in find_damage(checksums)}
            for path in checksums:
                name = str(path.relative_to(output.folder))
                output.files[name] = (0, _DAMAGED_FILE) if path in damaged else size_and_checksum(path)
                yield path
        output.save()


def _refile(data: DataDir, output: Output, inputs: dict[str, str]) -> Iterator[Output]:
    """File an output under other inputs, unless another output has those. Its folder keeps its name."""
    refiled = dataclasses.replace(output, recipe=output.recipe.with_inputs(inputs))
    rival = data.slot(refiled.recipe).read()
    if inputs == output.recipe.inputs or (rival and rival.folder != output.folder):
        return
    refiled.write_manifest(refiled.manifest)
    refiled.write_manifest(output.folder / OWN_MANIFEST)
    output.manifest.unlink()
    yield refiled


def _training_digest_without_photos(build: Output[Build]) -> str:
    examples = SetDigest()
    for sample in SAMPLES.read(build.folder):
        if sample.caption and sample.split != "test":
            features = (sample.text_key, None, sample.position, bool(sample.headline))
            examples.add(sample.sample_id, sample.split, sample.caption, sample.template, features)
    return examples.hex()


def _refile_runs(data: DataDir) -> Iterator[Output]:
    """Drop from each run's inputs what it does not read: in layout 1 photos and features, and in 2 the dates."""
    builds = {build.digests["training"]: build for build in data.readable_outputs(BUILDS)}
    for run in data.outputs(RUNS):
        features_read = {name.strip().lower() for name in run.recipe.settings["inputs"].split(",")}
        inputs = {name: value for name, value in run.recipe.inputs.items() if name != "dates"}
        if "image" not in features_read:
            inputs.pop("image_features", None)
        if "entities" not in features_read:
            inputs.pop("entity_features", None)
        build = builds.get(inputs["train and val samples"])
        if build and features_read <= {"text", "entities"}:
            inputs["train and val samples"] = _training_digest_without_photos(build)
        yield from _refile(data, run, inputs)


def _refile_predictors(data: DataDir) -> Iterator[Output]:
    """Copy each predictor that learned from articles for each size of archive, where layout 1 kept one for all sizes.

    It did not record which articles it had read, so each copy lists all that the directory knows.
    """
    ingests = data.readable_outputs(INGEST)
    for predictor in data.outputs(PREDICTOR):
        has_read_articles = len(predictor.made_from) > 1  # It was made from labels as well as vectors.
        has_a_size = len(predictor.recipe.inputs) > 1
        if not has_read_articles or has_a_size or not ingests:
            continue
        texts = {text for ingested in ingests for (text,) in RECORDS.values(ingested.folder, "article_key")}
        texts |= {text for (text,) in FORMER_ARTICLES.values(data.root, "article_key")}
        for error in find_damage(predictor.checksums()):
            raise error
        for digits in {len(str(ingested.computed)) for ingested in ingests}:
            size = {"digits in the number of records": str(digits)}
            slot = data.slot(predictor.recipe.with_inputs(predictor.recipe.inputs | size))
            if slot.read() is None:
                folder = slot.begin(resume=False)
                shutil.copytree(predictor.folder, folder, dirs_exist_ok=True)
                TRAINING_ARTICLES.write(folder, (TrainingArticle(article_key=text) for text in sorted(texts)))
                yield slot.finish(predictor, [])
        predictor.withdraw()
        delete([predictor.folder])


def _refile_vectors(data: DataDir, path: Path) -> None:
    """File the vectors that were made from `path` under its content, where layout 1 knew it as `NAME STAMP`.

    A dump's name and size must do to recognise it this once, since its training cannot be repeated.
    """
    for output in data.outputs(VECTORS):
        ((kind, known_as),) = output.recipe.inputs.items()
        is_same_dump = kind == "dump" and known_as.startswith(f"{path.name} {path.stat().st_size}:")
        if is_same_dump or known_as == f"{path.name} {stamp(path)}":
            with _upgrade_lock(data):
                if output.is_found() and list(_refile(data, output, {kind: FileDigests(data).of([path])})):
                    log.info("The entity vectors from %s are now known by its content", path)


def _unlink_tables(data: DataDir) -> Iterator[Path]:
    """Replace layout 1's links to the current build's tables with copies."""
    current = Catalog.read(data).current
    for table in BUILD_TABLES:
        path = data.tables / table.name
        if not path.is_dir() or path.is_symlink():
            folder = hidden_name(path)
            folder.mkdir(parents=True)
            for part in table.parts(data.stages / BUILDS / current) if current else ():
                copy_file(part, folder / part.name)
            path.unlink(missing_ok=True)
            folder.rename(path)
            yield path
    outputs = data.readable_outputs()
    for build in (output for output in outputs if output.folder.name == current):
        for ingested in inputs_of(build, outputs)[INGEST][-1:]:
            for table, part in build_parts(build, ingested):
                if not table.path(data.tables, part.stem).exists():
                    table.copy(part, table.path(data.tables, part.stem))


def _rewrite_parts(data: DataDir) -> Iterator[Path]:
    """Give every published part the latest columns, since plain dask takes a table's from its first part alone."""
    for table in TABLES.values():
        for part in table.parts(data.tables):
            if not table.has_latest_format(part):
                table.copy(part, part)
                yield part


_LAYOUT_STEPS: dict[str, Callable[[DataDir], Iterator[object]]] = {
    "Shards whose items were given checksums": _add_item_checksums,
    "Builds that the catalog now keeps from gc": _write_catalog,
    "Downloads whose photos were listed": _list_downloads,
    "Files that were given checksums": _add_file_checksums,
    "Runs that were filed under just what they read": _refile_runs,
    "Entity predictors that were filed under the archive's size": _refile_predictors,
    "Tables that were links and are now folders": _unlink_tables,
}
_TABLE_STEPS: dict[str, Callable[[DataDir], Iterator[object]]] = {"Parts that were given new columns": _rewrite_parts}
