"""What a build would do and why, found without doing it."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pipeline.runtime.workspace import Workspace
from pipeline.settings import FIELDS
from pipeline.settings.fields import flag
from pipeline.settings.of_run import stored_values
from tasks.engine.graph import estimated_bytes, graph
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from warehouse.stages.manifest import Output


@dataclass(frozen=True)
class StageStatus:
    stage: str
    fresh: bool
    reasons: list[str]
    room: int | None  # estimated bytes, or None if not known yet. The name is a public key of `status --json`


def status(goal: Stage) -> list[StageStatus]:
    tasks = graph(goal)
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
        ingested = _records(goal.clone(Ingest), Path(scratch)) if any(not task.built() for task in tasks) else None
        return [_status(task, ingested) for task in tasks]


def _records(ingest: Ingest, scratch: Path) -> Path | None:
    """The source's records, for sizing the build. Only a small source is read for that."""
    if output := ingest.built():
        return output.folder
    if not ingest.is_small:
        return None
    logging.disable(logging.WARNING)
    try:
        ingest.work(Workspace(scratch, ingest.data, ingest.settings))
    finally:
        logging.disable(logging.NOTSET)
    return scratch


def _status(task: Stage, ingested: Path | None) -> StageStatus:
    if output := task.built():
        published = task.is_published(output)
        return StageStatus(task.task_family, published, [] if published else ["built, but not in the tables"], 0)
    return StageStatus(task.task_family, False, _reasons(task), estimated_bytes(task, ingested) if ingested else None)


def _reasons(task: Stage) -> list[str]:
    if task.not_before:
        return ["forced"]
    waiting = [each.task_family for each in task.requires() if not each.built()]
    if not waiting and (output := task.slot().read()) and task.wants_retry(output):
        return ["some failures may have passed"]
    earlier = task.data.outputs(task.task_family)
    if not earlier:
        return ["never built"]
    settings, inputs = task.own_settings(), {} if waiting else task.inputs()

    def changes(output: Output) -> list[str]:
        was, names = output.recipe, [name for name in FIELDS if name in settings or name in output.recipe.settings]
        old, new = stored_values(was.settings, names), task.settings.flat()
        return [
            *(["a new version of the stage"] if was.version != task.version else []),
            *(f"{flag(name)} was {old[name]!r}, is {new[name]!r}" for name in names if old[name] != new[name]),
            *(f"input changed: {name}" for name, value in inputs.items() if was.inputs.get(name) != value),
        ]

    closest = min(map(changes, earlier), key=len)
    return [*closest, *([f"follows {', '.join(waiting)}"] if waiting else [])] or ["its inputs differ"]
