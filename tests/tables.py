"""Rows of `runs` and `stages`, for tests that need no build."""

import datetime
import json

from warehouse.tables.parts import part_name
from warehouse.tables.schemas import RUNS, STAGES, Execution, Run


def note_execution(data, stage, day, **details):
    started = datetime.datetime(2026, 1, day, tzinfo=datetime.UTC)
    counts = {"seconds": 1.0, "computed": 0, "reused": 0, "rejected": 0, "unit": "photos"}
    row = Execution(stage=stage, fingerprint="", started=started, details=json.dumps(details), **counts)
    STAGES.write(data.tables, [row], part_name(f"{started:%Y%m%dT%H%M%S%f}", stage))


def note_run(data, name, preset="tiny", **columns):
    created = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    row = Run(run=name, build=None, preset=preset, created=created, settings="{}", versions="{}", **columns)
    RUNS.write(data.tables, [row], part_name(name))
