"""A thread pool shared between queues, so that a slow queue (such as a slow host) delays only its own work."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def run_fairly(
    queues: Iterable[str], take: Callable[[str], Item | None], do: Callable[[Item], Value], threads: int, per_queue: int
) -> Iterator[tuple[Item, Value]]:
    """Yield (item, do(item)) as each finishes. A free thread goes to the least busy queue, up to `per_queue` threads.

    `take` returns a queue's next item, or an empty value when there is none. It is called in this thread only.
    """
    load: Counter[str] = Counter()  # running items of each queue; `by_load[n]` holds the unfinished queues with n
    by_load: list[OrderedDict[str, None]] = [OrderedDict.fromkeys(queues), *(OrderedDict() for _ in range(per_queue))]
    running: dict[Future[Value], tuple[str, Item]] = {}
    finished: SimpleQueue[Future[Value]] = SimpleQueue()

    def change_load(queue: str, step: int) -> None:
        if queue in by_load[load[queue]]:
            del by_load[load[queue]][queue]
            load[queue] += step
            by_load[load[queue]][queue] = None
            # Put it first: staying with a host reuses its open connection and its cached robots.txt.
            by_load[load[queue]].move_to_end(queue, last=False)

    pool = ThreadPoolExecutor(threads)
    try:
        while True:
            while len(running) < threads and (least_busy := next(filter(None, by_load[:per_queue]), None)):
                queue = next(iter(least_busy))
                if item := take(queue):
                    change_load(queue, 1)
                    future = pool.submit(do, item)
                    running[future] = queue, item
                    future.add_done_callback(finished.put)
                else:
                    del least_busy[queue], load[queue]
            if not running:
                return
            future = finished.get()
            queue, done = running.pop(future)
            change_load(queue, -1)
            yield done, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after Ctrl-C, save what is finished without waiting
