"""The loop that every item stage shares: compute the keys that a store lacks.

What every stage's function is given.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from more_itertools import chunked

from pipeline.runtime.cluster import connect
from pipeline.runtime.progress import progress
from pipeline.settings import Settings
from pipeline.settings.fields import Group
from warehouse.hashing import digest, digest_bytes
from warehouse.layout import DataDir
from warehouse.stages.manifest import WorkSummary

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore

Input = TypeVar("Input")
Result = TypeVar("Result")
_In = TypeVar("_In", contravariant=True)
_Out = TypeVar("_Out", covariant=True)


class Job(Protocol[_In, _Out]):
    """A frozen, picklable description of some work. It loads its model when first called, in the calling process.

    If it has a `runs_on`, which names its hardware, that goes into the stage's figures.
    """

    @property
    def chunk_size(self) -> int: ...
    def __call__(self, inputs: Sequence[_In], /) -> Iterable[_Out]: ...


def compute_missing(
    folder: Path,
    store: "ItemStore[Result]",
    inputs: Callable[[], Iterable[tuple[str, Input]]],
    job: Job[Input, Result],
    description: str,
    unit: str,
    cluster: str = "",
) -> WorkSummary:
    """Store `job`'s result for each (key, input) whose key is missing, and list the keys in the stage's `folder`.

    `inputs` is read twice: to count, then to do.
    """
    from warehouse.items.keys import key_array, write_keys

    with store.exclusive():
        keys = key_array(key for key, _ in inputs())
        write_keys(folder, store.kind, store.name, keys)
        missing, cache_version = ~store.has(keys), store.cache_version()
        count = int(missing.sum())

        def pending() -> Iterator[tuple[str, Input]]:
            for key, value in inputs():
                if missing[at := keys.searchsorted(key.encode())]:
                    missing[at] = False
                    yield key, value

        used: set[str] = set()
        if count:
            with progress(description, count, unit) as advance:
                if cluster:
                    used = _on_cluster(_WorkerJob(store, job), pending(), count, cluster, advance)
                else:
                    used = _compute(store, pending(), job, advance)
    return WorkSummary(
        digests={store.kind: digest(cache_version, digest_bytes(keys.tobytes()))},
        computed=count,
        reused=len(keys) - count,
        stores={store.kind: store.name},
        cache_versions={store.kind: cache_version},
        figures={"hardware": "; ".join(sorted(used))} if used else {},
    )


@dataclass(frozen=True)
class _WorkerJob:
    """What a cluster's worker does with a group of inputs. Results go to the store and never over the network."""

    store: "ItemStore[Any]"
    job: Job[Any, Any]

    def __call__(self, pairs: list[tuple[str, Any]]) -> set[str]:
        return _compute(self.store, pairs, self.job, lambda count: None)


def _on_cluster(
    job: _WorkerJob, pairs: Iterable[tuple[str, Any]], count: int, address: str, advance: Callable[[int], object]
) -> set[str]:
    used: set[str] = set()
    with connect(address, str(job.store.folder)) as cluster, cluster.remote(job) as do:
        groups = chunked(pairs, cluster.batch_size(count, job.job.chunk_size))
        for group, hardware in cluster.in_turn(groups, do):
            used |= hardware
            advance(len(group))
    job.store.refresh()
    return used


def _compute(
    store: "ItemStore[Result]",
    pairs: Iterable[tuple[str, Input]],
    job: Job[Input, Result],
    advance: Callable[[int], object],
) -> set[str]:
    with store.writer() as writer:
        for chunk in chunked(pairs, job.chunk_size):
            for (key, _), result in zip(chunk, job([value for _, value in chunk]), strict=True):
                writer.put(key, result)
            advance(len(chunk))
    return {where} if (where := getattr(job, "runs_on", None)) else set()


if TYPE_CHECKING:
    from warehouse.items.store import ItemStore

KeyedInputs = Callable[[], Iterable[tuple[str, Any]]]  # streams each item's key, with what it is computed from


@dataclass(frozen=True)
class Workspace:
    folder: Path  # where the stage writes its output
    data: DataDir
    settings: Settings
    item_version: int = 1
    not_before: int = 0  # with `--force`, items older than this are computed again

    def store(self, kind: str, group: Group, *identity: object) -> "ItemStore[Any]":
        """The store for the items of this model and these settings."""
        return self.data.store(kind, group.store_name(self.item_version, *identity), self.not_before)

    def compute(
        self, store: "ItemStore[Any]", inputs: KeyedInputs, job: Job[Any, Any], doing: str, unit: str
    ) -> WorkSummary:
        return compute_missing(self.folder, store, inputs, job, doing, unit, self.settings.build.cluster)
