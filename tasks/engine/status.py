"""What a build would do and why, found without doing it."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pipeline.settings.fields import flag
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from warehouse.stages.manifest import Output


@dataclass(frozen=True)
class StageStatus:
    stage: str
    fresh: bool
    reasons: list[str]
    room: int | None  # bytes that it would add; None until the source has been read


def status(goal: Stage) -> list[StageStatus]:
    graph = goal.graph()
    with tempfile.TemporaryDirectory(prefix="joganic-") as scratch:
        ingested = _records(goal.clone(Ingest), Path(scratch)) if any(not task.built() for task in graph) else None
        return [_status(task, ingested) for task in graph]


def _records(ingest: Ingest, scratch: Path) -> Path | None:
    """The source's records, for sizing the build. Only a small source is read for that."""
    if output := ingest.built():
        return output.folder
    if not ingest.is_small:
        return None
    logging.disable(logging.WARNING)
    try:
        ingest.work(scratch)
    finally:
        logging.disable(logging.NOTSET)
    return scratch


def _status(task: Stage, ingested: Path | None) -> StageStatus:
    if output := task.built():
        published = task.is_published(output)
        return StageStatus(task.task_family, published, [] if published else ["built, but not in the tables"], 0)
    return StageStatus(task.task_family, False, _reasons(task), task.room(ingested) if ingested else None)


def _reasons(task: Stage) -> list[str]:
    if task.not_before:
        return ["forced"]
    waiting = [each.task_family for each in task.requires() if not each.built()]
    earlier = task.data.outputs(task.task_family)
    if not earlier:
        return ["never built"]
    settings, inputs = task.own_settings(), {} if waiting else task.inputs()

    def changes(output: Output) -> list[str]:
        was = output.recipe
        return [
            *(["a new version of the stage"] if was.version != task.version else []),
            *(
                f"{flag(k)} was {was.settings.get(k)!r}, is {v!r}"
                for k, v in settings.items()
                if was.settings.get(k) != v
            ),
            *(f"input changed: {name}" for name, value in inputs.items() if was.inputs.get(name) != value),
        ]

    closest = min(map(changes, earlier), key=len)
    return [*closest, *([f"follows {', '.join(waiting)}"] if waiting else [])] or ["its inputs differ"]
