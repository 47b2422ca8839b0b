"""Running work on a dask.distributed cluster whose workers see the same data directory."""

import copyreg
import dataclasses
import io
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

from pipeline.text_tables import readable_bytes
from warehouse.errors import JoganicError

Input = TypeVar("Input")
_CONNECT_SECONDS = 15
_MAX_GROUP_SIZE = 2048  # Inputs are sent in groups, and a lost worker costs at most one group.
_GROUPS_PER_WORKER = 4
_MAX_IN_FLIGHT = 2048
_WATCH_SECONDS = 10
MIN_WORKER_BYTES = 4 * 10**9  # This holds spaCy and an encoder below the 80% at which dask pauses a worker.
_MORE_MEMORY = "Start the workers with `--memory-limit 0`, and run the same command again."

# A worker keeps the function of each running stage here, so that its model is loaded only once.
_functions: dict[str, Callable[[Any], Any]] = {}
_busy = threading.Lock()  # A worker does one group at a time, since a model uses all of its cores.


class _Pickler(pickle.Pickler):
    """Pickles a dataclass's fields but not its cached properties, such as this machine's device or a loaded model."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) or not (dataclasses.is_dataclass(value) and hasattr(value, "__dict__")):
            return NotImplemented
        state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return copyreg.__newobj__, (type(value),), state  # type: ignore[attr-defined]


def _pickled(value: object) -> bytes:
    """Return the value as bytes, which dask passes on without inspecting them."""
    packed = io.BytesIO()
    _Pickler(packed).dump(value)
    return packed.getvalue()


def _run_on_worker(key: str, function: bytes, argument: bytes) -> Any:
    with _busy:
        if key not in _functions:
            _functions[key] = pickle.loads(function)
        return _functions[key](pickle.loads(argument))


def _unload(key: str) -> None:
    _functions.pop(key, None)


class Cluster:
    """Sends groups of inputs to the workers, and reports the failures that dask would wait out for ever."""

    def __init__(self, client: Any) -> None:
        self._client = client

    @property
    def workers(self) -> int:
        return max(1, len(self._client.nthreads()))

    def batch_size(self, inputs: int, minimum: int) -> int:
        """Return a size of group that gives each worker several groups of these `inputs`."""
        return max(minimum, min(_MAX_GROUP_SIZE, inputs // (self.workers * _GROUPS_PER_WORKER)))

    def map_unordered(self, groups: Iterator[Input], do: Callable[[Input], Any]) -> Iterator[tuple[Input, Any]]:
        """Yield each group with `do(group)` as it finishes. Two are in flight for each worker that there is now."""
        pool = ThreadPoolExecutor(_MAX_IN_FLIGHT)
        running: dict[Future[Any], Input] = {}
        try:
            while True:
                room = max(0, 2 * self.workers - len(running))
                for group in islice(groups, room):
                    running[pool.submit(do, group)] = group
                if not running:
                    return
                for future in wait(running, _WATCH_SECONDS, FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _result(self, future: Any) -> Any:
        """Wait for a result. A worker that dask has paused keeps its model and never goes on, so that is an error."""
        from distributed import KilledWorker

        while True:
            try:
                return future.result(None if future.done() else _WATCH_SECONDS)
            except KilledWorker:
                raise JoganicError(f"Several workers died on a group, perhaps out of memory. {_MORE_MEMORY}") from None
            except TimeoutError:
                if future.status == "error":  # The function itself raised it, and not our wait.
                    raise
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            if workers and all(worker["status"] == "paused" for worker in workers):
                raise JoganicError(f"dask has paused every worker, for want of memory. {_MORE_MEMORY}")

    @contextmanager
    def remote(self, function: Callable[[Input], Any]) -> Iterator[Callable[[Input], Any]]:
        """Yield a stand-in for `function` that runs it on a worker. If the worker dies, another retries."""
        key = uuid.uuid4().hex
        packed = _pickled(function)

        def run_remotely(argument: Input) -> Any:
            return self._result(self._client.submit(_run_on_worker, key, packed, _pickled(argument), pure=False))

        try:
            yield run_remotely
        finally:
            with suppress(OSError):
                self._client.run(_unload, key, on_error="ignore")


@contextmanager
def connect(address: str, shared: str) -> Iterator[Cluster]:
    """Yield the cluster at `address`, after checking that each worker sees the folder `shared` and has memory."""
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise JoganicError(f"--cluster {address} does not answer ({error}). Start `dask scheduler` there.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=4 * _CONNECT_SECONDS)
        except TimeoutError:
            raise JoganicError(f"--cluster {address} has no worker. Start one with `dask worker {address}`.") from None
        for worker, exists in client.run(os.path.exists, shared, on_error="ignore").items():
            if not exists:
                raise JoganicError(f"The worker {worker} cannot see {shared}. Mount it there under the same path.")
        for worker, facts in client.scheduler_info(n_workers=-1)["workers"].items():
            limit = facts["memory_limit"]
            if limit and limit < MIN_WORKER_BYTES:
                raise JoganicError(
                    f"The worker {worker} may use only {readable_bytes(limit)}, and needs "
                    f"{readable_bytes(MIN_WORKER_BYTES)}. {_MORE_MEMORY}"
                )
        yield Cluster(client)
