"""The base of every task. Luigi only asks whether an output exists, so the output's name holds a fingerprint."""

import datetime
import gc
import logging
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import luigi
from luigi.cmdline_parser import CmdlineParser

from pipeline.settings import Settings, resolve
from pipeline.settings.fields import Group
from pipeline.settings.of_run import options_with
from pipeline.support.disk import check_room
from pipeline.support.runtime.compute_missing import Computed, Input, Job, Result, fill
from pipeline.support.runtime.cores import share_cores
from tasks.engine.options import given_options
from warehouse.errors import JoganicError, suggest
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.stages.lease import join_lease, leave_lease
from warehouse.stages.manifest import Output, Recipe, Slot, WorkSummary
from warehouse.stages.publish import log_stage
from warehouse.trained.runs import RunFolder, find_run

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore

log = logging.getLogger(__name__)
_checked_builds: set[int] = set()  # by when they were asked for


class Stage(luigi.Task):
    """A task made from settings, as in `BuildFeatures(source="archive", preset="tiny")`.

    A subclass gives its `upstream` tasks, the `groups` of settings and the `inputs` that decide its result,
    and does its `work`.
    """

    options = luigi.DictParameter(description="Internal: the settings given")
    changes = luigi.DictParameter(default={}, description="Internal: what the task asked for lays over those settings")
    # Luigi and luigid remember tasks by their parameters. This gives each build its own, and dates `--force`.
    invoked = luigi.IntParameter(description="Internal: when the build was asked for")
    goal = luigi.Parameter(significant=False, description="Internal: the task that was asked for")

    version: ClassVar[int] = 1  # raise it in the commit that changes the stage's output
    item_version: ClassVar[int] = 1  # and this too if its stored items change, which discards them all
    upstream: ClassVar[tuple[type["Stage"], ...]] = ()
    unit: ClassVar[str] = "photos"
    resumable: ClassVar[bool] = False  # whether `work` can use what an interrupted attempt left in its folder
    lasting: ClassVar[float] = 1.0  # the share of its `room` that is still taken when it has finished
    known: ClassVar[dict[str, type["Stage"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Stage.known[cls.__name__] = cls

    @classmethod
    def get_param_values(cls, params: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if "invoked" not in kwargs:  # the task that the user asked for, from which the others are cloned
            try:
                options = {**given_options(), **{name: str(value) for name, value in kwargs.items()}}
                kwargs = {"options": cls._checked(options), "invoked": time.time_ns(), "goal": cls.__name__}
                share_cores(luigi.interface.core().workers)
            except JoganicError as error:
                if CmdlineParser.get_instance() is None:
                    raise
                raise SystemExit(f"ERROR: {error}") from None
        return super().get_param_values(params, args, kwargs)

    @classmethod
    def _checked(cls, options: dict[str, str]) -> dict[str, str]:
        """Stop before any work if a setting or file is wrong for this task or one that it needs."""
        build = resolve({name: value for name, value in options.items() if name in ("data_dir", "preset")}).build
        data = DataDir.at(build.data_dir)
        data.check()
        # A preset's name means its newest run, which this very build may change. So fix now which is meant.
        options |= {
            name: str(find_run(data, options[name]).path) for name in ("run", "warm_start") if options.get(name)
        }
        if options.get("run"):
            options = options_with(RunFolder(Path(options["run"])), options)
        settings = resolve(options)
        for name in _forced(settings):
            if name not in Stage.known:
                raise JoganicError(f"--force names no task {name!r}. {suggest(name, Stage.known)}")
        for task in cls(options=options, invoked=0, goal=cls.__name__).graph():
            task.check()
        return options

    def __repr__(self) -> str:
        return f"{self.task_family}(preset={self.settings.build.preset})"

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker finds out afresh whatever this process has cached."""
        cached = {name for name in self.__dict__ if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: value for name, value in self.__dict__.items() if name not in cached}

    @cached_property
    def settings(self) -> Settings:
        return resolve({**self.options, **self.changes})

    @cached_property
    def data(self) -> DataDir:
        return DataDir.at(self.settings.build.data_dir)

    @cached_property
    def given_run(self) -> RunFolder | None:
        return RunFolder(Path(self.settings.selection.run)) if self.settings.selection.run else None

    @property
    def not_before(self) -> int:
        """Results older than this do not count: the start of the build if this stage is forced, else 0."""
        return int(self.invoked) if self.task_family in _forced(self.settings) else 0

    # What a subclass defines.

    def check(self) -> None:
        """Raise a JoganicError if a file or setting is plainly wrong. Must be quick."""

    def check_records(self, ingested: Path) -> None:
        """Likewise, once the records are known. A failed task does not stop those beside it, and this does."""

    def groups(self) -> tuple[Group, ...]:
        return ()

    def inputs(self) -> dict[str, str]:
        """Digests and stamps of what the stage reads. By default, all that its upstream stages produced."""
        return {
            f"{task.task_family}.{name}": value
            for task in self.requires()
            for name, value in task.result.digests.items()
        }

    def room(self, ingested: Path) -> int:
        """About how many bytes the stage would add for these records."""
        return 0

    def work(self, folder: Path) -> WorkSummary:
        """Write the stage's files into `folder`. Import heavy libraries here, so that scheduling stays instant."""
        raise NotImplementedError

    def publish(self, output: Output) -> None:
        """Show a finished output in the data directory's tables."""

    def is_published(self, output: Output) -> bool:
        return True

    # The shared mechanism.

    def requires(self) -> list["Stage"]:
        return [self.clone(stage) for stage in self.upstream]

    def graph(self) -> list["Stage"]:
        """This task and all that it needs, each after its own requirements, and once however many variants share it."""
        return self._graph

    @cached_property
    def _graph(self) -> list["Stage"]:
        return [*joint_graph(self.requires()), self]

    @cached_property
    def lineage(self) -> str:
        """The same for two tasks of a build that will have the same output."""
        return digest(self.task_family, self.own_settings(), [task.lineage for task in self.requires()])

    @property
    def whole_build(self) -> list["Stage"]:
        return self.clone(Stage.known[self.goal], changes={}).graph()

    @property
    def is_trial(self) -> bool:
        """Whether it is an experiment, whose result must not take the place of that of the user's own settings."""
        return bool(self.changes) and self.lineage != self.clone(changes={}).lineage

    def of(self, stage: type["Stage"]) -> Output:
        """The finished output of an earlier stage of this build."""
        return self.clone(stage).result

    def own_settings(self) -> dict[str, Any]:
        return {name: value for group in self.groups() for name, value in group.fingerprinted().items()}

    def recipe(self) -> Recipe:
        return Recipe(stage=self.task_family, version=self.version, settings=self.own_settings(), inputs=self.inputs())

    def latest(self) -> Output | None:
        """The newest output with the same settings, whose items a new one would reuse."""
        if self.not_before:
            return None
        wanted, outputs = (self.version, self.own_settings()), self.data.outputs(self.task_family)
        return next((each for each in outputs if (each.recipe.version, each.recipe.settings) == wanted), None)

    def latest_store(self, kind: str) -> "ItemStore[Any] | None":
        latest = self.latest()
        return self.data.store(kind, latest.stores[kind]) if latest else None

    def fill(
        self,
        folder: Path,
        store: "ItemStore[Result]",
        inputs: Callable[[], Iterable[tuple[str, Input]]],
        job: Job[Input, Result],
        description: str,
        unit: str = "",
    ) -> Computed:
        return fill(folder, store, inputs, job, description, unit or self.unit, self.settings.build.cluster)

    def slot(self) -> Slot:
        return self.data.slot(self.recipe())

    def built(self) -> Output | None:
        """The output, if it and all before it are up to date."""
        if "_output" not in self.__dict__:  # once found it holds for this build, which spares walking the graph again
            if not all(task.built() for task in self.requires()):
                return None
            output = self.slot().read()
            if output is None or output.finished < self.not_before:
                return None
            self._output: Output = output
        return self._output

    @property
    def result(self) -> Output:
        output = self.built()
        if output is None:
            raise JoganicError(f"The output of {self.task_family} vanished during the build. Run it again.")
        return output

    def complete(self) -> bool:
        join_lease(self.data.lease, self.invoked)
        output = self.built()
        done = output is not None and self.is_published(output) and all(task.complete() for task in self.requires())
        if done and self.goal == self.task_family:
            leave_lease(self.invoked)
        return done

    def run(self) -> None:
        slot = self.slot()
        with slot.lock():
            # It may be built after all: by another process, or because its inputs were redone to the same digests.
            if self.built() is None:
                self._execute(slot)
            self.publish(self.result)
        if self.goal == self.task_family:
            leave_lease(self.invoked)

    def _check_whole_build(self) -> None:
        """Once the records are known, stop if they do not suit a later task, or what remains cannot fit."""
        graph = [] if self.invoked in _checked_builds else self.whole_build
        if ingested := next((task.built() for task in graph if task.task_family == "Ingest"), None):
            for task in graph:
                task.check_records(ingested.folder)
            check_room(self.data, room_needed([task for task in graph if not task.built()], ingested.folder))
            _checked_builds.add(self.invoked)

    def _execute(self, slot: Slot) -> None:
        self._check_whole_build()
        log.info("%s: started", self.task_family)
        started, clock = datetime.datetime.now(datetime.UTC), time.monotonic()
        outcome = self.work(slot.begin(resume=self.resumable and not self.not_before))
        seconds = time.monotonic() - clock
        self._output = slot.finish(outcome, [task.result for task in self.requires()])
        log_stage(self.data, self._output, started, seconds, self.unit)
        counts = f"{outcome.computed:,} {self.unit} computed, {outcome.reused:,} reused, {outcome.rejected:,} rejected"
        log.info("%s: %s, in %.1f s", self.task_family, counts, seconds)
        gc.collect()  # with one worker the next stage runs in this process, and models hold cycles


def joint_graph(goals: Iterable[Stage]) -> list[Stage]:
    return list({task.lineage: task for goal in goals for task in goal.graph()}.values())


def room_needed(tasks: Iterable[Stage], ingested: Path) -> int:
    rooms = [(task.room(ingested), task.lasting) for task in tasks]
    return int(
        sum(room * lasting for room, lasting in rooms)
        + max((room * (1 - lasting) for room, lasting in rooms), default=0)
    )


def _forced(settings: Settings) -> list[str]:
    return [name.strip() for name in settings.build.force.split(",") if name.strip()]
