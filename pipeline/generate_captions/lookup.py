"""Finding a run's captions in the tables, with a useful message where there are none."""

from pathlib import Path

from pipeline.score_baselines.baselines import BASELINES
from pipeline.settings.templates import AUTO, guidance_name
from warehouse.errors import JoganicError, suggest
from warehouse.layout import DataDir
from warehouse.tables.parts import part_keys
from warehouse.tables.schemas import CAPTIONS
from warehouse.trained.runs import find_run


def _parts(data: DataDir) -> dict[Path, dict[str, str]]:
    """Each part with its keys, the newest last."""
    paths = sorted(CAPTIONS.parts(data.tables), key=lambda path: path.stat().st_mtime_ns)
    return {path: part_keys(path) for path in paths}


def name_in_tables(data: DataDir, name: str, build: str | None = None) -> str:
    """A run that has captioned (this `build`) only under other decoding settings goes by the newest of those."""
    try:
        run = find_run(data, name).name
    except JoganicError:
        if not name:
            raise
        return name  # a baseline, a decoding variant, or a run that has been collected
    names = (keys["run"] for keys in _parts(data).values() if build in (None, keys["build"]))
    own = [each for each in names if each.partition("+")[0] == run and "zero_out=" not in each]
    return own[-1] if own and run not in own else run


def caption_parts(data: DataDir, run: str, split: str | None, guidance: str) -> dict[str, list[Path]]:
    """The run's parts of `captions` for each build, the newest build last. Without a `split`, those of any."""
    parts = _parts(data)
    if not parts:
        raise JoganicError(f"{data.root} has no captions. Run ScoreCaptions first, or choose another --data-dir.")
    guidance = AUTO if run in BASELINES else guidance_name(guidance)
    for key, wanted, lacking in (
        ("run", run, f"There is no run {run!r} with captions."),
        ("split", split, f"{run} has no captions of the split {split!r}."),
        ("guidance", guidance, f"{run} has no {split + ' ' if split else ''}captions with the guidance {guidance!r}."),
    ):
        known = {keys[key] for keys in parts.values()}
        if wanted is not None and wanted not in known:
            raise JoganicError(f"{lacking} {suggest(wanted, known)}")
        parts = {path: keys for path, keys in parts.items() if wanted in (None, keys[key])}
    builds: dict[str, list[Path]] = {}
    for path, keys in parts.items():
        builds[keys["build"]] = [*builds.pop(keys["build"], []), path]
    return builds
