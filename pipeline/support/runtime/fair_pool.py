"""Sharing threads between hosts, so that a slow one holds up only its own photos."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

Work = TypeVar("Work")
Done = TypeVar("Done")


def run_fairly(
    lanes: Iterable[str], take: Callable[[str], Work | None], do: Callable[[Work], Done], threads: int, width: int
) -> Iterator[tuple[Work, Done]]:
    """Yield work as it is finished. A free thread goes to the least busy lane, and no lane gets more than `width`.

    `take` gives a lane's next work, or nothing when it has run out. It is called in this thread only.
    """
    load: Counter[str] = Counter()
    by_load: list[OrderedDict[str, None]] = [OrderedDict.fromkeys(lanes), *(OrderedDict() for _ in range(width))]
    running: dict[Future[Done], tuple[str, Work]] = {}
    finished: SimpleQueue[Future[Done]] = SimpleQueue()

    def shift(lane: str, step: int) -> None:
        if lane in by_load[load[lane]]:
            del by_load[load[lane]][lane]
            load[lane] += step
            by_load[load[lane]][lane] = None
            # Staying with a host uses the connection that is open and the robots.txt that was read.
            by_load[load[lane]].move_to_end(lane, last=False)

    pool = ThreadPoolExecutor(threads)
    try:
        while True:
            while len(running) < threads and (idlest := next(filter(None, by_load[:width]), None)):
                lane = next(iter(idlest))
                if work := take(lane):
                    shift(lane, 1)
                    future = pool.submit(do, work)
                    running[future] = lane, work
                    future.add_done_callback(finished.put)
                else:
                    del idlest[lane], load[lane]
            if not running:
                return
            future = finished.get()
            lane, ended = running.pop(future)
            shift(lane, -1)
            yield ended, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after Ctrl-C, saving what is finished must not wait
