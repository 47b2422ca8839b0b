"""Getting a backlog's photos: reuse cached results, then read or fetch the rest.

Each attempt leaves a `Receipt` in the photo store, which gives the photo's keys or the reason for the failure.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pipeline.download_images.backlog import Backlog, PendingPhoto
from pipeline.download_images.folder import Folder, is_url
from pipeline.download_images.prepare import MAX_BYTES, BadPhoto
from pipeline.download_images.results import cached_receipt, fetch_photo, read_photo, receipt_of, save, try_prepare
from pipeline.download_images.tar import TarArchive
from pipeline.settings.download import DownloadSettings
from pipeline.support.http.fetcher import Fetcher
from pipeline.support.http.hosts import origin_of
from pipeline.support.http.replies import FetchFailure
from pipeline.support.runtime.cluster import Cluster, connect
from pipeline.support.runtime.fair_pool import run_fairly
from pipeline.support.runtime.progress import progress
from warehouse.hashing import digest
from warehouse.items.photos import OK, Photo, Receipt

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore, ItemWriter

T = TypeVar("T")
_LOCAL = "local"  # the queue of all paths; URLs have a queue for each host
_READERS = min(2 * (os.cpu_count() or 1), 16)
_FILES_PER_BATCH = 8


def obtain_photos(
    backlog: Backlog,
    root: Path,
    store: "ItemStore[bytes]",
    settings: DownloadSettings,
    photos_required: bool,
    cluster: str = "",
) -> int:
    """Give every image a receipt, and return how many photos were reused.

    If `photos_required` and no photo is stored, retry the cached failures: the last build told the user to fix them.
    """
    with ExitStack() as stack:
        allow = settings.allow_outside_paths
        source = stack.enter_context(closing(TarArchive(root, allow))) if root.is_file() else Folder(root, allow)
        if photos_required and not any(_is_stored(image, source, store, settings) for image in backlog.images()):
            settings = replace(settings, retry_failed=True)
        reused, pending = _queue_uncached(backlog, source, store, settings)
        advance = stack.enter_context(progress("Getting photos", pending, "photos"))
        scheduler = _Scheduler(backlog, stack.enter_context(store.writer()), settings.photo_side, advance)
        if isinstance(source, TarArchive) and _LOCAL in backlog.queues():  # a tar can only be read from end to end
            scheduler.read_archive(source, lambda key: cached_receipt(store, key, settings))
        if cluster and backlog.queues():
            workers = stack.enter_context(connect(cluster, str(store.folder)))
            scheduler.run_on_cluster(workers, _WorkerDownload(store, settings), pending)
        scheduler.run_here(read_photo, [_LOCAL], _FILES_PER_BATCH, _READERS, _READERS)
        if hosts := backlog.queues():
            fetch = partial(fetch_photo, stack.enter_context(Fetcher(settings)))
            scheduler.run_here(fetch, hosts, 1, settings.download_threads, settings.host_connections)
    return reused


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
    backlog: Backlog, source: Folder | TarArchive, store: "ItemStore[bytes]", settings: DownloadSettings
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
            backlog.finish(image, receipt)
            reused += receipt.status == OK
            continue
        if queue == _LOCAL and isinstance(source, TarArchive):
            source.want(photo.address)
        backlog.enqueue(queue, photo, tried_before=Receipt.key(photo.key) in store)
        queued += 1
    return reused, queued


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
        load = partial(fetch_photo, self._fetcher) if remote else read_photo
        threads = self.settings.host_connections if remote else _READERS
        with ThreadPoolExecutor(threads) as pool, self.store.writer() as writer:
            results = pool.map(lambda photo: load(photo.address, self.settings.photo_side), batch)
            return [save(writer, photo.key, result) for photo, result in zip(batch, results, strict=True)]


@dataclass(frozen=True)
class _Scheduler:
    backlog: Backlog
    writer: "ItemWriter[bytes]"
    side: int
    advance: Callable[[int], object]

    def _drain(
        self, do: Callable[[list[PendingPhoto]], list[T]], queues: list[str], size: int, threads: int, per_queue: int
    ) -> Iterator[tuple[PendingPhoto, T]]:
        """Empty the `queues` in batches of `size`, and yield each photo with what `do` returned for it."""
        for batch, results in run_fairly(queues, lambda queue: self.backlog.take(queue, size), do, threads, per_queue):
            yield from zip(batch, results, strict=True)
            self.advance(len(batch))

    def run_here(
        self, load: Callable[[str, int], Photo | BadPhoto], queues: list[str], size: int, threads: int, per_queue: int
    ) -> None:
        def load_batch(batch: list[PendingPhoto]) -> list[Photo | BadPhoto]:
            return [load(photo.address, self.side) for photo in batch]

        for photo, result in self._drain(load_batch, queues, size, threads, per_queue):
            self.backlog.finish(photo.image, save(self.writer, photo.key, result))

    def run_on_cluster(self, cluster: Cluster, download: _WorkerDownload, count: int) -> None:
        """Each host has one batch running at a time, so its connection limit holds across the whole cluster."""
        size, threads = cluster.batch_size(count, 16), 2 * cluster.workers
        hosts = [queue for queue in self.backlog.queues() if queue != _LOCAL]
        with cluster.remote(download) as do:
            for queues, per_queue in (([_LOCAL], threads), (hosts, 1)):
                for photo, receipt in self._drain(do, queues, size, threads, per_queue):
                    self.backlog.finish(photo.image, receipt)

    def read_archive(self, archive: TarArchive, cached: Callable[[str], Receipt | None]) -> None:
        """Store members as they are read, so that a later scan can resume. Match them to images once all are seen."""

        def is_cached(key: str) -> bool:
            if receipt := cached(key):
                self.backlog.add_member(key, receipt)
                self.advance(1)
            return receipt is not None

        def prepare(member: tuple[str, str, bytes]) -> Photo | BadPhoto:
            _, address, content = member
            return try_prepare(content, address, self.side)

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
                self.backlog.finish(photo.image, receipt)
