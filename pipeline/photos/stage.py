"""The stage DownloadImages, which stores the photo of each record and writes the table `downloads`."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from pipeline.http.hosts import origin_of
from pipeline.photos.backlog import LOCAL, Backlog, PendingPhoto
from pipeline.photos.folder import Folder, is_url
from pipeline.photos.results import PhotoStore, cached_receipt, failure_receipt, photo_receipt
from pipeline.photos.scheduler import Scheduler
from pipeline.photos.tar import TarArchive
from pipeline.runtime.cluster import connect
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from pipeline.settings import BuildSettings
from pipeline.settings.source import DownloadSettings
from pipeline.text_tables import counted
from warehouse.errors import ItemFailure, JoganicError
from warehouse.hashing import SetDigest, digest
from warehouse.items.photos import OK, Photo, Receipt
from warehouse.items.store import key_array, write_keys
from warehouse.layout import PHOTOS, DataDir
from warehouse.stages.manifest import Ingested, Output, WorkSummary
from warehouse.tables.records import DOWNLOADS, Download, record_images

log = logging.getLogger(__name__)
Files = Folder | TarArchive


def download_images(workspace: Workspace, ingested: Output[Ingested]) -> WorkSummary:
    """Store the photo of each record, and write a row for each distinct image. Stop if no photo is usable."""
    settings = workspace.settings.download
    build = workspace.settings.build
    root = Path(ingested.details.root)
    store = workspace.store(PHOTOS, settings)
    all_stored = workspace.data.store(PHOTOS, store.name)  # Unlike `store`, it shows older photos under `--force` too.
    needs_photos = all(record_images(ingested.folder))  # Text-only records can make a build without any photo.

    with ExitStack() as stack:
        backlog = stack.enter_context(closing(Backlog(record_images(ingested.folder))))
        files: Files = Folder(root, settings.allow_outside_paths, DataDir.at(build.data_dir).fetched)
        if root.is_file():
            files = stack.enter_context(closing(TarArchive(root, settings.allow_outside_paths)))
        with store.exclusive():
            if needs_photos and not any(_is_stored(image, files, store, settings) for image in backlog.images()):
                # If there are cached failures, the last build stopped and told the user to mend their cause.
                settings = replace(settings, retry_failed=True)
            reused = _obtain_photos(backlog, files, store, all_stored, settings, build)
            reused += _fall_back_on_stored(backlog, all_stored)

        table_digest = DOWNLOADS.write(workspace.folder, backlog.rows())
        write_keys(workspace.folder, PHOTOS, store.name, key_array(backlog.item_keys()))
        photos_digest = SetDigest()
        for key in backlog.photo_keys():
            photos_digest.add(key)

        failures = Counter(row.status for row in backlog.rows())
        total = failures.total()
        usable = failures.pop(OK, 0)
        if failures and needs_photos and not usable:
            reason, count = failures.most_common(1)[0]
            example = next(row for row in backlog.rows() if row.status == reason)
            raise _nothing_usable(example, count, total, root)
    if failures:
        log.warning("Of %s photos, these cannot be used: %s. See the table `rejects`.", f"{total:,}", counted(failures))
    return WorkSummary(
        digests={"photos": photos_digest.hex(), "downloads": table_digest},
        computed=usable - reused,
        reused=reused,
        rejected=failures.total(),
        stores={PHOTOS: store.name},
        figures={"failures": dict(failures.most_common())},
    )


def _obtain_photos(
    backlog: Backlog,
    files: Files,
    store: PhotoStore,
    all_stored: PhotoStore,
    settings: DownloadSettings,
    build: BuildSettings,
) -> int:
    """Finish every image of the backlog, and return how many photos were stored already."""
    cached, queued = _queue_uncached(
        backlog, files, store, settings, lambda key: build.allow_shrink or key in all_stored
    )
    with progress("Getting photos", queued, "photos") as advance, store.writer() as writer:
        scheduler = Scheduler(backlog, store, writer, settings, advance)
        if isinstance(files, TarArchive) and backlog.has_files():
            scheduler.read_archive(files)
        if build.cluster and (backlog.has_files() or backlog.hosts()):
            with connect(build.cluster, str(store.folder)) as cluster:
                scheduler.load_on_cluster(cluster, queued)
        if backlog.has_files():
            scheduler.read_files()
        if backlog.hosts():
            scheduler.fetch_urls()
    if scheduler.unrequested:
        (host, cause), _ = scheduler.unrequested.most_common(1)[0]
        raise JoganicError(
            f"{scheduler.unrequested.total():,} photos were never requested ({host}: {cause}). Those that arrived are "
            "kept. When the host is ready, run the same command again. To go on without them, pass --allow-shrink true."
        )
    return cached + scheduler.reused


def _fall_back_on_stored(backlog: Backlog, all_stored: PhotoStore) -> int:
    """Give each URL that has failed its stored photo, if it has one, and return how many had."""
    all_stored.refresh()
    urls = [row.image for row in backlog.rows() if row.status != OK and digest(row.image) in all_stored]
    with all_stored.writer() as writer:
        for url in urls:
            key = digest(url)
            receipt = photo_receipt(key, Photo.unpack(all_stored[key]))
            writer.put(Receipt.key(key), receipt.pack())
            backlog.finish(url, receipt, Receipt.key(key))
    if urls:
        log.warning("%s photos could not be fetched again, so their stored copies stay in use", f"{len(urls):,}")
    return len(urls)


def _queue_uncached(
    backlog: Backlog, files: Files, store: PhotoStore, settings: DownloadSettings, may_fail: Callable[[str], bool]
) -> tuple[int, int]:
    """Finish the images that need no work, and queue the others. Return the numbers of photos cached and queued."""
    cached = 0
    queued = 0
    for image in backlog.images():
        try:
            queue, photo = _locate(image, files)
        except ItemFailure as error:
            backlog.finish(image, failure_receipt(error.reason, error.detail))
            continue
        receipt_key = Receipt.key(photo.key)
        has_receipt = receipt_key in store
        receipt = cached_receipt(store, photo.key, settings)
        if receipt:
            backlog.finish(image, receipt, receipt_key if has_receipt else None)
            if receipt.status == OK:
                cached += 1
            continue
        if queue == LOCAL and isinstance(files, TarArchive):
            files.want(photo.address)
        # A host that is down stops the stage only for a URL that was never tried. One that `may_fail` counts as tried.
        backlog.enqueue(queue, photo._replace(tried_before=has_receipt or may_fail(photo.key)))
        queued += 1
    return cached, queued


def _locate(image: str, files: Files) -> tuple[str, PendingPhoto]:
    """Return the image's queue and its entry there. Raise ItemFailure for a bad URL or a missing file."""
    if is_url(image):
        return origin_of(image), PendingPhoto(image, digest(image), image)
    key, address = files.find(image)
    return LOCAL, PendingPhoto(image, key, address)


def _is_stored(image: str, files: Files, store: PhotoStore, settings: DownloadSettings) -> bool:
    try:
        _, photo = _locate(image, files)
    except ItemFailure:
        return False
    receipt = cached_receipt(store, photo.key, settings)
    return receipt is not None and receipt.status == OK


def _nothing_usable(example: Download, count: int, total: int, root: Path) -> JoganicError:
    if is_url(example.image):
        address = example.image
        advice = "Fix the cause, then run the same command again."
    else:
        address = str(root / example.image)
        advice = (
            f"A relative path in `image` is looked up in {root}. If the photos are elsewhere, pass --images FOLDER."
        )
    detail = "" if example.detail == address else f" ({example.detail})"
    return JoganicError(
        f"None of the {total:,} photos can be used. The commonest reason, for {count:,} of them, is "
        f'"{example.status}": expected a photo at {address}{detail}. {advice}'
    )
