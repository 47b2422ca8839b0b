"""What `joganic runs` and `joganic builds` tell."""

import dataclasses
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from pipeline.settings import FIELDS, resolve
from pipeline.settings.fields import shown
from pipeline.settings.presets import PRESETS
from pipeline.text_tables import aligned, readable_bytes
from warehouse.catalog import BUILDS, Catalog
from warehouse.layout import DataDir
from warehouse.tables.builds import build_rows
from warehouse.tables.lookup import name_in_tables
from warehouse.tables.schemas import RUNS, SCORES, Run, Score
from warehouse.trained.names import run_folders

Listed = dict[str, Any]


def _bytes(folder: Path | None) -> int | None:
    """None once gc has freed it."""
    return (
        sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) if folder and folder.is_dir() else None
    )


def _own_settings(run: Run) -> dict[str, Any]:
    """Those that decide a result, and differ from its preset's."""
    usual = resolve({"preset": run.preset}).flat() if run.preset in PRESETS else {}
    decisive = {name for name, field in FIELDS.items() if field.metadata["fingerprinted"]} | {"warm_start"}
    return {name: x for name, x in json.loads(run.settings).items() if name in decisive and x != usual.get(name)}


def list_runs(data: DataDir) -> list[Listed]:
    """The oldest first. Scores are those of `test` and `auto`, on the current build or else the newest that has any."""
    catalog = Catalog.read(data)
    builds, folders = {row.build: row for row in build_rows(data, catalog)}, run_folders(data, catalog)
    order = {name: (row.published is not None, at) for at, (name, row) in enumerate(builds.items())}
    scores: dict[str, dict[str, list[Score]]] = defaultdict(lambda: defaultdict(list))
    for score in SCORES.read(data.tables):
        if (score.split, score.guidance) == ("test", "auto"):
            scores[score.run][score.build].append(score)
    current = name_in_tables(data, "", catalog.builds[-1].build if catalog.builds else None) if folders else None
    listed = []
    for run in sorted(RUNS.read(data.tables), key=lambda run: (run.trained_run is not None, run.created, run.run)):
        scored_on = max(scores[run.run], key=lambda build: order.get(build, (False, -1)), default=None)
        own, trained_on = scores[run.run][scored_on] if scored_on else [], builds.get(run.build or "")
        listed.append(
            {
                "run": run.run,
                "current": run.run == current,
                "names": [name for name, each in catalog.names.items() if each.run == run.run],
                "preset": run.preset,
                "created": run.created.isoformat(),
                "settings": _own_settings(run),
                "build": run.build,
                "source": trained_on and trained_on.source,
                "train": trained_on and trained_on.train,
                "scored_on": scored_on,
                "scores": {score.metric: score.value for score in own},
                **{
                    name: getattr(own[0], name) if own else None
                    for name in ("samples", "seen_in_training", "with_facts")
                },
                "bytes": _bytes(folder.path if (folder := folders.get(run.trained_run or run.run)) else None),
            }
        )
    return listed


def list_builds(data: DataDir) -> list[Listed]:
    """The oldest first, and the current one last. `bytes` is that of its tables, since builds share their features."""
    outputs = {each.details.build: each for each in data.readable_outputs(BUILDS)}
    return [
        dataclasses.asdict(row)
        | {name: time and time.isoformat() for name, time in (("created", row.created), ("published", row.published))}
        | {
            "reasons": json.loads(row.reasons),
            "bytes": _bytes(outputs[row.build].folder if row.build in outputs else None),
        }
        for row in build_rows(data, Catalog.read(data))
    ]


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _time(text: str | None) -> str:
    return (text or "-")[:16].replace("T", " ")


def _size(size: int | None) -> str:
    return "-" if size is None else readable_bytes(size)


def runs_table(runs: list[Listed]) -> str:
    rows = [["", "run", "made (UTC)", "trained on", "captions", "scored on", "n", "CIDEr", "size", "unlike its preset"]]
    for run in runs:
        is_helped = run["seen_in_training"] or run["with_facts"]
        cider = f"{run['scores']['cider']:.1f}{'!' * bool(is_helped)}" if run["scores"] else "-"
        name = run["run"] + "".join(f" ({name})" for name in run["names"])
        counts = map(_cell, (run["build"] or run["preset"], run["train"], run["scored_on"], run["samples"]))
        settings = " ".join(f"{name}={shown(value)}" for name, value in run["settings"].items())
        rows.append(["*" * run["current"], name, _time(run["created"]), *counts, cider, _size(run["bytes"]), settings])
    return aligned(rows, left=10) + "\n* is the current run. ! was given facts, or was trained on articles of the test."


def builds_table(builds: list[Listed]) -> str:
    counts = ("samples", "train", "val", "test", "rejected", "added", "changed", "lost")
    rows = [["", "build", "current from (UTC)", *counts, "tables", "source"]]
    for each in builds:
        cells = (*(_cell(each[name]) for name in counts), _size(each["bytes"]), _cell(each["source"]))
        rows.append(["*" * each["current"], each["build"], _time(each["published"]), *cells])
    return aligned(rows, left=13) + "\n* is the current build."
