"""Which run a name means, and which is the newest."""

import re
from itertools import count
from pathlib import Path

from warehouse.catalog import RUNS, Catalog, Name, captioned_builds
from warehouse.errors import JoganicError, suggest
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.links import relink
from warehouse.stages.manifest import OWN_MANIFEST, Build, Output, Trained, read_manifest
from warehouse.tables import schemas
from warehouse.tables.parts import part_name
from warehouse.trained.runs import RunFolder


def run_folders(data: DataDir, catalog: Catalog) -> dict[str, RunFolder]:
    """Trained runs, the last used first, and then the names given to them."""
    own = {name: catalog.runs[name] for name in catalog.newest_runs()}
    runs = {name: RunFolder(data.stages / RUNS / folder) for name, folder in own.items()}
    named = {name: RunFolder(data.stages / RUNS / each.folder) for name, each in catalog.names.items()}
    return {name: run for name, run in runs.items() if run.path.exists()} | named


def run_names(data: DataDir) -> list[str]:
    return list(run_folders(data, Catalog.read(data)))


def find_run(data: DataDir, name: str) -> RunFolder:
    """The run of this name or in this exported folder. A preset's name means its newest run; no name, the newest."""
    if name and (given := RunFolder(Path(name).expanduser().resolve())).card_path.exists():
        return given
    known = run_folders(data, Catalog.read(data))
    newest = (run for run in known if not name or re.fullmatch(re.escape(name) + "-[0-9a-f]{8}", run))
    if found := name if name in known else next(newest, None):
        read_manifest(known[found].path / OWN_MANIFEST).check_sizes()
        return known[found]
    if name and RunFolder(data.runs / name).card_path.exists():  # an export that was put there
        return RunFolder((data.runs / name).resolve())
    if not known:
        raise JoganicError(
            f"{data.root} has no trained run{f', and {name!r} is not an exported one' if name else ''}. "
            "Train one with `luigi --module tasks TrainDecoder`, or give --data-dir."
        )
    raise JoganicError(f"There is no run {name!r} in {data.root}. {suggest(name, known)}")


def new_run_name(data: DataDir, preset: str, fingerprint: str) -> str:
    """A recipe that is trained again gets another name, since its weights may differ from those behind the old rows."""
    names = (f"{preset}-{(digest(fingerprint, again) if again else fingerprint)[:8]}" for again in count())
    return next(name for name in names if not schemas.RUNS.path(data.tables, part_name(name)).exists())


def is_listed(data: DataDir, run: Output[Trained], *, trial: bool) -> bool:
    catalog, name = Catalog.read(data), run.details.run
    return catalog.runs.get(name) == run.folder.name and (trial or name not in catalog.trials)


def use_run(data: DataDir, run: Output[Trained], *, trial: bool = False) -> None:
    """List it, as the newest. It is a trial only if it has never been asked for outside an ablation."""
    name, before = run.details.run, Catalog.read(data)
    if is_listed(data, run, trial=trial) and (trial or before.newest_runs()[0] == name):
        return
    with Catalog.changing(data) as catalog:
        catalog.trials = [each for each in catalog.trials if each != name] + [name] * trial
        catalog.use(name, run.folder.name)
    relink(data, catalog)


def is_trained_on(run: Output[Trained], build: Output[Build]) -> bool:
    """Whether it has learned from just the captions that this build has for training."""
    return run.recipe.inputs.get("train and val samples") in build.digests.values()


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name) or re.search(r"-[0-9a-f]{8}$", name):
        raise JoganicError(f"{name!r} cannot name a run. Use letters, digits, dots and dashes, as in desk-2026.")


def name_run(data: DataDir, run: RunFolder, name: str) -> None:
    """Give a run a second name, which keeps it from being collected, and its rows from being changed."""
    check_name(name)
    if not run.path.is_relative_to(data.stages):
        raise JoganicError(f"{run.path} is not in {data.root}. An exported run goes by its folder.")
    with Catalog.changing(data) as catalog:
        catalog.names[name] = Name(run.path.name, run.name, captioned_builds(data, run.name))
    relink(data, catalog)


def remove_name(data: DataDir, name: str) -> str:
    """Return the run that had it."""
    with Catalog.changing(data) as catalog:
        if name not in catalog.names:
            raise JoganicError(f"No run has been given the name {name!r}. {suggest(name, catalog.names)}")
        removed = catalog.names.pop(name)
    relink(data, catalog)
    return removed.run
