"""Works through a backlog's queues of files and URLs, in this process's threads or on a cluster."""

import os
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from queue import SimpleQueue
from typing import TypeVar

from pipeline.http.fetcher import Fetcher
from pipeline.http.hosts import origin_of
from pipeline.http.replies import HOST_FAILING, THROTTLED, TRANSIENT
from pipeline.photos.backlog import LOCAL, Backlog, PendingPhoto
from pipeline.photos.folder import is_url
from pipeline.photos.prepare import BadPhoto
from pipeline.photos.results import (
    PhotoStore,
    PhotoWriter,
    Result,
    cached_receipt,
    failure_receipt,
    fetch_photo,
    load_file,
    prepare_file,
    save,
)
from pipeline.photos.tar import Member, TarArchive
from pipeline.runtime.cluster import Cluster
from pipeline.settings.source import DownloadSettings
from warehouse.items.photos import OK, Receipt

Job = TypeVar("Job")
Value = TypeVar("Value")
Loader = Callable[[str, int], Result]  # It is given a photo's address, and the side to reduce it to.

_FILE_THREADS = min(2 * (os.cpu_count() or 1), 16)
_FILES_PER_BATCH = 8
_MIN_CLUSTER_BATCH = 16
_FAILURES_OF_AN_OUTAGE = 5
_WORTH_ANOTHER_ROUND = TRANSIENT - {HOST_FAILING}


@dataclass
class Scheduler:
    """Loads the queued photos, stores them, and finishes each one in the backlog."""

    backlog: Backlog
    store: PhotoStore
    writer: PhotoWriter
    settings: DownloadSettings
    advance: Callable[[int], object]  # moves the progress bar
    reused: int = 0  # files that were read again, and turned out to be stored already
    unrequested: Counter[tuple[str, str | None]] = field(default_factory=Counter)  # URLs by their host and the cause
    _round_statuses: Counter[str] = field(default_factory=Counter)

    def read_files(self) -> None:
        self._load_here(partial(load_file, self.store), [LOCAL], _FILES_PER_BATCH, _FILE_THREADS, _FILE_THREADS)

    def fetch_urls(self) -> None:
        with Fetcher(self.settings) as fetcher:
            fetch = partial(fetch_photo, fetcher)
            threads = self.settings.download_threads
            per_host = self.settings.host_connections
            batch_size = 1
            self._in_rounds(lambda: self._load_here(fetch, self.backlog.hosts(), batch_size, threads, per_host))

    def load_on_cluster(self, cluster: Cluster, photo_count: int) -> None:
        """Have the workers load the files and the URLs.

        A host has only one batch running at a time, so that its limit on connections holds across the whole cluster.
        """
        batch_size = cluster.batch_size(photo_count, _MIN_CLUSTER_BATCH)
        threads = 2 * cluster.workers
        take = partial(self.backlog.take, count=batch_size)

        def load(queues: list[str], per_queue: int) -> None:
            with cluster.remote(_WorkerTask(self.store, self.settings)) as run_on_worker:
                for batch, receipts in _run_fairly(queues, take, run_on_worker, threads, per_queue):
                    for photo, receipt in zip(batch, receipts, strict=True):
                        self._finish(photo, receipt)
                    self.advance(len(batch))

        load([LOCAL], per_queue=threads)
        self._in_rounds(lambda: load(self.backlog.hosts(), per_queue=1))

    def read_archive(self, archive: TarArchive) -> None:
        """Read a tar archive from end to end.

        Members are stored as they come, so that an interrupted scan loses nothing. They are matched to the images only
        at the end, since a later member may be a better match.
        """

        def is_cached(member_key: str) -> bool:
            receipt = cached_receipt(self.store, member_key, self.settings)
            if receipt:
                archive.keep_receipt(member_key, receipt)
                self.advance(1)
            return receipt is not None

        def prepare(member: Member) -> Result:
            return prepare_file(self.store, member.content, member.address, self.settings.photo_side)

        members = archive.scan(is_cached)
        results = _run_fairly([LOCAL], lambda _: next(members, None), prepare, _FILE_THREADS, _FILE_THREADS)
        for member, result in results:
            archive.keep_receipt(member.key, save(self.writer, member.key, result))
            self.advance(1)

        while batch := self.backlog.take(LOCAL, 1024):
            for photo in batch:
                receipt = archive.receipt_for(photo.address)
                self.writer.put(Receipt.key(photo.key), receipt.pack())
                self._finish(photo, receipt)

    def _load_here(self, load: Loader, queues: list[str], batch_size: int, threads: int, per_queue: int) -> None:
        """Empty the queues. The pool's threads load the photos, and this thread alone writes to the store."""

        def load_batch(batch: list[PendingPhoto]) -> list[Result]:
            return [load(photo.address, self.settings.photo_side) for photo in batch]

        take = partial(self.backlog.take, count=batch_size)
        for batch, results in _run_fairly(queues, take, load_batch, threads, per_queue):
            for photo, result in zip(batch, results, strict=True):
                self._finish(photo, _save_attempt(self.writer, photo, result))
            self.advance(len(batch))

    def _in_rounds(self, run_round: Callable[[], None]) -> None:
        """Request the URLs, and then the failed ones again, for as long as a round has an outage and brings photos.

        An outage is any throttling, or several transient failures. No round follows one that left a URL unrequested.
        """
        statuses = self._round_statuses
        while True:
            statuses.clear()
            run_round()
            failures = sum(statuses[status] for status in _WORTH_ANOTHER_ROUND)
            had_outage = statuses[THROTTLED] > 0 or failures >= _FAILURES_OF_AN_OUTAGE
            if self.unrequested or not had_outage or statuses[OK] == 0:
                return
            self.backlog.requeue()

    def _finish(self, photo: PendingPhoto, receipt: Receipt) -> None:
        """Finish a photo in the backlog and count it. A URL that is worth another round is also set aside."""
        self.backlog.finish(photo.image, receipt, Receipt.key(photo.key))
        # The store does not show what this stage has written until the writer is closed.
        if receipt.download_key and receipt.download_key in self.store:
            self.reused += 1
        if not is_url(photo.image):
            return
        host = origin_of(photo.image)
        self._round_statuses[receipt.status] += 1
        if _was_never_requested(photo, receipt.status):
            self.unrequested[host, receipt.detail] += 1
        elif receipt.status in _WORTH_ANOTHER_ROUND:
            self.backlog.set_aside(host, photo)


@dataclass(frozen=True)
class _WorkerTask:
    """Runs on a cluster's worker, where it stores a batch of photos from one queue and returns their receipts."""

    store: PhotoStore
    settings: DownloadSettings

    @cached_property
    def _fetcher(self) -> Fetcher:
        return Fetcher(self.settings)

    def __call__(self, batch: list[PendingPhoto]) -> list[Receipt]:
        load: Loader
        if is_url(batch[0].image):
            load = partial(fetch_photo, self._fetcher)
            threads = self.settings.host_connections
        else:
            load = partial(load_file, self.store)
            threads = _FILE_THREADS
        with ThreadPoolExecutor(threads) as pool, self.store.writer() as writer:
            results = pool.map(lambda photo: load(photo.address, self.settings.photo_side), batch)
            return [_save_attempt(writer, photo, result) for photo, result in zip(batch, results, strict=True)]


def _was_never_requested(photo: PendingPhoto, status: str) -> bool:
    """Return whether we had given up on the photo's host before its first request."""
    return status == HOST_FAILING and not photo.tried_before


def _save_attempt(writer: PhotoWriter, photo: PendingPhoto, result: Result) -> Receipt:
    """Save a result. A URL that was never requested leaves no receipt, so that the next build cannot pass over it."""
    if isinstance(result, BadPhoto) and _was_never_requested(photo, result.reason):
        return failure_receipt(result.reason, result.detail)
    return save(writer, photo.key, result)


def _run_fairly(
    queues: list[str], take: Callable[[str], Job | None], run: Callable[[Job], Value], threads: int, per_queue: int
) -> Iterator[tuple[Job, Value]]:
    """Run the jobs of several queues in one pool of threads, and yield each job with its result as it finishes.

    A free thread goes to the least busy queue, up to `per_queue` threads, so that a slow host delays only itself.
    `take` returns a queue's next job, or an empty value if it has none. It is called only in this thread.
    """
    job_counts: Counter[str] = Counter()
    # Entry n is an ordered set of the queues that have n jobs running and may have more waiting.
    queues_by_count: list[OrderedDict[str, None]] = [OrderedDict() for _ in range(per_queue + 1)]
    queues_by_count[0].update(dict.fromkeys(queues))
    running: dict[Future[Value], tuple[str, Job]] = {}
    finished: SimpleQueue[Future[Value]] = SimpleQueue()

    def change_job_count(queue: str, change: int) -> None:
        if queue not in queues_by_count[job_counts[queue]]:  # It has run out of jobs.
            return
        del queues_by_count[job_counts[queue]][queue]
        job_counts[queue] += change
        equally_busy = queues_by_count[job_counts[queue]]
        equally_busy[queue] = None
        equally_busy.move_to_end(queue, last=False)  # Staying with a host reuses its connection and its robots.txt.

    pool = ThreadPoolExecutor(threads)
    try:
        while running or queues_by_count[0]:
            least_busy = next(filter(None, queues_by_count[:per_queue]), None)
            if least_busy and len(running) < threads:
                queue = next(iter(least_busy))
                job = take(queue)
                if job:
                    change_job_count(queue, +1)
                    future = pool.submit(run, job)
                    running[future] = (queue, job)
                    future.add_done_callback(finished.put)
                else:
                    del least_busy[queue], job_counts[queue]
            else:
                future = finished.get()
                queue, finished_job = running.pop(future)
                change_job_count(queue, -1)
                yield finished_job, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # After Ctrl-C, save what is finished without waiting.
