"""Getting a backlog's photos: reuse cached results, then read or fetch the rest.

Each attempt leaves a `Receipt` in the photo store, which gives the photo's keys or the reason for the failure.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pipeline.http.fetcher import Fetcher
from pipeline.http.hosts import origin_of
from pipeline.http.replies import HOST_FAILING, THROTTLED, TRANSIENT, FetchFailure
from pipeline.photos.backlog import Backlog, PendingPhoto
from pipeline.photos.folder import Folder, is_url
from pipeline.photos.prepare import MAX_BYTES, BadPhoto
from pipeline.photos.results import (
    Result,
    cached_receipt,
    fetch_photo,
    read_photo,
    receipt_of,
    save,
    try_prepare,
)
from pipeline.photos.tar import TarArchive
from pipeline.runtime.cluster import Cluster, connect
from pipeline.runtime.fair_pool import run_fairly
from pipeline.runtime.progress import progress
from pipeline.settings import BuildSettings
from pipeline.settings.download import DownloadSettings
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.photos import OK, Receipt
from warehouse.layout import DataDir

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore, ItemWriter

T = TypeVar("T")
_LOCAL = "local"  # the queue of all paths; URLs have a queue for each host
_READERS = min(2 * (os.cpu_count() or 1), 16)
_FILES_PER_BATCH = 8
_BAD_SPELL = 5  # transient failures


def obtain_photos(
    backlog: Backlog,
    root: Path,
    store: "ItemStore[bytes]",
    settings: DownloadSettings,
    photos_required: bool,
    build: BuildSettings,
) -> int:
    """Give every image a receipt, and return how many photos were reused.

    If `photos_required` and no photo is stored, retry the cached failures: the last build told the user to fix them.
    """
    with ExitStack() as stack:
        allow, side = settings.allow_outside_paths, settings.photo_side
        source: Folder | TarArchive = Folder(root, allow, DataDir.at(build.data_dir).fetched)
        if root.is_file():
            source = stack.enter_context(closing(TarArchive(root, allow)))
        if photos_required and not any(_is_stored(image, source, store, settings) for image in backlog.images()):
            settings = replace(settings, retry_failed=True)
        reused, pending = _queue_uncached(backlog, source, store, settings, build.allow_shrink)
        advance = stack.enter_context(progress("Getting photos", pending, "photos"))
        scheduler = _Scheduler(backlog, store, stack.enter_context(store.writer()), side, advance)
        if isinstance(source, TarArchive) and _LOCAL in backlog.queues():  # a tar can only be read from end to end
            scheduler.read_archive(source, lambda key: cached_receipt(store, key, settings))
        if build.cluster and backlog.queues():
            workers = stack.enter_context(connect(build.cluster, str(store.folder)))
            scheduler.until_no_gain(
                lambda: scheduler.run_on_cluster(workers, _WorkerDownload(store, settings), pending)
            )
        scheduler.run_here(partial(read_photo, store), [_LOCAL], _FILES_PER_BATCH, _READERS, _READERS)
        if backlog.queues():
            fetch = partial(fetch_photo, stack.enter_context(Fetcher(settings)))
            threads = settings.download_threads, settings.host_connections
            scheduler.until_no_gain(lambda: scheduler.run_here(fetch, backlog.queues(), 1, *threads))
    if scheduler.unrequested:
        (host, detail), _ = scheduler.unrequested.most_common(1)[0]
        raise JoganicError(
            f"{scheduler.unrequested.total():,} photos were never requested ({host}: {detail}). Those that arrived are "
            "kept. When the host is ready, run the same command again. To go on without them, pass --allow-shrink true."
        )
    return reused + scheduler.reused


def _locate(image: str, source: Folder | TarArchive) -> tuple[str, PendingPhoto]:
    if is_url(image):
        return origin_of(image), PendingPhoto(image, digest(image), image)
    return _LOCAL, PendingPhoto(image, *source.find(image))


def _is_stored(image: str, source: Folder | TarArchive, store: "ItemStore[bytes]", settings: DownloadSettings) -> bool:
    try:
        receipt = cached_receipt(store, _locate(image, source)[1].key, settings)
    except (BadPhoto, FetchFailure):
        return False
    return receipt is not None and receipt.status == OK


def _queue_uncached(
    backlog: Backlog, source: Folder | TarArchive, store: "ItemStore[bytes]", settings: DownloadSettings, may_skip: bool
) -> tuple[int, int]:
    """Finish the images that need no work and queue the others. Return the numbers reused and queued."""
    reused = queued = 0
    for image in backlog.images():
        try:
            queue, photo = _locate(image, source)
        except (BadPhoto, FetchFailure) as error:
            backlog.finish(image, receipt_of("", BadPhoto(error.reason, error.detail)))
            continue
        if receipt := cached_receipt(store, photo.key, settings):
            backlog.finish(image, receipt, key if (key := Receipt.key(photo.key)) in store else None)
            reused += receipt.status == OK
            continue
        if queue == _LOCAL and isinstance(source, TarArchive):
            source.want(photo.address)
        backlog.enqueue(queue, photo._replace(tried_before=may_skip or Receipt.key(photo.key) in store))
        queued += 1
    return reused, queued


def _save(writer: "ItemWriter[bytes]", photo: PendingPhoto, result: Result) -> Receipt:
    """A photo that has never been requested leaves no receipt, so the next build cannot pass over it either."""
    if isinstance(result, BadPhoto) and result.reason == HOST_FAILING and not photo.tried_before:
        return receipt_of(photo.key, result)
    return save(writer, photo.key, result)


@dataclass(frozen=True)
class _WorkerDownload:
    """Runs on a cluster's worker: stores a batch of photos from one queue, and returns their receipts."""

    store: "ItemStore[bytes]"
    settings: DownloadSettings

    @cached_property
    def _fetcher(self) -> Fetcher:
        return Fetcher(self.settings)

    def __call__(self, batch: list[PendingPhoto]) -> list[Receipt]:
        remote = is_url(batch[0].image)
        load: Callable[[str, int], Result] = partial(read_photo, self.store)
        load = partial(fetch_photo, self._fetcher) if remote else load
        threads = self.settings.host_connections if remote else _READERS
        with ThreadPoolExecutor(threads) as pool, self.store.writer() as writer:
            results = pool.map(lambda photo: load(photo.address, self.settings.photo_side), batch)
            return [_save(writer, photo, result) for photo, result in zip(batch, results, strict=True)]


@dataclass
class _Scheduler:
    backlog: Backlog
    store: "ItemStore[bytes]"
    writer: "ItemWriter[bytes]"
    side: int
    advance: Callable[[int], object]
    reused: int = 0  # files that were read again, and found to be stored already
    statuses: Counter[str] = field(default_factory=Counter)  # of the URLs of this round
    unrequested: Counter[tuple[str, str | None]] = field(default_factory=Counter)  # by host and cause

    def _finish(self, photo: PendingPhoto, receipt: Receipt) -> None:
        self.backlog.finish(photo.image, receipt, Receipt.key(photo.key))
        self.reused += receipt.download_key is not None and receipt.download_key in self.store
        if is_url(photo.image):
            self.statuses[receipt.status] += 1
            if receipt.status == HOST_FAILING and not photo.tried_before:
                self.unrequested[origin_of(photo.image), receipt.detail] += 1
            elif receipt.status in TRANSIENT - {HOST_FAILING}:
                self.backlog.set_aside(origin_of(photo.image), photo)

    def until_no_gain(self, run_round: Callable[[], None]) -> None:
        """Ask again for the URLs that fell into a host's bad spell, for as long as that brings photos."""
        while True:
            self.statuses.clear()
            run_round()
            failed = sum(self.statuses[status] for status in TRANSIENT - {HOST_FAILING})
            if self.unrequested or not self.statuses[OK] or not (self.statuses[THROTTLED] or failed >= _BAD_SPELL):
                return
            self.backlog.requeue()

    def _drain(
        self, do: Callable[[list[PendingPhoto]], list[T]], queues: list[str], size: int, threads: int, per_queue: int
    ) -> Iterator[tuple[PendingPhoto, T]]:
        """Empty the `queues` in batches of `size`, and yield each photo with what `do` returned for it."""
        for batch, results in run_fairly(queues, lambda queue: self.backlog.take(queue, size), do, threads, per_queue):
            yield from zip(batch, results, strict=True)
            self.advance(len(batch))

    def run_here(
        self, load: Callable[[str, int], Result], queues: list[str], size: int, threads: int, per_queue: int
    ) -> None:
        def load_batch(batch: list[PendingPhoto]) -> list[Result]:
            return [load(photo.address, self.side) for photo in batch]

        for photo, result in self._drain(load_batch, queues, size, threads, per_queue):
            self._finish(photo, _save(self.writer, photo, result))

    def run_on_cluster(self, cluster: Cluster, download: _WorkerDownload, count: int) -> None:
        """Each host has one batch running at a time, so its connection limit holds across the whole cluster."""
        size, threads = cluster.batch_size(count, 16), 2 * cluster.workers
        hosts = [queue for queue in self.backlog.queues() if queue != _LOCAL]
        with cluster.remote(download) as do:
            for queues, per_queue in (([_LOCAL], threads), (hosts, 1)):
                for photo, receipt in self._drain(do, queues, size, threads, per_queue):
                    self._finish(photo, receipt)

    def read_archive(self, archive: TarArchive, cached: Callable[[str], Receipt | None]) -> None:
        """Store members as they are read, so that a later scan can resume. Match them to images once all are seen."""

        def is_cached(key: str) -> bool:
            if receipt := cached(key):
                self.backlog.add_member(key, receipt)
                self.advance(1)
            return receipt is not None

        def prepare(member: tuple[str, str, bytes]) -> Result:
            _, address, content = member
            return try_prepare(self.store, content, address, self.side)

        members = archive.scan(is_cached, MAX_BYTES + 1)
        for (key, _, _), result in run_fairly([_LOCAL], lambda _: next(members, None), prepare, _READERS, _READERS):
            self.backlog.add_member(key, save(self.writer, key, result))
            self.advance(1)
        while batch := self.backlog.take(_LOCAL, 1024):
            for photo in batch:
                try:
                    receipt = self.backlog.member_receipt(archive.match(photo.address))
                except BadPhoto as error:
                    receipt = receipt_of(photo.key, error)
                self.writer.put(Receipt.key(photo.key), receipt.pack())
                self._finish(photo, receipt)
