"""Questions about a task's place among the others."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warehouse.errors import JoganicError
from warehouse.stages.manifest import Output

if TYPE_CHECKING:
    from tasks.engine.stage import Stage


def graph(*goals: "Stage") -> list["Stage"]:
    """The `goals` and all that they need, each after its requirements, and once however many variants share it."""
    found: dict[str, Stage] = {}

    def visit(task: "Stage") -> None:
        if task.lineage not in found:
            for needed in task.requires():
                visit(needed)
            found[task.lineage] = task

    for goal in goals:
        visit(goal)
    return list(found.values())


def is_trial(task: "Stage") -> bool:
    """Whether it is an ablation's variant, whose result must not replace that of the user's own settings."""
    return bool(task.overrides) and task.lineage != task.clone(overrides={}).lineage


def latest(task: "Stage") -> Output | None:
    """The newest output with the same settings, whose items a new one would reuse."""
    wanted, outputs = (
        (task.version, task.own_settings()),
        [] if task.not_before else task.data.outputs(task.task_family),
    )
    return next((each for each in outputs if (each.recipe.version, each.recipe.settings) == wanted), None)


def stored_items(task: "Stage", kind: str) -> Any:
    """The store of that output, or an empty mapping."""
    return task.data.store(kind, output.stores[kind]) if (output := latest(task)) else {}


def estimated_bytes(task: "Stage", ingested: Path) -> int | None:
    """None if a model's config cannot be had, as on a machine that only trains on the cache."""
    with suppress(JoganicError):
        return task.estimated_bytes(ingested)
    return None


def needed_bytes(tasks: Iterable["Stage"], ingested: Path) -> int:
    """What the tasks keep, plus the most that any one of them needs only while it runs."""
    sizes = [(estimated_bytes(task, ingested) or 0, task.kept_fraction) for task in tasks]
    temporary = max((size * (1 - kept) for size, kept in sizes), default=0)
    return int(sum(size * kept for size, kept in sizes) + temporary)
