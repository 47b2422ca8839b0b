"""Runs, and rows of `runs` and `stages`, for tests that need no build."""

import dataclasses
import datetime
import json

from pipeline.settings import resolve
from warehouse.tables.schemas import RUNS, STAGES, Execution, Run
from warehouse.tables.table import part_name
from warehouse.trained.runs import RUN_CARD, RunFolder


def note_execution(data, stage, day, **details):
    started = datetime.datetime(2026, 1, day, tzinfo=datetime.UTC)
    counts = {"seconds": 1.0, "computed": 0, "reused": 0, "rejected": 0, "unit": "photos"}
    row = Execution(stage=stage, fingerprint="", started=started, details=json.dumps(details), **counts)
    STAGES.write(data.tables, [row], part_name(f"{started:%Y%m%dT%H%M%S%f}", stage))


def note_run(data, name, preset="tiny", **columns):
    created = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    row = Run(run=name, build=None, preset=preset, created=created, settings="{}", versions="{}", **columns)
    RUNS.write(data.tables, [row], part_name(name))


def make_run(folder, name, created=0, **fields):
    """A run's folder with nothing but its run.json."""
    settings = resolve({"preset": name.partition("-")[0]})
    card = {"run": name, "created": created, "settings": settings.flat(), "input_version": 1, "captions": 1}
    card |= {"decoding_defaults": dataclasses.asdict(settings.decoding), "weights": "", "knowledge": None}
    empty = {key: {} for key in ("local_weights", "hub_revisions", "decoder", "encoders")}
    RUN_CARD.write(RunFolder(folder).card_path, card | empty | fields)
    return RunFolder(folder)
