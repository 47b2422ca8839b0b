"""`joganic gc`: free whatever cannot be reached from a few roots. All is planned and checked before anything goes.

The roots are the catalog's kept builds, the builds that an open frame may still read, the named and the newest runs,
and unfinished work. Stored photos may be the only copies, so they stay unless the user asks for them to go.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from warehouse.atomic import delete, sole_lease
from warehouse.catalog import Catalog, relink
from warehouse.errors import JoganicError, suggest
from warehouse.formats import MARKER, DamagedFile
from warehouse.hashing import DIGEST_GLOB, digest
from warehouse.items.photos import is_receipt
from warehouse.items.shards import close_shards
from warehouse.items.store import ItemStore, key_array, read_keys
from warehouse.layout import PHOTOS, DataDir, inputs_of, knowledge_outputs
from warehouse.stages.current_build import source_of
from warehouse.stages.manifest import BEGUN, Build, Derived, Drafted, Ingested, Output, Trained, read_manifest
from warehouse.tables import history
from warehouse.tables.records import DOWNLOADS
from warehouse.trained.names import find_run, is_trained_on, run_folders
from warehouse.trained.runs import RunFolder
from warehouse.upkeep import compact
from warehouse.upkeep.upgrade import upgrade
from warehouse.upkeep.usage import (
    FORMER_ARTICLES,
    articles_in,
    check_key_lists,
    doubt,
    lacks_items,
    listed_keys,
    note_former,
    read_outputs,
)

UNFINISHED_DAYS = 7.0
Outputs = dict[str, Output]  # They are keyed by their folders' names, the oldest first.


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The options of `joganic gc`."""

    newest: int = 3
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    drop_photos: bool = False
    grace: float = history.GRACE_HOURS
    history: int = history.DRAFT_BUILDS
    thorough: bool = False


@dataclass
class Collected:
    """What gc did, or would do."""

    kept_builds: dict[str, str] = field(default_factory=dict)  # Each build's source, by the build's name.
    kept_runs: list[str] = field(default_factory=list)
    dropped_runs: list[str] = field(default_factory=list)
    outputs: int = 0
    items: int = 0
    unused_photos: int = 0  # No kept build uses these.
    shards: int = 0  # These were merged, rewritten or deleted.
    parts: int = 0
    freed: int = 0  # In bytes.
    room_wanted: int = 0  # A full disk lacked this many bytes for rewriting a shard.


def reachable(roots: Iterable[Output], outputs: Outputs) -> Outputs:
    """Return the roots and all that they need. A build needs what it joined, and some outputs need entity vectors.

    What an output was once made from is not needed, or every old night's articles would stay.
    """
    reached: Outputs = {}
    pending = list(roots)
    while pending:
        output = pending.pop()
        if output.folder.name in reached:
            continue
        reached[output.folder.name] = output
        if isinstance(output.details, Build):
            for joined in inputs_of(output, outputs.values()).values():
                first_used = [other for other in joined if other.folder.name in output.made_from and other.is_found()]
                pending += [*joined[-1:], *first_used]
        knowledge = output.recipe.inputs.get("knowledge")
        if isinstance(output.details, Trained):
            knowledge = RunFolder(output.folder).card.knowledge
        if knowledge:
            pending += knowledge_outputs(knowledge, outputs.values())
    return reached


def _build_folders(catalog: Catalog, names: Iterable[str]) -> set[str]:
    """Return the folders of the kept builds that have these names."""
    kept_folders = {entry.folder for entry in catalog.kept}
    kept = {entry.folder: entry.build for entry in catalog.builds if entry.folder in kept_folders}
    for name in names:
        if name not in kept.values():
            raise JoganicError(f"There is no kept build {name!r}. {suggest(name, kept.values())}")
        if name == kept.get(catalog.current or ""):
            raise JoganicError(f"{name} is the current build, so it cannot be dropped. Build another first.")
    return {folder for folder, name in kept.items() if name in names}


def _kept_builds(catalog: Catalog, outputs: Outputs, dropped: Collection[str]) -> list[Output[Build]]:
    """Return the current build and the kept ones, less the `dropped` folders. Refuse if any is incomplete."""
    if catalog.builds and catalog.current not in outputs:
        raise doubt("the current build is unknown or missing", "Run the nightly build again, which mends that")
    folders = {entry.folder for entry in catalog.kept if entry.folder not in dropped} | {catalog.current}
    builds = {}
    for folder, name, _ in catalog.builds:
        if folder in folders and folder not in outputs:
            raise doubt(f"{name} is missing", f"Run its build again, or let it go with `joganic gc --drop {name}`")
        if folder in folders:
            builds[folder] = outputs[folder]
    for build in builds.values():
        for stage, joined in inputs_of(build, outputs.values()).items():
            if not joined:
                raise doubt(f"what {stage} made for {build.details.build} is missing")
    return list(builds.values())


def _is_drafted_on(drafts: Output, build: Output[Build]) -> bool:
    return isinstance(drafts.details, Drafted) and drafts.recipe.inputs["samples"] == build.digests["samples"]


def _kept_runs(catalog: Catalog, outputs: Outputs, builds: Iterable[Output[Build]], newest: int) -> set[str]:
    """Return the folders of the named runs, the `newest`, and for each build the last to train and to draft on it."""
    for name, named in catalog.names.items():
        if named.folder not in outputs:
            raise doubt(f"the run named {name} is missing", f"Restore it, or run `joganic name --remove {name}`")
    runs = [outputs[catalog.runs[name]] for name in catalog.newest_runs() if catalog.runs[name] in outputs]
    runs = [run for run in runs if not RunFolder(run.folder).retraction.exists()]
    kept = runs[:newest]
    for build in builds:
        drafters = {drafts.details.trained for drafts in outputs.values() if _is_drafted_on(drafts, build)}
        kept += [run for run in runs if is_trained_on(run, build)][:1]
        kept += [run for run in runs if run.details.run in drafters][:1]
    return {run.folder.name for run in kept} | {named.folder for named in catalog.names.values()}


def with_results(kept: Outputs, outputs: Outputs) -> Outputs:
    """Return the kept outputs with the results that stay, which are drafts, scores and documents.

    Drafts stay if they were made from kept outputs alone and are of a kept build's samples, or if they are a kept run's
    newest. Any other result stays if it was made from kept outputs alone and nothing newer repeats it.
    """
    kept = dict(kept)
    builds = [output for output in kept.values() if isinstance(output.details, Build)]
    runs = {output.details.run for output in kept.values() if isinstance(output.details, Trained)}
    results = [output for output in outputs.values() if isinstance(output.details, Derived) and output.is_found()]

    def series(result: Output) -> str:
        """Return what the results that repeat one another have in common."""
        if isinstance(result.details, Drafted):
            return result.details.run
        return digest(result.recipe.stage, result.recipe.settings, result.made_from, result.recipe.inputs.get("splits"))

    newest = {series(result): result for result in results}
    for result in results:
        is_newest = result is newest[series(result)]
        is_made_from_kept = kept.keys() >= set(result.made_from)
        if isinstance(result.details, Drafted):
            is_of_kept_build = is_made_from_kept and any(_is_drafted_on(result, build) for build in builds)
            # A kept run's last drafts spare it drafting every photo again.
            stays = is_of_kept_build or (is_newest and result.details.trained in runs)
        else:
            stays = is_newest and is_made_from_kept
        if stays:
            kept[result.folder.name] = result
    return kept


def _may_be_resumed(catalog: Catalog, made: int) -> bool:
    """Return whether unfinished work from this time stays. It does for a week, and until a build has become current."""
    is_recent = time.time_ns() - made < UNFINISHED_DAYS * 86_400e9  # The times are in nanoseconds.
    return is_recent or not catalog.builds or made > catalog.builds[-1].at


def unfinished_outputs(catalog: Catalog, outputs: Outputs) -> list[Output]:
    """Return the outputs that prepare a build which has not become current, and still may."""

    def content(output: Output) -> str:
        return digest(output.recipe.stage, output.digests, output.stores)

    published = [outputs[entry.folder] for entry in catalog.builds if entry.folder in outputs]
    used = {content(output) for output in reachable(published, outputs).values()}
    preparing = [output for output in outputs.values() if not isinstance(output.details, Trained | Derived)]
    return [output for output in preparing if content(output) not in used and _may_be_resumed(catalog, output.finished)]


def _is_abandoned(catalog: Catalog, partial: Path) -> bool:
    with suppress(FileNotFoundError, DamagedFile, KeyError):
        return not _may_be_resumed(catalog, MARKER.read(partial / BEGUN)["at"])
    return False


def _unused_photos(data: DataDir, store: ItemStore[Any], used: np.ndarray) -> np.ndarray:
    """Return the keys of the stored photos that are not `used`. The store's receipts are left out."""
    unused = np.setdiff1d(store.all_keys, used)
    former_photos = key_array(key for (key,) in FORMER_ARTICLES.values(data.root, "download_key") if key)
    unknown = (key.decode() for key in np.setdiff1d(unused, former_photos))  # Only these need to be read.
    return np.setdiff1d(unused, key_array(key for key in unknown if is_receipt(store[key])))


def _second_copies(dropped: Iterable[Output], kept: Iterable[Output]) -> np.ndarray:
    """Return the keys of local files' photos that a kept build has under another key, as after a change of tags."""
    keys = {}
    for output in dropped:
        with suppress(DamagedFile):
            for image, download_key, photo_key in DOWNLOADS.values(output.folder, "image", "download_key", "photo_key"):
                if download_key and "://" not in image:
                    keys[download_key] = output.stores[PHOTOS], photo_key
    in_use = {
        (output.stores[PHOTOS], key) for output in kept for (key,) in DOWNLOADS.values(output.folder, "photo_key")
    }
    return key_array(download_key for download_key, photo in keys.items() if photo in in_use)


def _size(paths: Iterable[Path]) -> int:
    files = (file for path in paths for file in (path, *path.rglob("*")))
    return sum(file.lstat().st_size for file in files if not file.is_dir())


class _Plan:
    """What one gc deletes. Making the plan changes nothing."""

    def __init__(self, data: DataDir, rules: Rules) -> None:
        self.data = data
        self.rules = rules
        self.result = Collected()
        catalog = Catalog.read(data)
        outputs = read_outputs(data)
        self.dropped_builds = _build_folders(catalog, rules.drop)
        builds = _kept_builds(catalog, outputs, self.dropped_builds)
        runs = _kept_runs(catalog, outputs, builds, rules.newest)
        runs |= {find_run(data, name).path.name for name in rules.keep} & outputs.keys()

        roots = [*builds, *(outputs[run] for run in runs), *unfinished_outputs(catalog, outputs)]
        kept = with_results(reachable(roots, outputs), outputs)
        replaced = {entry.folder for entry in catalog.builds if entry.folder in outputs} - self.dropped_builds
        in_grace = [name for name in replaced if history.is_in_grace(catalog, catalog.replaced_at(name), rules.grace)]
        kept |= reachable((outputs[name] for name in in_grace), outputs)
        self.dropped_outputs = [output for name, output in outputs.items() if name not in kept]

        check_key_lists(
            [*reachable(builds, outputs).values(), *(output for output in kept.values() if output.is_found())]
        )
        abandoned = [partial for partial in data.partials() if _is_abandoned(catalog, partial)]
        self.rewrites = self._plan_rewrites(kept.values(), set(data.partials()).difference(abandoned))
        self.garbage = [path for path in data.manifests() if read_manifest(path).folder.name not in kept]
        self.garbage += [*abandoned, *data.stages.glob(f"*/{DIGEST_GLOB}.lock"), *data.temporaries()]
        self.garbage += history.expired_parts(data, catalog, rules.grace)
        self.former_articles = set(articles_in(self.dropped_outputs))
        if self.former_articles:
            self.former_articles.difference_update(articles_in(kept.values()))

        self.result.kept_builds = {build.details.build: source_of(data, build) for build in builds}
        for name, run in run_folders(data, catalog).items():
            names = self.result.kept_runs if run.path.name in runs else self.result.dropped_runs
            names.append(name)
        run_names = {outputs[run].details.run for run in runs}
        self.parts = history.outdated_parts(data, catalog, self.result.kept_builds, run_names, rules.history)
        self.result.parts = len(self.parts)
        self.result.outputs = len(self.dropped_outputs)
        self.result.freed = _size([*self.garbage, *(output.folder for output in self.dropped_outputs)])

    def _plan_rewrites(self, kept: Collection[Output], partials: Iterable[Path]) -> list[compact.Rewrite]:
        if lacks_items(self.data, (output.folder for output in kept if output.is_found())):
            raise doubt("a shard or its listing is missing")
        readable_partials = []
        for partial in partials:
            with suppress(DamagedFile):  # The stage writes its lists again when it is resumed.
                list(read_keys(partial))
                readable_partials.append(partial)
        used = listed_keys([*(output.folder for output in kept), *readable_partials])
        second_copies = _second_copies(self.dropped_outputs, kept)
        rewrites = []
        for store in self.data.stores():
            wanted = used[store.kind, store.name]
            threshold = 0 if self.rules.thorough else compact.WORTH_REWRITING
            if store.kind == PHOTOS:
                unused_photos = np.setdiff1d(_unused_photos(self.data, store, wanted), second_copies)
                self.result.unused_photos += len(unused_photos)
                if self.rules.drop_photos:
                    threshold = 0
                else:
                    wanted = np.union1d(wanted, unused_photos)
            rewrites += compact.plan(store, wanted, threshold)
        for rewrite in rewrites:
            rewrite.check()
        return rewrites

    def count_rewrites(self, rewrites: Iterable[compact.Rewrite]) -> None:
        for rewrite in rewrites:
            self.result.items += rewrite.dropped
            self.result.shards += len(rewrite.shards)
            self.result.freed += rewrite.bytes_before - rewrite.bytes_after

    def carry_out(self) -> None:
        """Delete first what needs no room. Manifests go before their folders, so an interruption does no harm."""
        data = self.data
        relink(data, Catalog.read(data))
        delete(self.garbage)
        # The outputs that hold articles go only once those are noted, or `forget` would not know them.
        with_articles = [
            output.folder for output in self.dropped_outputs if isinstance(output.details, Ingested | Build)
        ]
        delete(output.folder for output in self.dropped_outputs if output.folder not in with_articles)
        waiting = compact.run_all(self.rewrites)
        with compact.if_there_is_room():
            note_former(data, self.former_articles)
            with Catalog.changing(data) as catalog:
                catalog.kept = [entry for entry in catalog.kept if entry.folder not in self.dropped_builds]
                catalog.runs = {name: run for name, run in catalog.runs.items() if name in self.result.kept_runs}
                catalog.trials = [name for name in catalog.trials if name in catalog.runs]
            delete(with_articles)
            history.retire(data, self.parts)
            history.merge_executions(data)
        delete(history.expired_parts(data, Catalog.read(data), self.rules.grace))
        self.result.room_wanted = max((rewrite.bytes_after for rewrite in compact.run_all(waiting)), default=0)


def collect(data: DataDir, rules: Rules, *, dry_run: bool = False) -> Collected:
    """Run gc, or with `dry_run` only plan it."""
    if not dry_run:
        upgrade(data)
    with nullcontext() if dry_run else sole_lease(data.lease):
        if not dry_run:
            compact.relist_photos(data)
        try:
            plan = _Plan(data, rules)
        except DamagedFile as error:
            raise doubt(f"{error.path} is damaged", "Run `joganic verify`, and do what it says") from None
        finally:
            close_shards()
        if not dry_run:
            plan.carry_out()
    plan.count_rewrites(rewrite for rewrite in plan.rewrites if dry_run or rewrite.is_done)
    return plan.result
