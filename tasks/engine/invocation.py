"""One request for a build: fixing its options, checking it as a whole, and running its stages."""

import datetime
import gc
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import luigi
from luigi.cmdline_parser import CmdlineParser

from pipeline.disk_estimates import check_free_space
from pipeline.runtime.cores import share_cores
from pipeline.runtime.workspace import Workspace
from pipeline.settings import refuse_ineffective, resolve
from pipeline.settings.of_run import options_with
from tasks.engine.graph import graph, needed_bytes
from tasks.engine.options import given_options
from warehouse.errors import JoganicError, suggest
from warehouse.layout import DataDir
from warehouse.stages.damage import blaming_damage
from warehouse.stages.lease import join_lease, leave_lease
from warehouse.stages.manifest import Output, Slot
from warehouse.stages.publish import log_stage
from warehouse.trained.names import find_run
from warehouse.trained.runs import RunFolder

if TYPE_CHECKING:
    from tasks.engine.stage import Stage

log = logging.getLogger(__name__)


def invoke(goal: type["Stage"], keywords: Mapping[str, object]) -> dict[str, Any]:
    """The Luigi parameters of the task that the user asked for. A wrong setting or file stops it before any work."""
    try:
        options = _with_runs({**given_options(), **{name: str(value) for name, value in keywords.items()}})
        if not options.get("run"):
            refuse_ineffective(options)
        share_cores(luigi.interface.core().workers)
        parameters = {"options": options, "invoked": time.time_ns(), "goal": goal.__name__}
        task = goal(**parameters)
        tasks = graph(task)
        for name in task.invocation.forced - {each.task_family for each in tasks}:
            if name not in goal.known:
                raise JoganicError(f"--force names no task {name!r}. {suggest(name, goal.known)}")
            log.warning("--force %s does nothing, since this build does not need that task", name)
        for each in tasks:
            each.check()
    except JoganicError as error:
        if CmdlineParser.get_instance() is None:
            raise
        raise SystemExit(f"ERROR: {error}") from None  # Luigi would print a traceback
    return parameters


def _with_runs(options: dict[str, str]) -> dict[str, str]:
    build = resolve({name: value for name, value in options.items() if name in ("data_dir", "preset")}).build
    data = DataDir.at(build.data_dir)
    data.check()
    # A preset's name means its newest run, which this very build may change. So decide now which is meant.
    options |= {name: str(find_run(data, options[name]).path) for name in ("run", "warm_start") if options.get(name)}
    return options_with(RunFolder(Path(options["run"])), options) if options.get("run") else options


@dataclass
class Invocation:
    """What the tasks of one build share. Each worker process has its own copy."""

    goal: "Stage"
    _checked: bool = False

    @cached_property
    def forced(self) -> set[str]:
        return {name.strip() for name in self.goal.settings.build.force.split(",") if name.strip()}

    def forced_at(self, task: "Stage") -> int:
        """When the build was asked for, if `--force` names the task; else 0."""
        return int(self.goal.invoked) if task.task_family in self.forced else 0

    def begin(self) -> None:
        """Keep gc away until the goal is finished."""
        join_lease(self.goal.data.lease, self.goal.invoked)

    def is_goal(self, task: "Stage") -> bool:
        return bool(task.task_family == self.goal.task_family)

    def finished(self, task: "Stage") -> None:
        if self.is_goal(task):
            leave_lease(self.goal.invoked)

    def preflight(self) -> None:
        """Once the records are known, stop if they do not suit a later task, or if what remains cannot fit."""
        tasks = [] if self._checked else graph(self.goal)
        if ingested := next((task.built() for task in tasks if task.task_family == "Ingest"), None):
            for task in tasks:
                task.check_records(ingested.folder)
            check_free_space(self.goal.data, needed_bytes((t for t in tasks if not t.built()), ingested.folder))
            self._checked = True


def _folders_read(task: "Stage") -> list[Path]:
    runs = (name for name in (task.settings.selection.run, task.settings.training.warm_start) if name)
    return [*map(Path, runs), *(each.result.folder for each in graph(*task.requires()))]


def execute(task: "Stage", slot: Slot) -> Output:
    """Do a task's work, store its output, and add its row to the table `stages`."""
    log.info("%s: started", task.task_family)
    started, clock, forced = datetime.datetime.now(datetime.UTC), time.monotonic(), task.invocation.forced_at(task)
    folder = slot.begin(resume=task.resumable and not forced)
    with blaming_damage(lambda: _folders_read(task)):
        done = task.work(Workspace(folder, task.data, task.settings, task.item_version, forced))
    seconds = time.monotonic() - clock
    output = slot.finish(done, [each.result for each in task.requires()])
    log_stage(task.data, output, started, seconds, task.unit)
    counts = f"{done.computed:,} {task.unit} computed, {done.reused:,} reused, {done.rejected:,} rejected"
    log.info("%s: %s, in %.1f s", task.task_family, counts, seconds)
    if seconds > 2:  # a quicker stage has loaded no large model, and collecting would take longer than it did
        gc.collect()  # with one worker the next stage runs in this process, and models hold cycles
    return output
