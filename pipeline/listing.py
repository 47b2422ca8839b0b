"""Lists a data directory's runs and builds, for `joganic runs` and `joganic builds`."""

import dataclasses
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from pipeline.settings import FIELDS, resolve
from pipeline.settings.fields import shown
from pipeline.settings.presets import PRESETS
from pipeline.text_tables import aligned, readable_bytes
from warehouse.catalog import Catalog
from warehouse.layout import BUILDS, DataDir
from warehouse.tables.builds import build_rows
from warehouse.tables.schemas import RUNS, SCORES, BuildRow, Run, Score
from warehouse.trained.names import name_in_tables, run_folders

Entry = dict[str, Any]  # one run or build, with the keys that `--json` prints


def _folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _unlike_preset(run: Run) -> dict[str, Any]:
    """Return the run's settings that decide a result and differ from its preset's."""
    defaults = resolve({"preset": run.preset}).flat() if run.preset in PRESETS else {}
    # The name in `warm_start` is not fingerprinted, since a recipe holds the digest of that run's weights instead.
    decisive = {name for name, field in FIELDS.items() if field.metadata["fingerprinted"]} | {"warm_start"}
    settings = json.loads(run.settings)
    return {name: value for name, value in settings.items() if name in decisive and value != defaults.get(name)}


def _newest_scores(data: DataDir, builds: list[BuildRow]) -> dict[str, list[Score]]:
    """Return each run's scores for the split `test` and the guidance `auto`, on the newest build that has such scores.

    `builds` come oldest first. Any that is not `published`, such as an experiment's, counts as older than the rest.
    """
    newest_last = sorted(builds, key=lambda row: row.published is not None)
    rank_of = {row.build: rank for rank, row in enumerate(newest_last)}
    by_run_and_build = defaultdict(list)
    for score in sorted(SCORES.read(data.tables), key=lambda score: rank_of.get(score.build, -1)):
        if score.split == "test" and score.guidance == "auto":
            by_run_and_build[score.run, score.build].append(score)
    return {run: scores for (run, _), scores in by_run_and_build.items()}  # a newer build replaces an older one


def list_runs(data: DataDir) -> list[Entry]:
    """List the baselines and imports, and then the trained runs, the oldest first."""
    catalog = Catalog.read(data)
    builds = {row.build: row for row in build_rows(data, catalog)}
    folders = run_folders(data, catalog)
    scores_of = _newest_scores(data, list(builds.values()))
    current_build = next((name for name, row in builds.items() if row.current), None)
    current_run = name_in_tables(data, "", current_build) if folders else None  # No name means the newest run.
    entries = []
    for run in sorted(RUNS.read(data.tables), key=lambda run: (run.trained_run is not None, run.created, run.run)):
        trained_on = builds.get(run.build or "")
        scores = scores_of.get(run.run, [])
        score = scores[0] if scores else None  # all of them have the same build and counts
        folder = folders.get(run.trained_run or run.run)
        entry = {
            "run": run.run,
            "current": run.run == current_run,
            "names": [name for name, named in catalog.names.items() if named.run == run.run],
            "preset": run.preset,
            "created": run.created.isoformat(),
            "settings": _unlike_preset(run),
            "build": run.build,
            "source": trained_on and trained_on.source,
            "train": trained_on and trained_on.train,
            "scored_on": score and score.build,
            "scores": {score.metric: score.value for score in scores},
            "samples": score and score.samples,
            "seen_in_training": score and score.seen_in_training,
            "with_facts": score and score.with_facts,
            "bytes": folder and _folder_bytes(folder.path),
        }
        entries.append(entry)
    return entries


def list_builds(data: DataDir) -> list[Entry]:
    """List the oldest first and the current one last. `bytes` counts only its tables, since builds share features."""
    sizes = {output.details.build: _folder_bytes(output.folder) for output in data.readable_outputs(BUILDS)}
    entries = []
    for row in build_rows(data, Catalog.read(data)):
        entry = dataclasses.asdict(row)
        entry["created"] = row.created.isoformat()
        entry["published"] = row.published and row.published.isoformat()
        entry["reasons"] = json.loads(row.reasons)
        entry["bytes"] = sizes.get(row.build)
        entries.append(entry)
    return entries


def _cell(entry: Entry, key: str) -> str:
    value = entry[key]
    if key == "current":
        return "*" if value else ""
    if value is None:
        return "-"
    if key in ("created", "published"):
        return value[: len("YYYY-MM-DD HH:MM")].replace("T", " ")
    if key == "bytes":
        return readable_bytes(value)
    return f"{value:,}" if isinstance(value, int) else value


def runs_table(runs: list[Entry]) -> str:
    """Return the runs as text. The "facts" of its footnote are a who, when or where that a draft was given."""
    rows = [["", "run", "made (UTC)", "trained on", "captions", "scored on", "n", "CIDEr", "size", "unlike its preset"]]
    for run in runs:
        name = " ".join([run["run"], *(f"({name})" for name in run["names"])])
        cider = f"{run['scores']['cider']:.1f}" if run["scores"] else "-"
        if run["seen_in_training"] or run["with_facts"]:
            cider += "!"
        origin = [_cell(run, "created"), run["build"] or run["preset"], _cell(run, "train")]
        scored = [_cell(run, "scored_on"), _cell(run, "samples"), cider]
        settings = " ".join(f"{name}={shown(value)}" for name, value in run["settings"].items())
        rows.append([_cell(run, "current"), name, *origin, *scored, _cell(run, "bytes"), settings])
    table = aligned(rows, left=len(rows[0]))
    return table + "\n* is the current run. ! was given facts, or was trained on articles of the test."


def builds_table(builds: list[Entry]) -> str:
    counts = ("samples", "train", "val", "test", "rejected", "added", "changed", "lost")
    rows = [["", "build", "current from (UTC)", *counts, "tables", "source"]]
    for build in builds:
        rows.append([_cell(build, key) for key in ("current", "build", "published", *counts, "bytes", "source")])
    return aligned(rows, left=len(rows[0])) + "\n* is the current build."
