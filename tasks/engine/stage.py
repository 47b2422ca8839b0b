"""The base class of every task.

Luigi only asks whether a task's output exists. So an output is named by a fingerprint of all that decides it, and a
change to any of that makes it missing.
"""

import datetime
import gc
import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import luigi
from luigi.cmdline_parser import CmdlineParser

from pipeline.disk_estimates import check_free_space
from pipeline.runtime.cores import explaining_lack_of_memory, share_cores
from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings, resolve
from tasks.engine.options import build_options, given_options
from tasks.engine.process import ending_worker_on_signal
from warehouse.atomic import join_lease, leave_lease
from warehouse.errors import JoganicError, suggest
from warehouse.file_digests import FileDigests
from warehouse.hashing import digest
from warehouse.layout import INGEST, VECTORS, DataDir
from warehouse.stages.manifest import D, Details, Output, Recipe, Slot, WorkSummary, blaming_damage
from warehouse.stages.publish import has_document, has_parts, log_stage, publish_document, publish_parts
from warehouse.tables.table import Table
from warehouse.trained.runs import RunFolder
from warehouse.upkeep.upgrade import upgrade

log = logging.getLogger(__name__)
Other = TypeVar("Other", bound=Details)


class Stage(luigi.Task, Generic[D]):
    """A task that is made from settings, as in `BuildFeatures(source="archive", preset="tiny")`.

    A subclass names its `upstream` tasks, and the `groups` of settings and the `inputs` that decide its result. It then
    does its `work`. `D` is the type of its output's details. The task that the user asked for is the goal.
    """

    given = luigi.DictParameter(significant=False, description="Internal: the settings as the user gave them")
    options = luigi.DictParameter(description="Internal: those settings, with each run's name made its folder")
    overrides = luigi.DictParameter(default={}, description="Internal: settings that Ablation or Report overrides")
    # Luigi and luigid remember tasks by their parameters. This time keeps builds apart.
    # `--force` also passes over the outputs that are older than it.
    invoked = luigi.IntParameter(description="Internal: when the build was asked for")
    goal = luigi.Parameter(significant=False, description="Internal: the task that was asked for")

    version: ClassVar[int] = 1  # Raise it in the commit that changes the stage's output.
    item_version: ClassVar[int] = 1  # Raise this too if its stored items change. That discards them all.
    upstream: ClassVar[tuple[type["Stage"], ...]] = ()
    groups: ClassVar[tuple[str, ...]] = ()  # The fields of `Settings` that decide its result.
    publishes: ClassVar[tuple[Table[Any], ...]] = ()  # The tables whose parts it copies to tables/.
    replaceable: ClassVar[tuple[Table[Any], ...]] = ()  # It copies these too, but another stage may replace them.
    unit: ClassVar[str] = "photos"  # What its counts of computed, reused and rejected things are of.
    resumable: ClassVar[bool] = False  # True if `work` can use what an interrupted attempt left in its folder.
    kept_fraction: ClassVar[float] = 1.0  # The share of its `estimated_bytes` that stays once it has finished.
    known: ClassVar[dict[str, type["Stage"]]] = {}  # Every task, by name.

    _output: Output[D] | None = None
    # Only the goal uses these three.
    _has_begun = False
    _has_checked_records = False
    _has_just_run = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__name__.startswith("_"):
            Stage.known[cls.__name__] = cls

    def __repr__(self) -> str:
        return f"{self.task_family}(preset={self.settings.build.preset})"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties, which a spawned worker computes again."""
        cached = {name for name in self.__dict__ if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: value for name, value in self.__dict__.items() if name not in cached}

    # A subclass defines these.

    def check(self) -> None:
        """Raise a JoganicError if a file or setting is plainly wrong. This must be quick."""

    def check_records(self, ingested: Path) -> None:
        """Raise a JoganicError if the records do not suit this task. That stops the build before any long work."""

    def requires(self) -> list["Stage"]:
        return [self.clone(stage) for stage in self.upstream]

    def own_settings(self) -> dict[str, Any]:
        """Return the settings that decide its result."""
        settings: dict[str, Any] = {}
        for group in self.groups:
            settings |= getattr(self.settings, group).fingerprinted()
        return settings

    def inputs(self) -> dict[str, str]:
        """Return digests of what it reads, by default of all that its upstream stages made.

        The keys are part of the fingerprint, so renaming one would make every user rebuild the stage.
        """
        inputs: dict[str, str] = {}
        for task in self.requires():
            inputs |= {f"{task.task_family}.{name}": value for name, value in task.result.digests.items()}
        return inputs

    def watched(self) -> list[Path]:
        """Return the user's files that `inputs` knows by their content."""
        return []

    def estimated_bytes(self, ingested: Path) -> int:
        """Return the most disk that it will need. `ingested` is the folder of Ingest's output."""
        return 0

    def work(self, workspace: Workspace) -> WorkSummary[D]:
        """Call the stage's function. Import it here if it loads heavy libraries, so that scheduling stays quick."""
        raise NotImplementedError

    def find_substitute(self, recipe: Recipe) -> Output[D] | None:
        """Return the output of another recipe that holds all that this one would give."""
        return None

    def wants_retry(self, output: Output[D]) -> bool:
        """Return whether running again, on the same inputs, may give more."""
        return False

    @property
    def document(self) -> Path | None:
        """Where its file for people to read is published."""
        return None

    def publish(self, output: Output[D]) -> None:
        """Copy the output to where users look for it: tables/ and reports/."""
        publish_parts(self.data, output, (*self.publishes, *self.replaceable), self.invoked)
        if self.document:
            publish_document(output, self.document)

    def is_published(self, output: Output[D]) -> bool:
        if self.document and not has_document(output, self.document):
            return False
        return has_parts(self.data, output, self.publishes, self.replaceable, self.invoked)

    def reused(self, output: Output[D]) -> None:
        """A build calls this when it finds that it has nothing to do here."""
        self.file_digests.remember(self.watched())

    # A subclass uses these.

    @cached_property
    def settings(self) -> Settings:
        return resolve({**self.options, **self.overrides})

    @cached_property
    def data(self) -> DataDir:
        return DataDir.at(self.settings.build.data_dir)

    @property
    def file_digests(self) -> FileDigests:
        return FileDigests(self.data)

    @cached_property
    def given_run(self) -> RunFolder | None:
        return RunFolder(Path(self.settings.selection.run)) if self.settings.selection.run else None

    @cached_property
    def goal_task(self) -> "Stage":
        return self.clone(Stage.known[self.goal], overrides={})

    @cached_property
    def lineage(self) -> str:
        """A digest that two tasks of one build share if they will have the same output. It needs nothing to run."""
        return digest(self.task_family, self.own_settings(), [task.lineage for task in self.requires()])

    @property
    def is_trial(self) -> bool:
        """True for an experiment's variant, whose result must not replace that of the user's own settings."""
        return bool(self.overrides) and self.lineage != self.clone(overrides={}).lineage

    @property
    def forced_at(self) -> int:
        """When the build was asked for, if `--force` names this task; or else 0."""
        return int(self.invoked) if self.task_family in _forced_names(self.settings) else 0

    @property
    def not_before(self) -> int:
        """Outputs that are older than this do not count."""
        return self.forced_at

    def recipe(self) -> Recipe:
        return Recipe(stage=self.task_family, version=self.version, settings=self.own_settings(), inputs=self.inputs())

    def slot(self) -> Slot:
        return self.data.slot(self.recipe())

    def built(self) -> Output[D] | None:
        """Return the output, if it and all before it are up to date. Once found, it holds for the whole build."""
        if self._output is None and all(task.built() for task in self.requires()):
            slot = self.slot()
            output = slot.read() or self.find_substitute(slot.recipe)
            if output and output.finished >= self.not_before and not self.wants_retry(output):
                output.check_sizes()
                self._output = output
        return self._output

    @property
    def result(self) -> Output[D]:
        output = self.built()
        if output is None:
            raise JoganicError(f"The output of {self.task_family} vanished during the build. Run it again.")
        return output

    def of(self, stage: type["Stage[Other]"]) -> Output[Other]:
        """Return the finished output of an earlier stage of this build."""
        return self.clone(stage).result

    def latest(self) -> Output[D] | None:
        """Return the newest output with the same settings, whose items a new one would reuse."""
        if self.not_before:
            return None
        outputs = self.data.outputs(self.task_family)
        return next((output for output in outputs if output.recipe.settings == self.own_settings()), None)

    def stored_items(self, kind: str) -> Any:
        """Return the store of the `latest` output, or an empty mapping."""
        output = self.latest()
        return self.data.store(kind, output.stores[kind]) if output else {}

    def disk_needed(self, ingested: Path) -> int | None:
        """Return `estimated_bytes`, or None if a model's config cannot be had, as on a machine that only trains."""
        with suppress(JoganicError):
            return self.estimated_bytes(ingested)
        return None

    # Luigi calls these.

    @classmethod
    @cache  # Luigi searches the whole class for them at every clone, which is much of a build with nothing to do.
    def get_params(cls) -> Any:
        return super().get_params()

    @classmethod
    def get_param_values(cls, params: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if "invoked" not in kwargs:  # Only the goal is given plain settings. The other tasks are cloned from it.
            kwargs = _goal_parameters(cls, kwargs)
        return super().get_param_values(params, args, kwargs)

    def complete(self) -> bool:
        if self._has_just_run:  # Luigi asks once more, by which time a waiting gc may have had its turn.
            self._has_just_run = False
            return True
        self.goal_task._begin()  # Luigi calls `complete` first, and has no earlier hook.
        output = self.built()
        if output is None or not self.is_published(output) or not all(task.complete() for task in self.requires()):
            return False
        self.reused(output)
        if self.task_family == self.goal:
            leave_lease(self.invoked)
        return True

    def run(self) -> None:
        self.goal_task._begin()
        slot = self.slot()
        with ending_worker_on_signal(), slot.lock():
            self.file_digests.remember(self.watched())
            # It may be built after all: by another process, or because its inputs were redone to the same digests.
            if self.built() is None:
                self.goal_task._check_against_records()
                self._output = self._execute(slot)
            self.publish(self.result)
        if self.task_family == self.goal:
            self._has_just_run = True
            leave_lease(self.invoked)

    def _begin(self) -> None:
        """Bring the data directory up to date, and keep gc away until the goal is finished."""
        if not self._has_begun:
            # An older release knew these files by their stamps, and the upgrade needs their digests.
            knowledge_files = [path for task in graph(self) if task.task_family == VECTORS for path in task.watched()]
            upgrade(self.data, knowledge_files)
            self._has_begun = True
        join_lease(self.data.lease, self.invoked)

    def _check_against_records(self) -> None:
        """Once the records are known, stop if they do not suit some task, or if the work that remains cannot fit."""
        if self._has_checked_records:
            return
        tasks = graph(self)
        ingested = next((task.built() for task in tasks if task.task_family == INGEST), None)
        if ingested:
            for task in tasks:
                task.check_records(ingested.folder)
            check_free_space(self.data, needed_bytes([task for task in tasks if not task.built()], ingested.folder))
            self._has_checked_records = True

    def _folders_read(self) -> list[Path]:
        runs = [Path(run) for run in (self.settings.selection.run, self.settings.training.warm_start) if run]
        return runs + [task.result.folder for task in graph(*self.requires())]

    def _execute(self, slot: Slot) -> Output[D]:
        """Do the work, store its output, and add its row to the table `stages`."""
        log.info("%s: started", self.task_family)
        started = datetime.datetime.now(datetime.UTC)
        clock = time.monotonic()
        folder = slot.begin(resume=self.resumable and not self.forced_at)
        with blaming_damage(self._folders_read), explaining_lack_of_memory():
            summary = self.work(Workspace(folder, self.data, self.settings, self.item_version, self.forced_at))
        seconds = time.monotonic() - clock
        output = slot.finish(summary, [task.result for task in self.requires()])
        log_stage(self.data, output, started, seconds, self.unit)
        counts = f"{output.computed:,} {self.unit} computed, {output.reused:,} reused, {output.rejected:,} rejected"
        log.info("%s: %s, in %.1f s", self.task_family, counts, seconds)
        if seconds > 2:  # A quicker stage has loaded no large model, and collecting would take longer than it did.
            gc.collect()  # With one worker the next stage runs in this process, and models hold cycles.
        return output


def _forced_names(settings: Settings) -> set[str]:
    return {name.strip() for name in settings.build.force.split(",") if name.strip()}


def _goal_parameters(goal: type[Stage], keywords: Mapping[str, object]) -> dict[str, Any]:
    """Return Luigi's parameters for the task that the user asked for. A wrong setting or file stops it here."""
    try:
        given = given_options() | {name: str(value) for name, value in keywords.items()}
        parameters = {"given": given, "options": build_options(given), "invoked": time.time_ns(), "goal": goal.__name__}
        share_cores(luigi.interface.core().workers)
        goal_task = goal(**parameters)
        tasks = graph(goal_task)
        for name in _forced_names(goal_task.settings) - {task.task_family for task in tasks}:
            if name not in Stage.known:
                raise JoganicError(f"--force names no task {name!r}. {suggest(name, Stage.known)}")
            log.warning("--force %s does nothing, since this build does not need that task", name)
        for task in tasks:
            task.check()
    except JoganicError as error:
        if CmdlineParser.get_instance() is None:
            raise
        raise SystemExit(f"ERROR: {error}") from None  # Luigi's command would print a traceback.
    return parameters


def graph(*goals: Stage) -> list[Stage]:
    """Return the goals and all that they need, each after its requirements. A task that variants share comes once."""
    by_lineage: dict[str, Stage] = {}

    def visit(task: Stage) -> None:
        if task.lineage not in by_lineage:
            for required in task.requires():
                visit(required)
            by_lineage[task.lineage] = task

    for goal in goals:
        visit(goal)
    return list(by_lineage.values())


def needed_bytes(tasks: Iterable[Stage], ingested: Path) -> int:
    """Return the disk that the tasks keep, plus the most that any one of them needs only while it runs."""
    kept = temporary = 0.0
    for task in tasks:
        size = task.disk_needed(ingested) or 0
        kept += size * task.kept_fraction
        temporary = max(temporary, size * (1 - task.kept_fraction))
    return int(kept + temporary)
