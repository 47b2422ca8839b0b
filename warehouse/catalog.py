"""The catalog: which build is current, which builds are kept, and which runs there are.

It is a plain file, since links do not survive every copy. The links `current` and `runs/NAME` only show what it says.
"""

import dataclasses
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from warehouse.atomic import delete, locked, replacing
from warehouse.formats import DamagedFile, Format, parsing
from warehouse.hashing import digest
from warehouse.layout import BUILDS, INGEST, RUNS, DataDir, inputs_of
from warehouse.stages.manifest import MANIFEST, OWN_MANIFEST, Build, Output, read_manifest
from warehouse.tables.schemas import CAPTIONS
from warehouse.tables.table import part_keys, run_of_part
from warehouse.upgrades import catalog_1_to_2

CATALOG = Format("catalog", {1: catalog_1_to_2}, sealed=True)


class Publication(NamedTuple):
    """One time that a build became current."""

    folder: str
    build: str  # Its name in the tables.
    at: int  # In nanoseconds since the epoch.


class NamedRun(NamedTuple):
    """What a user's name for a run holds on to."""

    folder: str
    run: str
    builds: list[str]  # The builds on which it had rows when it was named.


@dataclass(frozen=True)
class KeptBuild:
    """A build that gc keeps until a later build of the same source supersedes it."""

    folder: str
    origin: str  # A digest of the source's path and of the settings that it was read with.
    subset: str  # A digest of `--limit`, `--fold` and `--train-share`, or empty for the whole source.
    for_run: bool  # True if it was built only to be drafted, with `--run`.
    features: list[str]  # Its kinds of feature, and the frozen models behind them.

    @classmethod
    def of(cls, build: Output[Build], ingested: Output, *, for_run: bool = False) -> "KeptBuild":
        origin = digest(ingested.recipe.inputs["source"], ingested.recipe.settings | {"limit": 0})
        subset_settings = (ingested.recipe.settings["limit"], build.recipe.settings)
        input_names = {name.partition(".")[2] for name in build.recipe.inputs}  # Each is written `STAGE.NAME`.
        features = sorted(input_names & build.cache_versions.keys())
        # The entity predictor is no frozen model: it is trained again as the archive grows.
        features += [f"{name} {model}" for name, model in build.details.encoders.items() if name != "entities"]
        subset = digest(subset_settings) if any(subset_settings) else ""
        return cls(build.folder.name, origin, subset, for_run, features)

    def can_supersede(self, earlier: "KeptBuild") -> bool:
        """Return whether it has all an earlier build's features, and is not a subset where that was the whole."""
        if self.subset and not earlier.subset:
            return False
        return set(earlier.features) <= set(self.features)


@dataclass
class Catalog:
    current: str | None = None  # The name of the current build's folder.
    builds: list[Publication] = field(default_factory=list)  # The oldest comes first.
    kept: list[KeptBuild] = field(default_factory=list)  # The oldest comes first.
    runs: dict[str, str] = field(default_factory=dict)  # Each run's folder, by its name. The last used comes last.
    trials: list[str] = field(default_factory=list)  # The runs that only an experiment has asked for.
    names: dict[str, NamedRun] = field(default_factory=dict)

    @classmethod
    def read(cls, data: DataDir) -> "Catalog":
        if not data.catalog.exists():
            return _recover(data)
        content = CATALOG.read(data.catalog)
        with parsing(data.catalog):
            content["builds"] = [Publication(*values) for values in content["builds"]]
            content["kept"] = [KeptBuild(**values) for values in content["kept"]]
            content["runs"] = dict(content["runs"])
            content["names"] = {name: NamedRun(*values) for name, values in content["names"].items()}
            return cls(**content)

    @classmethod
    @contextmanager
    def changing(cls, data: DataDir) -> Iterator["Catalog"]:
        """Yield the catalog under a lock. When the block ends, it is saved and the links follow it."""
        with locked(data.stages / ".catalog.lock", "changing the catalog"):
            catalog = cls.read(data)
            yield catalog
            # The runs are stored as pairs, so that the seal covers their order.
            CATALOG.write(data.catalog, dataclasses.asdict(catalog) | {"runs": list(catalog.runs.items())})
            relink(data, catalog)

    def use(self, run: str, folder: str) -> None:
        """List a run as the newest."""
        self.runs.pop(run, None)
        self.runs[run] = folder

    def newest_runs(self) -> list[str]:
        """Return the runs' names, the last used first. Trials come after all others."""
        last_used_first = list(self.runs)[::-1]
        return sorted(last_used_first, key=lambda run: run in self.trials)

    def replaced_at(self, build: str) -> int:
        """Return when a build, given by its name or its folder's, last stopped being current; or else 0."""
        replaced = 0
        for before, after in pairwise(self.builds):
            if build in (before.folder, before.build) and build not in (after.folder, after.build):
                replaced = after.at
        return replaced

    def has_named_rows(self, part: Path) -> bool:
        """Return whether a table's part holds rows that a named run had when it was named."""
        build = part_keys(part).get("build")
        return any(named.run == run_of_part(part) and build in named.builds for named in self.names.values())


def captioned_builds(data: DataDir, run: str) -> list[str]:
    return sorted({part_keys(part)["build"] for part in CAPTIONS.parts(data.tables) if run_of_part(part) == run})


def _linked_output(data: DataDir, stage: str, link: Path) -> Output | None:
    """Return the output behind a link, or behind the folder that a copy has made of the link."""
    with suppress(OSError, DamagedFile, KeyError):
        folder = link.resolve().name if link.is_symlink() else MANIFEST.read(link / OWN_MANIFEST)["folder"]
        return read_manifest(data.stages / stage / folder / OWN_MANIFEST)
    return None


def relink(data: DataDir, catalog: Catalog) -> None:
    """Make the links show what the catalog says, where the file system has links."""
    run_folders = catalog.runs | {name: named.folder for name, named in catalog.names.items()}
    targets = {data.runs / name: data.stages / RUNS / folder for name, folder in run_folders.items()}
    if catalog.current:
        targets[data.current] = data.stages / BUILDS / catalog.current
    for path in (data.current, *data.runs.glob("[!.]*")):
        if path.is_symlink():
            if path not in targets and path.resolve().is_relative_to(data.stages):
                path.unlink()
        elif _linked_output(data, BUILDS if path == data.current else RUNS, path):
            delete([path])  # A copy has turned the link into a folder, and the original is still there.
    for path, target in targets.items():
        if path.resolve() != target:
            with suppress(OSError), replacing(path) as temporary:
                temporary.symlink_to(os.path.relpath(target, path.parent))


def keep_last_of_each_origin(data: DataDir, catalog: Catalog) -> None:
    """Work out `catalog.kept` from the publications, for a catalog that does not list all the kept builds."""
    builds = {build.folder.name: build for build in data.readable_outputs(BUILDS)}
    ingests = data.readable_outputs(INGEST)
    listed = {entry.folder for entry in catalog.kept}
    kept: dict[str, KeptBuild] = {}
    for folder in (publication.folder for publication in catalog.builds if publication.folder in builds):
        for ingested in inputs_of(builds[folder], ingests)[INGEST][-1:]:
            entry = KeptBuild.of(builds[folder], ingested)
            for earlier in list(kept.values()):
                if earlier.folder not in listed and earlier.origin == entry.origin and entry.can_supersede(earlier):
                    del kept[earlier.folder]
            kept[folder] = entry
    catalog.kept = list(kept.values())


def _recover(data: DataDir) -> Catalog:
    """Bring back what the outputs and the links can tell of a catalog that is missing."""
    catalog = Catalog()
    current = _linked_output(data, BUILDS, data.current)
    if current:
        catalog.current = current.folder.name
    for build in sorted(data.readable_outputs(BUILDS), key=lambda build: (build == current, build.finished)):
        catalog.builds.append(Publication(build.folder.name, build.details.build, build.finished))
    keep_last_of_each_origin(data, catalog)

    linked = {link.name: _linked_output(data, RUNS, link) for link in data.runs.glob("[!.]*")}
    runs = {name: run for name, run in linked.items() if run}
    if not runs:  # The links are gone too. Any run may have had a name, so each gets one.
        for number, run in enumerate(sorted(data.readable_outputs(RUNS), key=lambda run: run.finished), 1):
            runs[f"recovered-{number}"] = runs[run.details.run] = run
    for name in sorted(runs, key=lambda name: runs[name].finished):
        folder, own_name = runs[name].folder.name, runs[name].details.run
        if name == own_name:
            catalog.use(name, folder)
        else:
            catalog.names[name] = NamedRun(folder, own_name, captioned_builds(data, own_name))
    return catalog
