"""The base of every task. Luigi only asks whether an output exists, so the output's name holds a fingerprint."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import luigi

from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings, resolve
from tasks.engine.invocation import Invocation, execute, invoke
from tasks.engine.signals import ending_worker_on_signal
from warehouse.errors import JoganicError
from warehouse.file_digests import FileDigests
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.stages.manifest import D, Details, Output, Recipe, Slot, WorkSummary
from warehouse.stages.publish import has_document, has_parts, publish_document, publish_parts, upgrade_tables
from warehouse.tables.table import Table
from warehouse.trained.runs import RunFolder

Other = TypeVar("Other", bound=Details)


class Stage(luigi.Task, Generic[D]):
    """A task made from settings, as in `BuildFeatures(source="archive", preset="tiny")`.

    A subclass gives its `upstream` tasks, the `groups` of settings and the `inputs` that decide its result,
    and does its `work`. `D` is the type of its output's details.
    """

    options = luigi.DictParameter(description="Internal: the settings given")
    overrides = luigi.DictParameter(default={}, description="Internal: settings that Ablation or Report overrides")
    # Luigi and luigid remember tasks by their parameters. This gives each invocation its own, and dates `--force`.
    invoked = luigi.IntParameter(description="Internal: when the build was asked for")
    goal = luigi.Parameter(significant=False, description="Internal: the task that was asked for")

    _has_just_run = False

    version: ClassVar[int] = 1  # raise it in the commit that changes the stage's output
    item_version: ClassVar[int] = 1  # and this too if its stored items change, which discards them all
    upstream: ClassVar[tuple[type["Stage"], ...]] = ()
    groups: ClassVar[tuple[str, ...]] = ()  # the fields of `Settings` that decide its result
    publishes: ClassVar[tuple[Table[Any], ...]] = ()  # tables whose parts it copies to tables/
    replaceable: ClassVar[tuple[Table[Any], ...]] = ()  # likewise, but another stage may replace these parts
    unit: ClassVar[str] = "photos"
    resumable: ClassVar[bool] = False  # whether `work` can use what an interrupted attempt left in its folder
    kept_fraction: ClassVar[float] = 1.0  # of its `estimated_bytes`, once it has finished
    known: ClassVar[dict[str, type["Stage"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__name__.startswith("_"):
            Stage.known[cls.__name__] = cls

    @classmethod
    @cache  # Luigi searches the whole class for them at every clone, which is much of a build with nothing to do
    def get_params(cls) -> Any:
        return super().get_params()

    @classmethod
    def get_param_values(cls, params: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        # Only the task that the user asked for has plain settings. The others are cloned from it.
        return super().get_param_values(params, args, kwargs if "invoked" in kwargs else invoke(cls, kwargs))

    def __repr__(self) -> str:
        return f"{self.task_family}(preset={self.settings.build.preset})"

    def __getstate__(self) -> dict[str, Any]:
        """Without cached properties, which a spawned worker computes again."""
        cached = {name for name in self.__dict__ if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: value for name, value in self.__dict__.items() if name not in cached}

    # What a subclass defines.

    def check(self) -> None:
        """Raise a JoganicError if a file or setting is plainly wrong. Must be quick."""

    def check_records(self, ingested: Path) -> None:
        """Validate against the ingested records. An error here stops the whole build; one in `work`, its branch."""

    def requires(self) -> list["Stage"]:
        return [self.clone(stage) for stage in self.upstream]

    def inputs(self) -> dict[str, str]:
        """Digests and stamps of what it reads; by default, of all that its upstream stages made. Never reword a key."""
        return {f"{t.task_family}.{name}": value for t in self.requires() for name, value in t.result.digests.items()}

    def watched(self) -> list[Path]:
        """The user's files that `inputs` knows by their content."""
        return []

    def estimated_bytes(self, ingested: Path) -> int:
        return 0

    def work(self, workspace: Workspace) -> WorkSummary[D]:
        """Call the stage's function. Import it here if it loads heavy libraries, so that scheduling stays quick."""
        raise NotImplementedError

    def substitute(self, recipe: Recipe) -> Output[D] | None:
        """An output that will do although its recipe is another, such as one that an earlier release stored."""
        return None

    def wants_retry(self, output: Output[D]) -> bool:
        """Whether running again, on the same inputs, may give more."""
        return False

    @property
    def document(self) -> Path | None:
        """Where its file for people to read is published."""
        return None

    def publish(self, output: Output[D]) -> None:
        publish_parts(self.data, output, (*self.publishes, *self.replaceable), self.invoked)
        if self.document:
            publish_document(output, self.document)

    def is_published(self, output: Output[D]) -> bool:
        parts = has_parts(self.data, output, self.publishes, self.replaceable, self.invoked)
        return parts and (self.document is None or has_document(output, self.document))

    def reused(self, output: Output[D]) -> None:
        """Called when a build finds that it has nothing to do here."""
        self.files.remember(self.watched())

    # What a subclass uses.

    @cached_property
    def settings(self) -> Settings:
        return resolve({**self.options, **self.overrides})

    @cached_property
    def data(self) -> DataDir:
        return DataDir.at(self.settings.build.data_dir)

    @property
    def files(self) -> FileDigests:
        return FileDigests(self.data)

    @cached_property
    def given_run(self) -> RunFolder | None:
        return RunFolder(Path(self.settings.selection.run)) if self.settings.selection.run else None

    @cached_property
    def invocation(self) -> Invocation:
        goal = self.clone(Stage.known[self.goal], overrides={})
        return Invocation(self) if goal == self else goal.invocation

    @cached_property
    def lineage(self) -> str:
        """The same for two tasks of one build that will have the same output. It is known before anything runs."""
        return digest(self.task_family, self.own_settings(), [task.lineage for task in self.requires()])

    @property
    def not_before(self) -> int:
        """Outputs older than this do not count."""
        return self.invocation.forced_at(self)

    def own_settings(self) -> dict[str, Any]:
        return dict(pair for group in self.groups for pair in getattr(self.settings, group).fingerprinted().items())

    def recipe(self) -> Recipe:
        return Recipe(stage=self.task_family, version=self.version, settings=self.own_settings(), inputs=self.inputs())

    def slot(self) -> Slot:
        return self.data.slot(self.recipe())

    def built(self) -> Output[D] | None:
        """The output, if it and all before it are up to date."""
        if "_output" not in self.__dict__:  # once found it holds for this build, which saves walking the graph again
            if not all(task.built() for task in self.requires()):
                return None
            output = (slot := self.slot()).read() or self.substitute(slot.recipe)
            if output is None or output.finished < self.not_before or self.wants_retry(output):
                return None
            output.check_sizes()
            self._output: Output[D] = output
        return self._output

    @property
    def result(self) -> Output[D]:
        if (output := self.built()) is None:
            raise JoganicError(f"The output of {self.task_family} vanished during the build. Run it again.")
        return output

    def of(self, stage: type["Stage[Other]"]) -> Output[Other]:
        """The finished output of an earlier stage of this build."""
        return self.clone(stage).result

    # What Luigi calls.

    def complete(self) -> bool:
        if self._has_just_run:  # Luigi asks once more, by when a waiting gc may have had its turn
            self._has_just_run = False
            return True
        self.invocation.begin()  # Luigi's first question, and it has no earlier hook
        output = self.built()
        done = output is not None and self.is_published(output) and all(task.complete() for task in self.requires())
        if output and done:
            self.reused(output)
            self.invocation.finished(self)
        return done

    def run(self) -> None:
        slot = self.slot()
        with ending_worker_on_signal(), slot.lock():
            upgrade_tables(self.data)
            self.files.remember(self.watched())
            # It may be built after all: by another process, or because its inputs were redone to the same digests.
            if self.built() is None:
                self.invocation.preflight()
                self._output = execute(self, slot)
            self.publish(self.result)
        self._has_just_run = self.invocation.is_goal(self)
        self.invocation.finished(self)
