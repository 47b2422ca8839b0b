"""Freeing what no kept build or run needs. Published tables are never touched."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from warehouse.items.keys import KEY, key_array, read_keys
from warehouse.items.photos import wanted_receipts
from warehouse.items.shards import close_shards
from warehouse.layout import PHOTOS, DataDir
from warehouse.stages.lease import sole_lease
from warehouse.stages.manifest import OWN_MANIFEST, Output, read_manifest
from warehouse.tables.records import DOWNLOADS
from warehouse.trained.runs import RunFolder, find_run, run_names
from warehouse.upkeep.compact import compact


@dataclass
class Collected:
    kept_runs: list[str] = field(default_factory=list)
    dropped_runs: list[str] = field(default_factory=list)
    outputs: int = 0
    items: int = 0
    shards: int = 0  # rewritten into fewer, or deleted
    freed: int = 0  # bytes; for a shard that is rewritten, in proportion to the items dropped


def collect(data: DataDir, newest: int, keep: Iterable[str] = (), *, dry_run: bool = False) -> Collected:
    """Keep the current build, runs that have a name or are in `keep`, the `newest` runs, and unfinished work."""
    if dry_run:
        return _collect(data, newest, keep, dry_run)
    with sole_lease(data.lease):
        return _collect(data, newest, keep, dry_run)


def _collect(data: DataDir, newest: int, keep: Iterable[str], dry_run: bool) -> Collected:
    outputs = {path.parent.name: read_manifest(path) for path in data.stages.glob(f"*/*-*/{OWN_MANIFEST}")}
    runs = {name: RunFolder((data.runs / name).resolve()) for name in run_names(data)}
    own = [run.path for name, run in runs.items() if name == run.name]
    named = [run.path for name, run in runs.items() if name != run.name]
    kept_runs = {*own[:newest], *named, *(find_run(data, name).path for name in keep)}
    since = data.current.lstat().st_mtime_ns if data.current.exists() else 0
    kept = _kept_outputs(data, outputs, kept_runs, since)

    result = Collected()
    for name, run in runs.items():
        (result.kept_runs if run.path in kept_runs else result.dropped_runs).append(name)
    folders = [output.folder for name, output in outputs.items() if name not in kept]
    result.outputs = len(folders)
    folders += [path for path in data.stages.glob("*/*.partial") if _last_change(path) < since]
    result.freed = sum(file.lstat().st_size for folder in folders for file in folder.rglob("*") if not file.is_dir())
    live = _live_keys(outputs[name] for name in kept)
    if not dry_run:
        # Manifests go first, so that a collection that is cut short leaves nothing that passes for complete.
        for path in data.stages.glob("*/*.json"):
            if read_manifest(path).folder.name not in kept:
                path.unlink()
        for path in (*data.stages.glob("*/*.lock"), *data.stages.glob("*/*.displaced")):
            path.unlink()
        for name in result.dropped_runs:
            (data.runs / name).unlink()
        for folder in folders:
            shutil.rmtree(folder)
    for store in data.stores():
        wanted = np.unique(np.concatenate([np.zeros(0, KEY), *live[store.folder.parent.name, store.folder.name]]))
        if store.folder.parent.name == PHOTOS:
            wanted = np.union1d(wanted, key_array(wanted_receipts(store, wanted)))
        items, shards, freed = compact(store, wanted, since, dry_run=dry_run)
        result.items, result.shards, result.freed = result.items + items, result.shards + shards, result.freed + freed
    close_shards()
    return result


def _last_change(folder: Path) -> int:
    return max(path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*")))


def _kept_outputs(data: DataDir, outputs: dict[str, Output], runs: set[Path], since: int) -> set[str]:
    def with_upstream(names: Iterable[str]) -> set[str]:
        found = {name for name in names if name in outputs}
        return found | with_upstream({up for name in found for up in outputs[name].made_from}) if found else found

    def is_run(name: str) -> bool:
        return RunFolder(outputs[name].folder).card.exists()

    # A run needs its entity vectors, but not the features that it was trained on.
    knowledge = (folder.resolve().parent.name for run in runs for folder in RunFolder(run).knowledge[:2])
    kept = with_upstream([data.current.resolve().name, *knowledge]) | {run.name for run in runs if run.name in outputs}
    # What came after the current build may belong to the next one.
    later = {name for name, output in outputs.items() if output.finished > since and not is_run(name)}
    kept |= {name for name in later if not _follows_a_build(outputs[name], outputs)}
    # A stage that ran again to the same result did not rebuild what follows it, and yet it is the one in use.
    results = [(outputs[name].recipe.stage, outputs[name].digests) for name in kept if not is_run(name)]
    newest_first = sorted(outputs.items(), key=lambda pair: -pair[1].finished)
    for result in results:
        kept.add(next(name for name, each in newest_first if (each.recipe.stage, each.digests) == result))
    for name, output in reversed(newest_first):  # drafts and scores stay while all that they come from stays
        if not is_run(name) and _follows_a_build(output, outputs) and kept.issuperset(output.made_from):
            kept.add(name)
    return kept


def _follows_a_build(output: Output, outputs: dict[str, Output]) -> bool:
    earlier = (outputs[name] for name in output.made_from if name in outputs)
    return any("build" in each.details or "run" in each.details for each in earlier)


def _live_keys(outputs: Iterable[Output]) -> dict[tuple[str, str], list[np.ndarray]]:
    live = defaultdict(list)
    for output in outputs:
        for kind, store, keys in read_keys(output.folder):
            live[kind, store].append(keys)
        if PHOTOS in output.stores:
            keys = key_array(row.download_key for row in DOWNLOADS.read(output.folder) if row.download_key)
            live[PHOTOS, output.stores[PHOTOS]].append(keys)
    return live
