"""Which run a name means: among the trained runs' folders, and in the tables."""

import json
import logging
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from warehouse import layout
from warehouse.catalog import Catalog, NamedRun, captioned_builds
from warehouse.errors import JoganicError, suggest
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.stages.manifest import OWN_MANIFEST, Build, Output, Trained, read_manifest
from warehouse.tables.history import last_made
from warehouse.tables.schemas import CAPTIONS, RUNS, Run
from warehouse.tables.table import part_keys, part_name
from warehouse.trained.runs import RunFolder

log = logging.getLogger(__name__)
NEWEST_RUN = ""  # As a run's name, this means the newest of all.
_RUN_ID = re.compile(r"-[0-9a-f]{8}$")  # It matches the end of "base-1a2b3c4d".
_USERS_NAME = re.compile(r"\w[\w.-]{0,99}")  # It matches "desk-2026".


def run_folders(data: DataDir, catalog: Catalog) -> dict[str, RunFolder]:
    """Return the trained runs by name, the last used first, followed by the names that users gave them."""
    parent = data.stages / layout.RUNS
    folders = {name: parent / catalog.runs[name] for name in catalog.newest_runs()}
    runs = {name: RunFolder(folder) for name, folder in folders.items() if folder.exists()}
    return runs | {name: RunFolder(parent / named.folder) for name, named in catalog.names.items()}


def run_names(data: DataDir) -> list[str]:
    return list(run_folders(data, Catalog.read(data)))


def find_run(data: DataDir, name: str, *, allow_retracted: bool = False) -> RunFolder:
    """Return the run of this name or in this exported folder.

    A preset's name means its newest run, and NEWEST_RUN the newest of all. Without `allow_retracted`, those two pass
    over a retracted run, which is one that has learned from a forgotten article.
    """
    exported = RunFolder(Path(name).expanduser().resolve())
    if name and exported.card_path.exists():
        return exported
    known = run_folders(data, Catalog.read(data))
    matches = [run for other, run in known.items() if name in (NEWEST_RUN, other, _RUN_ID.sub("", other))]
    if name in known:
        matches = [known[name]]
        if known[name].retraction.exists() and not allow_retracted:
            log.warning("%s has learned from a forgotten article, and may repeat its words. Train a new run.", name)
    elif matches and not allow_retracted:
        matches = [run for run in matches if not run.retraction.exists()] or matches
        matches[0].refuse_if_retracted("be used unless its whole name is given")
    if matches:
        read_manifest(matches[0].path / OWN_MANIFEST).check_sizes()
        return matches[0]
    exported = RunFolder((data.runs / name).resolve())
    if name and exported.card_path.exists():
        return exported
    if known:
        raise JoganicError(f"There is no run {name!r} in {data.root}. {suggest(name, known)}")
    nor_an_export = f", and {name!r} is not an exported one" if name else ""
    raise JoganicError(
        f"{data.root} has no trained run{nor_an_export}. "
        "Train one with `luigi --module tasks TrainDecoder`, or give --data-dir."
    )


def new_run_name(data: DataDir, preset: str, fingerprint: str) -> str:
    """Return an unused name. A recipe that is trained again gets another, since its weights may come out different."""
    name = f"{preset}-{fingerprint[:8]}"
    for attempt in count(1):
        if not RUNS.path(data.tables, part_name(name)).exists():
            break
        name = f"{preset}-{digest(fingerprint, attempt)[:8]}"
    return name


def is_listed(data: DataDir, run: Output[Trained], *, trial: bool) -> bool:
    """Return whether the catalog has this run. Unless a `trial` will do, it must not be listed as one."""
    catalog = Catalog.read(data)
    name = run.details.run
    return catalog.runs.get(name) == run.folder.name and (trial or name not in catalog.trials)


def use_run(data: DataDir, run: Output[Trained], *, trial: bool = False) -> None:
    """List a run as the newest. It is a trial only if it has never been asked for outside an experiment."""
    name = run.details.run
    if is_listed(data, run, trial=trial) and (trial or Catalog.read(data).newest_runs()[0] == name):
        return
    with Catalog.changing(data) as catalog:
        catalog.trials = [other for other in catalog.trials if other != name]
        if trial:
            catalog.trials.append(name)
        catalog.use(name, run.folder.name)


def is_trained_on(run: Output[Trained], build: Output[Build]) -> bool:
    """Return whether a run has learned from just the captions and features that this build has for training."""
    inputs = run.recipe.inputs
    has_same_features = all(inputs.get(kind, version) == version for kind, version in build.cache_versions.items())
    return has_same_features and inputs.get("train and val samples") in build.digests.values()


def check_name(name: str) -> None:
    if not _USERS_NAME.fullmatch(name) or _RUN_ID.search(name):
        raise JoganicError(f"{name!r} cannot name a run. Use letters, digits, dots and dashes, as in desk-2026.")


def name_run(data: DataDir, run: RunFolder, name: str) -> None:
    """Give a run a second name, which keeps it from gc and its rows from being changed."""
    check_name(name)
    if not run.path.is_relative_to(data.stages):
        raise JoganicError(f"{run.path} is not in {data.root}. An exported run goes by its folder.")
    with Catalog.changing(data) as catalog:
        catalog.names[name] = NamedRun(run.path.name, run.name, captioned_builds(data, run.name))


def remove_name(data: DataDir, name: str) -> str:
    """Take a name away, and return the run that had it."""
    with Catalog.changing(data) as catalog:
        if name not in catalog.names:
            raise JoganicError(f"No run has been given the name {name!r}. {suggest(name, catalog.names)}")
        return catalog.names.pop(name).run


def _newest_last(names: Iterable[str], times: dict[str, float]) -> list[str]:
    return sorted(names, key=lambda name: (times.get(name, 0), name))


def _run_row(data: DataDir, name: str) -> Run | None:
    path = RUNS.path(data.tables, part_name(name))
    return next(RUNS.read_part(path)) if path.exists() else None


def name_in_tables(data: DataDir, name: str, build: str | None = None) -> str:
    """Return the value of the column `run` that a user's name means.

    A run that has drafted (this `build`) only under other decoding settings goes by the newest of those names.
    Drafts that were made with `--zero-out` do not count.
    """
    try:
        run = find_run(data, name, allow_retracted=True).name
    except JoganicError:
        if not name:
            raise
        return name  # It may be a baseline, a name such as `RUN+beam_size=4`, or a run that gc has freed.
    drafted = {keys["run"] for keys in map(part_keys, CAPTIONS.parts(data.tables)) if build in (None, keys["build"])}
    if run in drafted:
        return run
    decodings = []
    for drafted_name in drafted:
        row = _run_row(data, drafted_name)
        if row and row.trained_run == run and "zero_out" not in json.loads(row.decoding or "{}"):
            decodings.append(drafted_name)
    if build and not decodings:  # It has not drafted this build at all.
        return name_in_tables(data, name)
    return _newest_last(decodings, last_made(data, "GenerateCaptions", "run"))[-1] if decodings else run


def trained_run(data: DataDir, name: str) -> str | None:
    """Return the trained run behind a name in the tables, or None for a baseline."""
    row = _run_row(data, name)
    return row.trained_run if row else name


def caption_parts(data: DataDir, run: str, split: str | None, guidance: str) -> dict[str, list[Path]]:
    """Return a run's parts of `captions` for each build, the newest build last. With no `split`, take every split."""
    parts = CAPTIONS.parts(data.tables)
    if not parts:
        raise JoganicError(f"{data.root} has no captions. Run ScoreCaptions first, or choose another --data-dir.")
    if not trained_run(data, run):
        guidance = "auto"  # A baseline has no other.
    captions = f"{split} captions" if split else "captions"
    for key, wanted, problem in (
        ("run", run, f"There is no run {run!r} with captions."),
        ("split", split, f"{run} has no captions of the split {split!r}."),
        ("guidance", guidance, f"{run} has no {captions} with the guidance {guidance!r}."),
    ):
        if wanted is not None:
            known = {part_keys(part)[key] for part in parts}
            if wanted not in known:
                raise JoganicError(f"{problem} {suggest(wanted, known)}")
            parts = [part for part in parts if part_keys(part)[key] == wanted]
    builds = _newest_last({part_keys(part)["build"] for part in parts}, last_made(data, layout.BUILDS, "build"))
    return {build: [part for part in parts if part_keys(part)["build"] == build] for build in builds}
