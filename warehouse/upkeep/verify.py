"""Finding damaged files and, if it may be written, leaving the directory so that the next build redoes just those."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from warehouse.atomic import copy_file
from warehouse.catalog import BUILDS, RUNS, Catalog
from warehouse.formats import DamagedFile
from warehouse.hashing import digest_file
from warehouse.items.shards import check_shard
from warehouse.items.store import Listing
from warehouse.layout import DataDir
from warehouse.links import relink, remove_folder
from warehouse.stages.damage import checksums, damage
from warehouse.stages.inputs import inputs_of, knowledge_outputs
from warehouse.stages.lease import join_lease, leave_lease, sole_lease
from warehouse.stages.manifest import OWN_MANIFEST, Output, Trained, read_manifest
from warehouse.stages.publish import upgrade_layout
from warehouse.tables.records import ARTICLES
from warehouse.tables.schemas import BUILD_TABLES, TABLES
from warehouse.tables.table import is_copy
from warehouse.trained.runs import RunFolder
from warehouse.upkeep.former import FORMER_ARTICLES
from warehouse.upkeep.gc import delete
from warehouse.upkeep.keep import Items

RESTORED = "It is restored from its copy"
REDONE = "Run the build's `luigi` command again, which redoes it"
LOST = "It is removed. Restore it from a backup, or run the `luigi` command that made it"


class Fault(NamedTuple):
    path: Path
    problem: str
    advice: str  # what is left to do once it has been mended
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
    """Later checks rely on what earlier ones have mended."""
    found, holder = Findings(mended=mend and os.access(data.stages, os.W_OK)), time.time_ns()
    for check in (_manifests, _catalog, _shards, _files, _tables, _layout):
        join_lease(data.lease, holder)  # or shards that gc is merging would seem to be lost
        try:
            faults = list(check(data, found))
        finally:
            leave_lease(holder)
        found.faults += faults
        if faults and found.mended:
            with sole_lease(data.lease):
                for fault in faults:
                    fault.mend()
    return found


def _readable(path: Path) -> Output | None:
    with suppress(DamagedFile, FileNotFoundError):
        output = read_manifest(path)
        name = path.parent.name if path.name == OWN_MANIFEST else path.name
        return output if name.startswith(output.recipe.fingerprint) else None
    return None


def _read_catalog(data: DataDir) -> Catalog:
    with suppress(DamagedFile):
        return Catalog.read(data)
    return Catalog()


def _manifests(data: DataDir, found: Findings) -> Iterator[Fault]:
    """Each has two copies: one in its output's folder, and one beside it."""
    named = {each.folder for each in _read_catalog(data).names.values()}
    beside = {path: _readable(path) for path in data.manifests()}
    own = {folder: _readable(folder / OWN_MANIFEST) for folder in data.folders()}
    found.count(*beside, *(folder / OWN_MANIFEST for folder in own))
    for path, output in beside.items():
        twins = [each for each in own.values() if each and each.manifest == path]
        if output is None and len(twins) == 1 and twins[0].files:
            yield Fault(path, "cannot be read", RESTORED, partial(copy_file, twins[0].folder / OWN_MANIFEST, path))
        elif output is None:
            yield Fault(path, "cannot be read", REDONE, path.unlink)
        elif output.folder not in own:
            yield Fault(output.folder, "is missing", REDONE, path.unlink)
        elif own[output.folder] not in (None, output):
            yield Fault(path, "differs from its copy", REDONE, path.unlink)
    copies = {output.folder: path for path, output in beside.items() if output}
    for folder in (folder for folder, output in own.items() if output is None):
        path = folder / OWN_MANIFEST
        if folder in copies:
            yield Fault(path, "cannot be read", RESTORED, partial(copy_file, copies[folder], path))
        elif folder.name in named:
            yield Fault(path, "cannot be read", "It is a named run's. Restore it from a backup")
        else:
            yield Fault(path, "cannot be read", REDONE, partial(remove_folder, folder))


def _catalog(data: DataDir, found: Findings) -> Iterator[Fault]:
    def recover() -> None:
        data.catalog.unlink()
        upgrade_layout(data)

    try:
        Catalog.read(data)
    except DamagedFile:
        yield Fault(
            data.catalog, "cannot be read", "It is made anew. See the runs with `joganic gc --dry-run`", recover
        )


def _shards(data: DataDir, found: Findings) -> Iterator[Fault]:
    for store in data.stores():
        for listing, shard in store.shards():
            found.count(listing, shard)
            try:
                check_shard(shard, Listing.read(listing, shard).checksum)
            except DamagedFile as error:
                yield Fault(error.path, f"is damaged ({error.args[1]})", REDONE, partial(delete, [listing, shard]))
        try:
            store.cache_version()
        except DamagedFile as error:
            yield Fault(error.path, "cannot be read", REDONE, error.path.unlink)


def _twin(data: DataDir, path: Path, checksum: str | None) -> Path | None:
    """A sound copy, among the tables or in another output."""
    others = [data.tables / path.parent.name / path.name, *data.stages.glob(f"*/*/{path.name}")]
    return next((each for each in others if checksum and each.is_file() and digest_file(each) == checksum), None)


def _files(data: DataDir, found: Findings) -> Iterator[Fault]:
    """Of the outputs that something could still use. Of the others, only what `forget` would have to read."""
    catalog, outputs = _read_catalog(data), data.readable_outputs()
    names = {each.folder: name for name, each in catalog.names.items()}

    def drop(output: Output, *paths: Path) -> None:
        with suppress(DamagedFile):
            output.withdraw()
        if output.folder.name not in names:
            delete(paths)
            with Catalog.changing(data) as changed:
                changed.runs = {name: run for name, run in changed.runs.items() if run != output.folder.name}

    for output in outputs:
        name, files = output.folder.name, checksums(output)
        is_found = (beside := _readable(output.manifest)) is not None and beside.folder == output.folder
        if not (is_found or name in (catalog.current, *names, *catalog.runs.values())):
            files = {path: checksum for path, checksum in files.items() if path.exists()}
        found.count(*files)
        advice = REDONE
        if name in names:
            advice = f"Restore it from a backup, or give up its run with `joganic name --remove {names[name]}`"
        damaged = list(damage(files))
        for error in damaged:
            problem, twin = f"is damaged ({error.args[1]})", _twin(data, error.path, files[error.path])
            if twin:
                yield Fault(error.path, problem, RESTORED, partial(copy_file, twin, error.path))
            else:
                yield Fault(error.path, problem, advice, partial(drop, output, error.path))
        if damaged:
            continue
        with suppress(DamagedFile):  # of a listing, on a directory that cannot be mended
            if is_found and not Items(data, [output]).are_stored():
                yield Fault(output.folder, "lacks some of its items", REDONE, output.withdraw)
        if isinstance(output.details, Trained) and name in (*names, *catalog.runs.values()):
            wanted, has_own = RunFolder(output.folder).card.knowledge, (output.folder / "vectors").is_dir()
            if wanted and not has_own and not any(each.is_found() for each in knowledge_outputs(wanted, outputs)[:1]):
                yield Fault(output.folder, "lacks its entity vectors", advice, partial(drop, output))


def _tables(data: DataDir, found: Findings) -> Iterator[Fault]:
    current, outputs = _read_catalog(data).current, data.readable_outputs()
    for table in TABLES.values():
        # The newest output comes last, as ScoreCaptions' part does after GenerateCaptions'.
        makers = [each for each in outputs if table not in BUILD_TABLES or each.folder.name == current]
        if table is ARTICLES:
            builds, makers = [each for each in outputs if each.folder.name == current], []
            with suppress(DamagedFile):  # of a manifest, on a directory that cannot be mended
                makers = [each for build in builds for each in inputs_of(build, outputs)["Ingest"]]
        makers.sort(key=lambda each: each.finished)
        originals = {part.stem: part for each in makers for part in table.parts(each.folder)}
        parts = table.parts(data.tables)
        found.count(*parts)
        faulty = {error.path: f"is damaged ({error.args[1]})" for error in damage(dict.fromkeys(parts))}
        for stem, part in originals.items() if table in BUILD_TABLES else ():
            if not (copy := table.path(data.tables, stem)).exists() or not is_copy(part, copy):
                faulty.setdefault(copy, "is not the current build's")
        for path, problem in faulty.items():
            if path.stem in originals:
                yield Fault(path, problem, RESTORED, partial(_republish, data, originals[path.stem], path))
            else:
                yield Fault(path, problem, LOST, path.unlink)
    for error in damage(dict.fromkeys(FORMER_ARTICLES.parts(data.root))):
        yield Fault(error.path, "cannot be read", "It is removed. Run `joganic gc --thorough`", error.path.unlink)


def _republish(data: DataDir, part: Path, copy: Path) -> None:
    upgrade_layout(data)
    TABLES[copy.parent.name].copy(part, copy)


def _layout(data: DataDir, found: Findings) -> Iterator[Fault]:
    catalog, outputs = _read_catalog(data), {each.folder.name: each for each in data.readable_outputs()}
    if catalog.current is None and catalog.builds:
        yield Fault(
            data.catalog, "names no current build, as after a copy of an earlier release's without links", REDONE
        )
    elif catalog.current is not None and not (data.stages / BUILDS / catalog.current).exists():
        yield Fault(data.stages / BUILDS / catalog.current, "is the current build, and is missing", REDONE)
    elif catalog.current in outputs:
        with suppress(DamagedFile):
            for stage, fits in inputs_of(outputs[catalog.current], outputs.values()).items():
                if not fits:
                    yield Fault(data.stages / stage, "lacks the current build's output", REDONE)
    for name, each in catalog.names.items():
        if not (folder := data.stages / RUNS / each.folder).exists():
            yield Fault(folder, "is missing", f"Restore it, or run `joganic name --remove {name}`")
    if found.mended and data.catalog.exists():
        relink(data, catalog)
