"""The loop that every item stage shares: compute the keys that a store lacks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Protocol, TypeVar

from pipeline.progress import progress
from warehouse.hashing import SetDigest
from warehouse.stages import Outcome

if TYPE_CHECKING:
    from warehouse.items import ItemStore

Input = TypeVar("Input")
Result = TypeVar("Result")
_In = TypeVar("_In", contravariant=True)
_Out = TypeVar("_Out", covariant=True)


class Job(Protocol[_In, _Out]):
    """A frozen, picklable description of some work. It loads its model when first called, in the calling process."""

    @property
    def chunk_size(self) -> int: ...
    def __call__(self, inputs: Sequence[_In], /) -> Iterable[_Out]: ...


@dataclass(frozen=True)
class Filled:
    computed: int
    reused: int
    digest: str  # of the set of keys, and of the store

    def outcome(self, kind: str, store: str, **details: object) -> Outcome:
        return Outcome(
            digests={kind: self.digest},
            computed=self.computed,
            reused=self.reused,
            stores={kind: store},
            details=details,
        )


def chunked(values: Iterable[Input], size: int) -> Iterator[list[Input]]:
    stream = iter(values)
    while chunk := list(islice(stream, size)):
        yield chunk


def fill(
    store: "ItemStore[Result]",
    inputs: Callable[[], Iterable[tuple[str, Input]]],
    job: Job[Input, Result],
    description: str,
    unit: str,
    cluster: str = "",
) -> Filled:
    """Store `job`'s result for each (key, input) whose key is missing. `inputs` is read twice: to count, then to do."""
    with store.exclusive():
        keys = {key for key, _ in inputs()}
        wanted = SetDigest()
        wanted.add(store.folder.name)
        for key in keys:
            wanted.add(key)
        missing = {key for key in keys if key not in store}
        filled = Filled(len(missing), len(keys) - len(missing), wanted.hex())
        del keys

        def pending() -> Iterator[tuple[str, Input]]:
            for key, value in inputs():
                if key in missing:
                    missing.remove(key)
                    yield key, value

        if missing:
            with progress(description, filled.computed, unit) as advance:
                compute(store, pending(), job, advance)
    return filled


def compute(
    store: "ItemStore[Result]",
    pairs: Iterable[tuple[str, Input]],
    job: Job[Input, Result],
    advance: Callable[[int], object],
) -> None:
    with store.writer() as writer:
        for chunk in chunked(pairs, job.chunk_size):
            for (key, _), result in zip(chunk, job([value for _, value in chunk]), strict=True):
                writer.put(key, result)
            advance(len(chunk))
