"""Work on a dask.distributed cluster whose workers see the same data directory."""

import copyreg
import dataclasses
import io
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from warehouse.errors import JoganicError

Work = TypeVar("Work")
_CONNECT_SECONDS = 15
_LARGEST_GROUP = 2048  # inputs sent at once; a lost worker costs at most one group
_GROUPS_A_WORKER = 4

# On a worker: each running stage's task, unpickled once so that its model is loaded once.
_tasks: dict[str, Callable[[Any], Any]] = {}
_busy = threading.Lock()  # one group at a time: a model uses all of the worker's cores


class _Pickler(pickle.Pickler):
    """Sends a dataclass's fields without what it has cached, such as this machine's device or a loaded model."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) or not (dataclasses.is_dataclass(value) and hasattr(value, "__dict__")):
            return NotImplemented
        state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return copyreg.__newobj__, (type(value),), state  # type: ignore[attr-defined]


def _packed(value: object) -> bytes:
    """As plain bytes, which dask passes on without looking inside."""
    packed = io.BytesIO()
    _Pickler(packed).dump(value)
    return packed.getvalue()


def _perform(token: str, task: bytes, work: bytes) -> Any:
    with _busy:
        if token not in _tasks:
            _tasks[token] = pickle.loads(task)
        return _tasks[token](pickle.loads(work))


def _forget(token: str) -> None:
    _tasks.pop(token, None)


def _sees(path: str) -> bool:
    return Path(path).exists()


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self.workers = max(1, len(client.nthreads()))

    def group_size(self, inputs: int, least: int) -> int:
        return max(least, min(_LARGEST_GROUP, inputs // (self.workers * _GROUPS_A_WORKER)))

    @contextmanager
    def doing(self, task: Callable[[Work], Any]) -> Iterator[Callable[[Work], Any]]:
        """Yield a function that has a worker do `task` and waits for it. If the worker dies, another takes over."""
        token, packed = uuid.uuid4().hex, _packed(task)
        try:
            yield lambda work: self._client.submit(_perform, token, packed, _packed(work), pure=False).result()
        finally:
            with suppress(OSError):
                self._client.run(_forget, token, on_error="ignore")


@contextmanager
def connect(address: str, shared: str) -> Iterator[Cluster]:
    """The cluster at `address`, each of whose workers must see the folder `shared`."""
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
        if blind := [worker for worker, sees in client.run(_sees, shared, on_error="ignore").items() if not sees]:
            raise JoganicError(f"The worker {blind[0]} cannot see {shared}. Mount it there under the same path.")
        yield Cluster(client)
