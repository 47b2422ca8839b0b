"""Finding a run's captions in the tables, with a useful message where there are none."""

import json
from collections.abc import Iterable
from pathlib import Path

from warehouse.errors import JoganicError, suggest
from warehouse.layout import DataDir
from warehouse.tables.history import last_made
from warehouse.tables.parts import part_keys, part_name
from warehouse.tables.schemas import CAPTIONS, RUNS, Run
from warehouse.trained.names import find_run


def _newest_last(data: DataDir, stage: str, key: str, names: Iterable[str]) -> list[str]:
    started = last_made(data, stage, key)
    return sorted(names, key=lambda name: (started.get(name, 0), name))


def _run_row(data: DataDir, name: str) -> Run | None:
    path = RUNS.path(data.tables, part_name(name))
    return next(RUNS.read_part(path)) if path.exists() else None


def name_in_tables(data: DataDir, name: str, build: str | None = None) -> str:
    """A run that has captioned (this `build`) only under other decoding settings goes by the newest of those."""
    try:
        run = find_run(data, name).name
    except JoganicError:
        if not name:
            raise
        return name  # a baseline, a decoding variant, or a run that has been collected
    names = {keys["run"] for keys in map(part_keys, CAPTIONS.parts(data.tables)) if build in (None, keys["build"])}
    rows = () if run in names else filter(None, (_run_row(data, name) for name in names))
    own = [row.run for row in rows if row.trained_run == run and "zero_out" not in json.loads(row.decoding or "{}")]
    return _newest_last(data, "GenerateCaptions", "run", own)[-1] if own else run


def trained_run(data: DataDir, name: str) -> str | None:
    """The decoder behind a name in the tables, or None for a baseline."""
    row = _run_row(data, name)
    return row.trained_run if row else name


def caption_parts(data: DataDir, run: str, split: str | None, guidance: str) -> dict[str, list[Path]]:
    """The run's parts of `captions` for each build, the newest build last. Without a `split`, those of any."""
    parts = {path: part_keys(path) for path in CAPTIONS.parts(data.tables)}
    if not parts:
        raise JoganicError(f"{data.root} has no captions. Run ScoreCaptions first, or choose another --data-dir.")
    guidance = guidance if trained_run(data, run) else "auto"  # a baseline has no other
    for key, wanted, lacking in (
        ("run", run, f"There is no run {run!r} with captions."),
        ("split", split, f"{run} has no captions of the split {split!r}."),
        ("guidance", guidance, f"{run} has no {split + ' ' if split else ''}captions with the guidance {guidance!r}."),
    ):
        known = {keys[key] for keys in parts.values()}
        if wanted is not None and wanted not in known:
            raise JoganicError(f"{lacking} {suggest(wanted, known)}")
        parts = {path: keys for path, keys in parts.items() if wanted in (None, keys[key])}
    builds = _newest_last(data, "BuildFeatures", "build", {keys["build"] for keys in parts.values()})
    return {build: [path for path, keys in parts.items() if keys["build"] == build] for build in builds}
