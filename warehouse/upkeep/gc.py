"""Freeing what no kept build or run needs. All is planned and checked before anything is deleted."""

import errno
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from warehouse.catalog import Catalog
from warehouse.formats import MARKER, DamagedFile
from warehouse.hashing import DIGEST_GLOB
from warehouse.items.shards import close_shards
from warehouse.layout import DRAFTS, DataDir
from warehouse.links import relink, remove_folder
from warehouse.stages.lease import sole_lease
from warehouse.stages.manifest import BEGUN, Build, Ingested, Output, read_manifest
from warehouse.stages.publish import upgrade_layout
from warehouse.tables.history import DRAFT_BUILDS, merge_executions, outdated
from warehouse.tables.records import ARTICLES
from warehouse.tables.retired import GRACE_HOURS, expired, is_expired, retire
from warehouse.tables.schemas import BUILD_TABLES
from warehouse.trained.names import find_run, run_folders
from warehouse.upkeep import compact
from warehouse.upkeep.former import FormerArticle, articles_in, note_former
from warehouse.upkeep.keep import Items, doubt, kept_builds, kept_outputs, kept_runs, read_outputs


@dataclass(frozen=True, kw_only=True)
class Rules:
    newest: int = 3  # runs
    keep: Iterable[str] = ()
    history: int = DRAFT_BUILDS
    grace: float = GRACE_HOURS
    thorough: bool = False  # rewrite a large shard however little of it is unused


@dataclass
class Collected:
    kept_runs: list[str] = field(default_factory=list)
    dropped_runs: list[str] = field(default_factory=list)
    outputs: int = 0
    items: int = 0
    shards: int = 0  # rewritten into fewer, or deleted
    parts: int = 0  # of the run tables
    freed: int = 0  # bytes; for a shard that is rewritten, in proportion to the items dropped
    room_wanted: int = 0  # bytes that a full disk lacked for rewriting a shard


@dataclass
class _Plan:
    catalog: Catalog
    garbage: list[Path]  # files and unfinished folders
    outputs: list[Output]
    former: set[FormerArticle]
    parts: list[Path]
    rewrites: list[compact.Rewrite]
    result: Collected


def collect(data: DataDir, rules: Rules, *, dry_run: bool = False) -> Collected:
    with nullcontext() if dry_run else sole_lease(data.lease):
        try:
            plan = _plan(data, rules)
        except DamagedFile as error:
            raise doubt(f"{error.path} is damaged", "Run `joganic verify`, and do what it says") from None
        if not dry_run:
            _carry_out(data, plan, rules)
    close_shards()
    return plan.result


def _size(paths: Iterable[Path]) -> int:
    files = (file for path in paths for file in ([path] if path.is_file() else path.rglob("*")))
    return sum(file.lstat().st_size for file in files if not file.is_dir())


def _is_abandoned(partial: Path, is_unfinished: Callable[[int], bool]) -> bool:
    with suppress(FileNotFoundError, DamagedFile, KeyError):
        return not is_unfinished(MARKER.read(partial / BEGUN)["at"])
    return False


def _plan(data: DataDir, rules: Rules) -> _Plan:
    catalog, outputs = Catalog.read(data), read_outputs(data)
    builds = kept_builds(outputs, catalog)
    runs = kept_runs(outputs, catalog, builds, rules.newest)
    runs |= {find_run(data, name).path.name for name in rules.keep} & outputs.keys()
    kept = {name: outputs[name] for name in kept_outputs(outputs, builds, runs, catalog.is_unfinished)}
    dropped = [output for name, output in outputs.items() if name not in kept]
    (items := Items(data, kept.values())).check()
    if not Items(data, [each for each in kept.values() if each.is_found()]).are_stored():
        raise doubt("a shard or its listing is missing")

    wanted, rewrites, published = items.keys(), [], catalog.builds[-1].at if catalog.builds else 0
    for store in data.stores():
        is_unfinished = (lambda made: made > published) if store.kind == DRAFTS else catalog.is_unfinished
        worth = 0 if rules.thorough else compact.WORTH_REWRITING
        rewrites += compact.plan(store, wanted[store.kind, store.name], is_unfinished, worth)
    for rewrite in rewrites:
        rewrite.check()

    garbage = [path for path in data.manifests() if read_manifest(path).folder.name not in kept]
    garbage += [path for path in data.stages.glob("*/*.partial") if _is_abandoned(path, catalog.is_unfinished)]
    garbage += [path for end in ("lock", "displaced") for path in data.stages.glob(f"*/{DIGEST_GLOB}.{end}")]
    garbage += [*temporaries(data), *expired(data, catalog, time.time_ns(), rules.grace)]
    names = {outputs[run].details.run for run in runs}
    parts = outdated(data, catalog, {build.details.build for build in builds}, names, rules.history)
    former = set[FormerArticle]()
    for output in dropped:
        with suppress(DamagedFile):  # what cannot be read cannot be noted
            former.update(articles_in([output]))
    former.difference_update(articles_in(kept.values()) if former else ())

    result = Collected(outputs=len(dropped), parts=len(parts), items=sum(each.dropped for each in rewrites))
    for name, run in run_folders(data, catalog).items():
        (result.kept_runs if run.path.name in runs else result.dropped_runs).append(name)
    result.shards = sum(len(each.shards) for each in rewrites)
    result.freed = _size([*garbage, *(each.folder for each in dropped)]) + sum(r.size - r.kept for r in rewrites)
    return _Plan(catalog, garbage, dropped, former, parts, rewrites, result)


def temporaries(data: DataDir) -> list[Path]:
    """What killed processes have left half written or half deleted."""
    places = ("", "stages/", "stages/*/", "stages/*/*/", "stages/*/*/*/", "tables/", "tables/*/", "reports/", "runs/")
    found = [path for place in places for path in data.root.glob(f"{place}.{DIGEST_GLOB}.tmp")]
    return found + [path for store in data.stores() for path in compact.leftovers(store)]


def delete(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def _if_there_is_room() -> Iterator[None]:
    """The next gc does what a full disk keeps this one from."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


def _carry_out(data: DataDir, plan: _Plan, rules: Rules) -> None:
    """What needs no room comes first. Manifests go before their folders, so an interruption leaves nothing amiss."""
    catalog, now = plan.catalog, time.time_ns()
    relink(data, catalog)
    delete(plan.garbage)
    for output in plan.outputs:
        if not isinstance(output.details, Ingested | Build):
            remove_folder(output.folder)
    waiting = compact.run_all(plan.rewrites)
    for build in (each for each in plan.outputs if isinstance(each.details, Build)):
        if not is_expired(catalog, at := catalog.replaced_at(build.folder.name), now, rules.grace):
            with _if_there_is_room():
                retire(data, (part for table in BUILD_TABLES for part in table.parts(build.folder)), at)
                ingested = (each for each in plan.outputs if each.folder.name == build.details.ingested)
                retire(data, (part for each in ingested for part in ARTICLES.parts(each.folder)), at)
        remove_folder(build.folder)
    with _if_there_is_room():
        note_former(data, plan.former)
        for output in (each for each in plan.outputs if isinstance(each.details, Ingested)):
            remove_folder(output.folder)
    for rewrite in compact.run_all(waiting):
        plan.result.room_wanted = max(plan.result.room_wanted, rewrite.kept)
        plan.result.freed -= rewrite.size - rewrite.kept
        plan.result.items -= rewrite.dropped
        plan.result.shards -= len(rewrite.shards)
    with _if_there_is_room():
        upgrade_layout(data)
        with Catalog.changing(data) as catalog:
            catalog.runs = {name: run for name, run in catalog.runs.items() if name in plan.result.kept_runs}
            catalog.trials = [name for name in catalog.trials if name in catalog.runs]
        relink(data, catalog)
        retire(data, plan.parts, now)
        merge_executions(data)
    delete(expired(data, catalog, time.time_ns(), rules.grace))
    for partial in data.stages.glob("*/*.partial"):  # the first release's have no time, so they get one
        if not (partial / BEGUN).exists():
            with _if_there_is_room():
                MARKER.write(partial / BEGUN, {"at": now})
