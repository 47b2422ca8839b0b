"""Finishing a backlog: reuse what is settled, then read or fetch the rest."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.download_images.backlog import Backlog, Wanted
from pipeline.download_images.folder import Folder, is_url
from pipeline.download_images.jobs import FetchPhotos, ReadPhotos, Result, prepared
from pipeline.download_images.prepare import MAX_BYTES, BadPhoto
from pipeline.download_images.receipts import enter, receipt_of, settled
from pipeline.download_images.tar import TarArchive
from pipeline.settings.download import DownloadSettings
from pipeline.support.http.fetcher import Fetcher
from pipeline.support.http.hosts import origin_of
from pipeline.support.http.replies import FetchFailure
from pipeline.support.runtime.cluster import Cluster, connect
from pipeline.support.runtime.compute_missing import Job
from pipeline.support.runtime.fair_pool import run_fairly
from pipeline.support.runtime.progress import progress
from warehouse.hashing import digest
from warehouse.items.photos import OK, Receipt

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore, ItemWriter

_LOCAL = "local"  # the lane of every path
_READERS = min(2 * (os.cpu_count() or 1), 16)


def obtain_photos(
    backlog: Backlog,
    root: Path,
    store: "ItemStore[bytes]",
    settings: DownloadSettings,
    photos_required: bool,
    cluster: str = "",
) -> int:
    """Give every image a receipt, and return how many photos were reused.

    A build that `needs_one` photo and has none does not rest on old failures: the user has been told to mend them.
    """
    with ExitStack() as stack:
        allow = settings.allow_outside_paths
        source = stack.enter_context(closing(TarArchive(root, allow))) if root.is_file() else Folder(root, allow)
        if photos_required and not any(_is_stored(image, source, store, settings) for image in backlog.images()):
            settings = replace(settings, retry_failed=True)
        reused, waiting = _sort_out(backlog, source, store, settings)
        advance = stack.enter_context(progress("Getting photos", waiting, "photos"))
        work = _Work(backlog, stack.enter_context(store.writer()), advance)
        if isinstance(source, TarArchive) and _LOCAL in backlog.lanes():  # a tar can only be read from end to end
            work.scan(source, settings.photo_side, lambda key: settled(store, key, settings))
        if cluster and backlog.lanes():
            work.spread(stack.enter_context(connect(cluster, str(store.folder))), _Batch(store, settings), waiting)
        work.run(ReadPhotos(settings.photo_side), [_LOCAL], _READERS, _READERS)
        if hosts := backlog.lanes():
            job = FetchPhotos(stack.enter_context(Fetcher(settings)), settings.photo_side)
            work.run(job, hosts, settings.download_threads, settings.host_connections)
    return reused


def _locate(image: str, source: Folder | TarArchive) -> tuple[str, Wanted]:
    if is_url(image):
        return origin_of(image), Wanted(image, digest(image), image)
    return _LOCAL, Wanted(image, *source.find(image))


def _is_stored(image: str, source: Folder | TarArchive, store: "ItemStore[bytes]", settings: DownloadSettings) -> bool:
    try:
        receipt = settled(store, _locate(image, source)[1].key, settings)
    except (BadPhoto, FetchFailure):
        return False
    return receipt is not None and receipt.status == OK


def _sort_out(
    backlog: Backlog, source: Folder | TarArchive, store: "ItemStore[bytes]", settings: DownloadSettings
) -> tuple[int, int]:
    """Finish the images that need no work and queue the others. Return how many are reused, and how many wait."""
    reused = waiting = 0
    for image in backlog.images():
        try:
            lane, wanted = _locate(image, source)
        except (BadPhoto, FetchFailure) as error:
            backlog.finish(image, receipt_of("", BadPhoto(error.reason, error.detail)))
            continue
        if receipt := settled(store, wanted.key, settings):
            backlog.finish(image, receipt)
            reused += receipt.status == OK
            continue
        if lane == _LOCAL and isinstance(source, TarArchive):
            source.want(wanted.place)
        backlog.queue(lane, wanted, tried_before=Receipt.key(wanted.key) in store)
        waiting += 1
    return reused, waiting


@dataclass(frozen=True)
class _Batch:
    """What a cluster's worker does with photos of one lane: store them, and answer with their receipts."""

    store: "ItemStore[bytes]"
    settings: DownloadSettings

    @cached_property
    def _fetcher(self) -> Fetcher:
        return Fetcher(self.settings)

    def __call__(self, group: list[Wanted]) -> list[Receipt]:
        remote = is_url(group[0].image)
        side = self.settings.photo_side
        job = FetchPhotos(self._fetcher, side) if remote else ReadPhotos(side)
        threads = self.settings.host_connections if remote else _READERS
        with ThreadPoolExecutor(threads) as pool, self.store.writer() as writer:
            results = pool.map(lambda wanted: next(job([wanted.place])), group)
            return [enter(writer, wanted.key, result) for wanted, result in zip(group, results, strict=True)]


@dataclass(frozen=True)
class _Work:
    backlog: Backlog
    writer: "ItemWriter[bytes]"
    advance: Callable[[int], object]

    def run(self, job: Job[str, Result], lanes: Iterable[str], threads: int, width: int) -> None:
        def take(lane: str) -> list[Wanted]:
            return self.backlog.take(lane, job.chunk_size)

        def do(chunk: list[Wanted]) -> list[Result]:
            return list(job([wanted.place for wanted in chunk]))

        for chunk, results in run_fairly(lanes, take, do, threads, width):
            for wanted, result in zip(chunk, results, strict=True):
                self.backlog.finish(wanted.image, enter(self.writer, wanted.key, result))
            self.advance(len(chunk))

    def spread(self, cluster: Cluster, batch: _Batch, count: int) -> None:
        """A host has one group under way at a time, so its limit on connections holds for the whole cluster."""
        size, threads = cluster.group_size(count, 16), 2 * cluster.workers
        with cluster.doing(batch) as do:
            hosts = [lane for lane in self.backlog.lanes() if lane != _LOCAL]
            for lanes, width in (([_LOCAL], threads), (hosts, 1)):
                for group, receipts in run_fairly(
                    lanes, lambda lane: self.backlog.take(lane, size), do, threads, width
                ):
                    for wanted, receipt in zip(group, receipts, strict=True):
                        self.backlog.finish(wanted.image, receipt)
                    self.advance(len(group))

    def scan(self, archive: TarArchive, side: int, earlier: Callable[[str], Receipt | None]) -> None:
        """Members are stored as they pass, so a later scan resumes. Only the archive's end shows whose each one is."""

        def known(key: str) -> bool:
            if receipt := earlier(key):
                self.backlog.note_member(key, receipt)
                self.advance(1)
            return receipt is not None

        def prepare(member: tuple[str, str, bytes]) -> Result:
            _, address, content = member
            return prepared(content, address, side)

        members = archive.scan(known, MAX_BYTES + 1)
        for (key, _, _), result in run_fairly([_LOCAL], lambda _: next(members, None), prepare, _READERS, _READERS):
            self.backlog.note_member(key, enter(self.writer, key, result))
            self.advance(1)
        while chunk := self.backlog.take(_LOCAL, 1024):
            for wanted in chunk:
                try:
                    receipt = self.backlog.member(archive.match(wanted.place))
                except BadPhoto as error:
                    receipt = receipt_of(wanted.key, error)
                self.writer.put(Receipt.key(wanted.key), receipt.pack())
                self.backlog.finish(wanted.image, receipt)
