"""What a stage's function is given, and the loop that computes the items that a store lacks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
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

Input = TypeVar("Input", contravariant=True)
Result = TypeVar("Result", covariant=True)
Pairs = Iterable[tuple[str, Any]]  # Each pair is an item's key, and the input that the item is computed from.
KeyedInputs = Callable[[], Pairs]  # It streams the same pairs at every call.


class Job(Protocol[Input, Result]):
    """Computes one item for each input, and is given `chunk_size` inputs at a time.

    A job is a frozen dataclass, so that it can be sent to a worker, and it loads its model when it is first called.
    If it has a `runs_on`, which names its hardware, that goes into the stage's figures.
    """

    @property
    def chunk_size(self) -> int: ...

    def __call__(self, inputs: Sequence[Input], /) -> Iterable[Result]: ...


@dataclass(frozen=True)
class Workspace:
    folder: Path  # The stage writes its output here.
    data: DataDir
    settings: Settings
    item_version: int = 1
    not_before: int = 0  # With `--force`, items that are older than this time are computed again. 0 keeps them all.

    def store(self, kind: str, group: Group, *identity: object) -> "ItemStore[Any]":
        """Return the store for the items that a model of this `identity` makes under this `group` of settings."""
        return self.data.store(kind, group.store_name(self.item_version, *identity), self.not_before)

    def compute(
        self, store: "ItemStore[Any]", inputs: KeyedInputs, job: Job[Any, Any], doing: str, unit: str
    ) -> WorkSummary:
        return compute_missing(self.folder, store, inputs, job, doing, unit, self.settings.build.cluster)


def compute_missing(
    folder: Path,
    store: "ItemStore[Any]",
    inputs: KeyedInputs,
    job: Job[Any, Any],
    doing: str,
    unit: str,
    cluster: str = "",
) -> WorkSummary:
    """Store the result of `job` for each input whose key the store lacks, and list all the keys in `folder`.

    `doing` and `unit` label the progress, as in "Encoding" and "photos". `cluster` is an address, or "" to work here.
    """
    from warehouse.items.store import key_array, write_keys

    with store.exclusive():
        keys = key_array(key for key, _ in inputs())
        write_keys(folder, store.kind, store.name, keys)  # Written first, the keys guard the items from gc.
        cache_version = store.cache_version()
        is_missing = ~store.has(keys)
        count = int(is_missing.sum())

        def missing_pairs() -> Iterator[tuple[str, Any]]:
            for key, value in inputs():
                index = keys.searchsorted(key.encode())
                if is_missing[index]:
                    is_missing[index] = False  # A key may come more than once.
                    yield key, value

        hardware: set[str] = set()
        if count:
            with progress(doing, count, unit) as advance:
                if cluster:
                    hardware = _compute_on_cluster(store, job, missing_pairs(), count, cluster, advance)
                else:
                    hardware = _compute(store, job, missing_pairs(), advance)
    return WorkSummary(
        digests={store.kind: digest(cache_version, digest_bytes(keys.tobytes()))},
        computed=count,
        reused=len(keys) - count,
        stores={store.kind: store.name},
        cache_versions={store.kind: cache_version},
        figures={"hardware": "; ".join(sorted(hardware))} if hardware else {},
    )


def _compute(
    store: "ItemStore[Any]", job: Job[Any, Any], pairs: Pairs, advance: Callable[[int], object] = lambda count: None
) -> set[str]:
    """Compute and store the items in this process. Return the name of the job's hardware in a set, if it has one."""
    with store.writer() as writer:
        for chunk in chunked(pairs, job.chunk_size):
            items = job([value for _, value in chunk])
            for (key, _), item in zip(chunk, items, strict=True):
                writer.put(key, item)
            advance(len(chunk))
    runs_on = getattr(job, "runs_on", None)
    return {runs_on} if runs_on else set()


def _compute_on_cluster(
    store: "ItemStore[Any]", job: Job[Any, Any], pairs: Pairs, count: int, address: str, advance: Callable[[int], Any]
) -> set[str]:
    """Have the workers compute the items. They write to the store themselves, so no item travels over the network."""
    hardware: set[str] = set()
    with connect(address, str(store.folder)) as cluster, cluster.remote(partial(_compute, store, job)) as compute:
        groups = chunked(pairs, cluster.batch_size(count, job.chunk_size))
        for group, worker_hardware in cluster.map_unordered(groups, compute):
            hardware |= worker_hardware
            advance(len(group))
    store.refresh()
    return hardware
