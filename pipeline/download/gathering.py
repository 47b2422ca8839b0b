"""From the records' images to a row for each: sort out what is known, get the rest, write the table."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.download.backlog import Backlog, Wanted
from pipeline.download.jobs import FetchPhotos, ReadPhotos, Result
from pipeline.download.lanes import run_lanes
from pipeline.download.ledger import enter, receipt_of, settled
from pipeline.download.places import Folder, is_url
from pipeline.fetching import Fetcher, FetchFailure
from pipeline.fetching.hosts import origin_of
from pipeline.filling import Job
from pipeline.photos import BadPhoto
from pipeline.progress import progress
from pipeline.settings.download import DownloadSettings
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest, digest
from warehouse.photos import DOWNLOADS, OK, Download, record_images

if TYPE_CHECKING:
    from warehouse.items import ItemStore

_LOCAL = "local"  # the lane of every path
_READERS = min(2 * (os.cpu_count() or 1), 16)


@dataclass(frozen=True)
class Gathered:
    computed: int
    reused: int
    failures: dict[str, int]  # by reason, the commonest first
    photos_digest: str
    table_digest: str


def gather_photos(
    records: Path, root: Path, store: "ItemStore[bytes]", settings: DownloadSettings, folder: Path
) -> Gathered:
    """Store the photo of each record in `records` and write DOWNLOADS into `folder`."""
    with closing(Backlog(record_images(records))) as backlog:
        with store.exclusive():
            reused, waiting = _sort_out(backlog, root, store, settings)
            with store.writer() as writer, progress("Getting photos", waiting, "photos") as advance:
                for wanted, result in _obtain(backlog, settings):
                    backlog.finish(wanted.image, enter(writer, wanted.key, result))
                    advance(1)
        statuses: Counter[str] = Counter()
        examples: dict[str, Download] = {}
        with DOWNLOADS.writer(folder) as table:
            for row in backlog.rows():
                table.add(row)
                statuses[row.status] += 1
                examples.setdefault(row.status, row)
        photos = SetDigest()
        for key in backlog.photo_keys():
            photos.add(key)
    usable = statuses.pop(OK, 0)
    if statuses and not usable and all(record_images(records)):
        reason, count = statuses.most_common(1)[0]
        raise _nothing_usable(examples[reason], count, table.count, root)
    return Gathered(usable - reused, reused, dict(statuses.most_common()), photos.hex(), table.digest)


def _sort_out(backlog: Backlog, root: Path, store: "ItemStore[bytes]", settings: DownloadSettings) -> tuple[int, int]:
    """Finish the images that need no work and queue the others. Return how many are reused, and how many wait."""
    source = Folder(root, settings.allow_outside_paths)
    reused = waiting = 0
    for image in backlog.images():
        try:
            lane, key, place = (
                (origin_of(image), digest(image), image) if is_url(image) else (_LOCAL, *source.find(image))
            )
        except (BadPhoto, FetchFailure) as error:
            backlog.finish(image, receipt_of("", BadPhoto(error.reason, error.detail)))
            continue
        if receipt := settled(store, key, settings):
            backlog.finish(image, receipt)
            reused += receipt.status == OK
        else:
            backlog.queue(lane, Wanted(image, key, str(place)))
            waiting += 1
    return reused, waiting


def _obtain(backlog: Backlog, settings: DownloadSettings) -> Iterator[tuple[Wanted, Result]]:
    yield from _run(ReadPhotos(), backlog, [_LOCAL], _READERS, _READERS)
    if hosts := backlog.lanes():
        with Fetcher(settings) as fetcher:
            yield from _run(FetchPhotos(fetcher), backlog, hosts, settings.download_threads, settings.host_connections)


def _run(
    job: Job[str, Result], backlog: Backlog, lanes: Iterable[str], threads: int, width: int
) -> Iterator[tuple[Wanted, Result]]:
    def do(chunk: list[Wanted]) -> list[Result]:
        return list(job([wanted.place for wanted in chunk]))

    for chunk, results in run_lanes(lanes, lambda lane: backlog.take(lane, job.chunk_size), do, threads, width):
        yield from zip(chunk, results, strict=True)


def _nothing_usable(example: Download, count: int, total: int, root: Path) -> JoganicError:
    if is_url(example.image):
        place, advice = example.image, "Mend the cause, then build again with --retry-failed true."
    else:
        place, advice = str(root / example.image), f"A relative path in `image` is looked up in {root}."
    detail = "" if example.detail == place else f" ({example.detail})"
    return JoganicError(
        f"None of the {total:,} photos can be used. The commonest reason, for {count:,} of them, is "
        f'"{example.status}": expected a photo at {place}{detail}. {advice}'
    )
