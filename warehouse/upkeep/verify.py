"""`joganic verify`: find damaged files, and leave the directory so that the next build redoes just what is lost."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from warehouse.atomic import copy_file, delete, join_lease, leave_lease, sole_lease
from warehouse.catalog import Catalog, relink
from warehouse.formats import DamagedFile
from warehouse.hashing import digest_file
from warehouse.items.photos import Receipt
from warehouse.items.store import ItemStore, Listing, key_array
from warehouse.layout import ARTICLE_LABELS, BUILDS, INGEST, PHOTOS, RUNS, DataDir, inputs_of, knowledge_outputs
from warehouse.stages.manifest import OWN_MANIFEST, Output, Trained, find_damage, read_manifest
from warehouse.stages.publish import build_parts
from warehouse.tables.records import ARTICLES, DOWNLOADS
from warehouse.tables.schemas import BUILD_TABLES, TABLES
from warehouse.trained.runs import RunFolder
from warehouse.upkeep import compact, usage
from warehouse.upkeep.upgrade import upgrade

RESTORED = "It is restored from its copy"
REDONE = "Run the build's `luigi` command again, which redoes it"
LOST = "It is removed. Restore it from a backup, or run the `luigi` command that made it"


class Fault(NamedTuple):
    path: Path
    problem: str
    advice: str  # What `mend` does, and what is then left for the user to do.
    mend: Callable[[], object] = lambda: None


@dataclass
class Findings:
    files: int = 0
    size: int = 0
    faults: list[Fault] = field(default_factory=list)
    mended: bool = False

    def count(self, *paths: Path) -> None:
        self.files += len(paths)
        self.size += sum(path.stat().st_size for path in paths if path.exists())


def verify(data: DataDir, *, mend: bool = True) -> Findings:
    """Run each check and mend what it finds, since the later checks rely on that."""
    findings = Findings(mended=mend and os.access(data.stages, os.W_OK))
    holder = time.time_ns()  # Any unique number will do to name a share of the lease.
    for check in (_manifests, _catalog, _listings, _shards, _files, _tables, _roots):
        if findings.mended:
            with suppress(DamagedFile):  # It is tried again once a later check has mended that file.
                upgrade(data)
        join_lease(data.lease, holder)  # Otherwise the shards that a gc is merging would seem to be lost.
        try:
            faults = list(check(data, findings))
        finally:
            leave_lease(holder)
        findings.faults += faults
        if faults and findings.mended:
            with sole_lease(data.lease):
                for fault in faults:
                    fault.mend()
    if findings.mended:
        relink(data, Catalog.read(data))
    return findings


def _sound_manifest(path: Path) -> Output | None:
    with suppress(DamagedFile, FileNotFoundError):
        return read_manifest(path)
    return None


def _sound_catalog(data: DataDir) -> Catalog:
    with suppress(DamagedFile):
        return Catalog.read(data)
    return Catalog()


def _manifests(data: DataDir, findings: Findings) -> Iterator[Fault]:
    """Check both copies of each manifest: the one inside its output's folder, and the one beside it."""
    beside = {path: _sound_manifest(path) for path in data.manifests()}
    inside = {folder: _sound_manifest(folder / OWN_MANIFEST) for folder in data.folders()}
    findings.count(*beside, *(folder / OWN_MANIFEST for folder in inside))
    for path, output in beside.items():
        if output is None:
            copies = [other for other in inside.values() if other and other.manifest == path]
            if len(copies) == 1:
                yield Fault(path, "cannot be read", RESTORED, partial(copies[0].write_manifest, path))
            else:
                yield Fault(path, "cannot be read", REDONE, path.unlink)
        elif output.folder not in inside:
            yield Fault(output.folder, "is missing", REDONE, path.unlink)
        elif inside[output.folder] not in (None, output):
            yield Fault(path, "differs from its copy", RESTORED, output.save)

    found = {output.folder: output for output in beside.values() if output}
    named_folders = {named.folder for named in _sound_catalog(data).names.values()}
    for folder in [folder for folder, output in inside.items() if output is None]:
        path = folder / OWN_MANIFEST
        if folder in found:
            yield Fault(path, "cannot be read", RESTORED, partial(found[folder].write_manifest, path))
        elif folder.name in named_folders:
            yield Fault(path, "cannot be read", "It is a named run's. Restore it from a backup")
        else:
            yield Fault(path, "cannot be read", REDONE, partial(delete, [folder]))


def _catalog(data: DataDir, findings: Findings) -> Iterator[Fault]:
    def recover() -> None:
        data.catalog.unlink()
        with Catalog.changing(data):
            pass  # Reading it recovers it, and the end of the block saves it.

    try:
        Catalog.read(data)
    except DamagedFile:
        advice = "It is made anew. See the builds and runs with `joganic gc --dry-run`"
        yield Fault(data.catalog, "cannot be read", advice, recover)


def _listings(data: DataDir, findings: Findings) -> Iterator[Fault]:
    def relist(listing: Path) -> None:
        listing.unlink(missing_ok=True)
        compact.relist_photos(data)

    for store in data.stores():
        for shard in store.shards():
            listing = shard.with_suffix(".json")
            findings.count(listing)
            try:
                Listing.of(shard)
            except DamagedFile:
                if store.kind == PHOTOS:
                    yield Fault(listing, "cannot be read", "It is made anew from its shard", partial(relist, listing))
                else:
                    yield Fault(listing, "cannot be read", REDONE, partial(delete, [listing, shard]))
        try:
            store.cache_version()
        except DamagedFile as error:
            yield Fault(error.path, "cannot be read", REDONE, error.path.unlink)
    # A killed build may leave a shard without a listing, so that is no fault.
    if findings.mended and any(store.unlisted_shards() for store in data.stores(PHOTOS)):
        with sole_lease(data.lease):
            compact.relist_photos(data)


def _shards(data: DataDir, findings: Findings) -> Iterator[Fault]:
    for store in data.stores():
        for shard in store.shards():
            findings.count(shard)
            try:
                listing = Listing.of(shard)
            except DamagedFile:
                continue  # This was reported, and the directory may not be mended.
            try:
                listing.check()
            except DamagedFile as error:
                rows = compact.sound_rows(listing)
                advice = f"Of its {len(listing.keys):,} items, the {len(rows):,} sound ones are kept"
                if store.kind == PHOTOS and shard.exists():
                    advice += f", and the file is moved to {data.damaged}"
                advice += ". Run the build's `luigi` command again, which redoes the rest"
                yield Fault(
                    shard, f"is damaged ({error.evidence})", advice, partial(_salvage, data, store, listing, rows)
                )


def _salvage(data: DataDir, store: ItemStore[Any], listing: Listing, sound_rows: set[int]) -> None:
    """Replace a damaged shard with one of its sound items, and delete what was computed from the others."""
    lost = {key.decode() for row, key in enumerate(listing.keys) if row not in sound_rows}
    compact.copy_rows(store, listing, sound_rows)
    if store.kind == PHOTOS and listing.shard.exists():
        photo_keys = set()
        for output in data.readable_outputs():
            with suppress(DamagedFile):
                keys = DOWNLOADS.values(output.folder, "download_key", "photo_key")
                photo_keys |= {photo_key for download_key, photo_key in keys if download_key in lost}
        _delete_items([other for other in data.stores() if other.kind != PHOTOS], photo_keys)
        _delete_items([store], {Receipt.key(key) for key in lost})
        compact.set_aside(data, listing.shard)
    elif store.kind == ARTICLE_LABELS and listing.shard.exists():
        _delete_items([other for other in data.stores() if other.kind != ARTICLE_LABELS], lost)
    listing.delete()


def _delete_items(stores: list[ItemStore[Any]], keys: set[str]) -> None:
    for store in stores:
        for listing in store.listings():
            is_deleted = np.isin(listing.keys, key_array(keys))
            with suppress(DamagedFile):  # A damaged shard has its own turn.
                if is_deleted.any():
                    listing.check()
                    compact.copy_rows(store, listing, set(np.flatnonzero(~is_deleted).tolist()))
                    listing.delete()


def _sound_copy(data: DataDir, path: Path, checksum: str | None) -> Path | None:
    """Return a file with this checksum among the tables or in another output."""
    candidates = [data.tables / path.parent.name / path.name, *data.stages.glob(f"*/*/{path.name}")]
    return next((other for other in candidates if other.is_file() and digest_file(other) == checksum), None)


def _files(data: DataDir, findings: Findings) -> Iterator[Fault]:
    """Check each output's files. Of one that nothing can use any more, check only those that are still there."""
    catalog = _sound_catalog(data)
    outputs = data.readable_outputs()
    run_names = {named.folder: name for name, named in catalog.names.items()}
    run_folders = {*run_names, *catalog.runs.values()}

    def give_up(output: Output, *damaged: Path) -> None:
        """Have the output made again. Unless it is a named run, delete these files and take it out of the catalog."""
        output.withdraw()
        if output.folder.name not in run_names:
            delete(damaged)
            with Catalog.changing(data) as changed:
                changed.runs = {name: folder for name, folder in changed.runs.items() if folder != output.folder.name}

    for output in outputs:
        folder = output.folder.name
        is_found = _sound_manifest(output.manifest) == output
        checksums = output.checksums()
        if not (is_found or folder == catalog.current or folder in run_folders):
            checksums = {path: checksum for path, checksum in checksums.items() if path.exists()}
        findings.count(*checksums)
        advice = REDONE
        if folder in run_names:
            advice = f"Restore it from a backup, or give up its run with `joganic name --remove {run_names[folder]}`"

        errors = list(find_damage(checksums))
        for error in errors:
            problem = f"is damaged ({error.evidence})"
            copy = _sound_copy(data, error.path, checksums[error.path])
            if copy:
                yield Fault(error.path, problem, RESTORED, partial(copy_file, copy, error.path))
            else:
                yield Fault(error.path, problem, advice, partial(give_up, output, error.path))
        with suppress(DamagedFile):  # A listing or a manifest is damaged, and the directory may not be mended.
            if is_found and not errors and usage.lacks_items(data, [output.folder]):
                yield Fault(output.folder, "lacks some of its items", REDONE, output.withdraw)
            if folder in run_folders and not errors and _lacks_vectors(output, outputs):
                yield Fault(output.folder, "lacks its entity vectors", advice, partial(give_up, output))


def _lacks_vectors(run: Output[Trained], outputs: list[Output]) -> bool:
    wanted = RunFolder(run.folder).card.knowledge
    if not wanted or (run.folder / "vectors").is_dir():
        return False
    knowledge = knowledge_outputs(wanted, outputs)
    return not knowledge or not knowledge[0].is_found()


def _tables(data: DataDir, findings: Findings) -> Iterator[Fault]:
    """Read every published part, and compare the current build's with their originals."""
    outputs = sorted(data.readable_outputs(), key=lambda output: output.finished)
    current = _sound_catalog(data).current
    current_parts = []
    for build in (output for output in outputs if output.folder.name == current):
        with suppress(DamagedFile, IndexError):  # `_manifests` and `_roots` report what is amiss with Ingest's output.
            current_parts = build_parts(build, inputs_of(build, outputs)[INGEST][-1])

    for table in TABLES.values():
        if table in (*BUILD_TABLES, ARTICLES):
            originals = {part.stem: part for owner, part in current_parts if owner is table}
        else:  # The newest original wins, as ScoreCaptions' part does over GenerateCaptions'.
            originals = {part.stem: part for output in outputs for part in table.parts(output.folder)}
        parts = table.parts(data.tables)
        findings.count(*parts)
        problems = {error.path: f"is damaged ({error.evidence})" for error in find_damage(dict.fromkeys(parts))}
        if table in BUILD_TABLES:
            for name, original in originals.items():
                if not table.is_copy(original, table.path(data.tables, name)):
                    problems.setdefault(table.path(data.tables, name), "is not the current build's")
        for path, problem in problems.items():
            if path.stem in originals:
                yield Fault(path, problem, RESTORED, partial(table.copy, originals[path.stem], path))
            else:
                yield Fault(path, problem, LOST, path.unlink)

    def restore_former(path: Path) -> None:
        path.unlink()
        with suppress(DamagedFile):  # The other part is damaged too, and is removed next.
            usage.note_former(data, [])  # This writes the lost copy again.

    parts = usage.FORMER_ARTICLES.parts(data.root)
    errors = list(find_damage(dict.fromkeys(parts)))
    advice = RESTORED if len(errors) < len(parts) else "It is removed. Restore it from a backup"
    for error in errors:
        yield Fault(error.path, "cannot be read", advice, partial(restore_former, error.path))


def _roots(data: DataDir, findings: Findings) -> Iterator[Fault]:
    """Check that all that the catalog names is there."""
    catalog = _sound_catalog(data)
    outputs = {output.folder.name: output for output in data.readable_outputs()}
    if catalog.builds and catalog.current is None:
        yield Fault(data.catalog, "names no current build, as after it was lost together with the links", REDONE)
    kept_folders = {catalog.current, *(entry.folder for entry in catalog.kept)}
    for folder, name in {entry.folder: entry.build for entry in catalog.builds if entry.folder in kept_folders}.items():
        advice = REDONE if folder == catalog.current else f"{REDONE}, or let it go with `joganic gc --drop {name}`"
        if not (data.stages / BUILDS / folder).exists():
            yield Fault(data.stages / BUILDS / folder, f"is {name}, and is missing", advice)
        elif folder in outputs:
            with suppress(DamagedFile):
                for stage, joined in inputs_of(outputs[folder], outputs.values()).items():
                    if not joined:
                        yield Fault(data.stages / stage, f"lacks what it made for {name}", advice)
    for name, named in catalog.names.items():
        if not (data.stages / RUNS / named.folder).exists():
            advice = f"Restore it, or run `joganic name --remove {name}`"
            yield Fault(data.stages / RUNS / named.folder, "is missing", advice)
