"""Freeing what no kept build or run needs. Published tables are never touched."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from warehouse.hashing import digest
from warehouse.items.keys import KEY, key_array, read_keys
from warehouse.items.photos import wanted_receipts
from warehouse.items.shards import close_shards
from warehouse.layout import ARTICLE_LENGTHS, PHOTOS, DataDir
from warehouse.stages.details import Build, Derived, Trained
from warehouse.stages.lease import sole_lease
from warehouse.stages.manifest import OWN_MANIFEST, Output, read_manifest
from warehouse.stages.publish import published_at
from warehouse.tables.records import DOWNLOADS
from warehouse.trained.runs import RunFolder, find_run, run_names
from warehouse.upkeep.compact import compact

_LENGTHS_ONLY = f"EncodeArticles.{ARTICLE_LENGTHS}"  # what a build without the feature `text` has in its place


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
    # A run needs its entity vectors, but not the features that it was trained on.
    knowledge = (RunFolder(run).knowledge for run in kept_runs)
    needed = [folder.resolve().parent.name for each in knowledge if each for folder in (each.vectors, each.predictor)]
    since = published_at(data)
    kept = kept_outputs(
        outputs, [*kept_builds(outputs, data.current.resolve().name), *needed], [run.name for run in kept_runs], since
    )

    result = Collected()
    for name, run in runs.items():
        (result.kept_runs if run.path in kept_runs else result.dropped_runs).append(name)
    folders = [output.folder for name, output in outputs.items() if name not in kept]
    result.outputs = len(folders)
    folders += [path for path in data.stages.glob("*/*.partial") if _last_change(path) < since]
    result.freed = sum(file.lstat().st_size for folder in folders for file in folder.rglob("*") if not file.is_dir())
    live = _live_keys(outputs[name] for name in kept)
    if not dry_run:
        # Manifests go first, so that a collection that is cut short leaves nothing that looks complete.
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
        wanted = np.unique(np.concatenate([np.zeros(0, KEY), *live[store.kind, store.name]]))
        if store.kind == PHOTOS:
            wanted = np.union1d(wanted, key_array(wanted_receipts(store, wanted)))
        items, shards, freed = compact(store, wanted, since, dry_run=dry_run)
        result.items, result.shards, result.freed = result.items + items, result.shards + shards, result.freed + freed
    close_shards()
    return result


def _last_change(folder: Path) -> int:
    return max(path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*")))


def kept_builds(outputs: dict[str, Output], current: str) -> set[str]:
    """The current build, and for each feature that it lacks, the newest build that has it.

    So one experiment with fewer `--inputs` does not cost the other features, or entity vectors that cannot be redone.
    """
    builds = sorted((each for each in outputs.values() if isinstance(each.details, Build)), key=lambda b: b.finished)
    newest = {name: build.folder.name for build in builds for name in build.recipe.inputs}
    lacking = newest.keys() - outputs[current].recipe.inputs.keys() - {_LENGTHS_ONLY} if current in outputs else ()
    return {current, *(newest[name] for name in lacking)}


def kept_outputs(outputs: dict[str, Output], roots: Iterable[str], runs: Iterable[str], since: int) -> set[str]:
    """Which outputs stay, by folder name. `roots` stay with all that they were made from, and `runs` alone."""

    def with_upstream(names: Iterable[str]) -> set[str]:
        found = {name for name in names if name in outputs}
        return found | with_upstream({up for name in found for up in outputs[name].made_from}) if found else found

    oldest_first = sorted(outputs.items(), key=lambda pair: pair[1].finished)
    preparing = {name: each for name, each in oldest_first if not isinstance(each.details, Trained | Derived)}
    # What was prepared after the current build was published may belong to the next one.
    kept = with_upstream(roots) | {name for name, each in preparing.items() if each.finished > since}
    # If a stage ran again and gave the same digests, nothing after it was rebuilt, but its newest output is in use.
    results = {name: digest(each.recipe.stage, each.digests) for name, each in preparing.items()}
    newest = {result: name for name, result in results.items()}
    kept |= {newest[results[name]] for name in kept & results.keys()} | (outputs.keys() & runs)
    for name, output in oldest_first:
        if isinstance(output.details, Derived) and kept.issuperset(output.made_from):
            kept.add(name)
    return kept


def _live_keys(outputs: Iterable[Output]) -> dict[tuple[str, str], list[np.ndarray]]:
    live = defaultdict(list)
    for output in outputs:
        for kind, store, keys in read_keys(output.folder):
            live[kind, store].append(keys)
        if PHOTOS in output.stores:
            keys = key_array(row.download_key for row in DOWNLOADS.read(output.folder) if row.download_key)
            live[PHOTOS, output.stores[PHOTOS]].append(keys)
    return live
