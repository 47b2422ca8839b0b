"""From the records' images to a row for each: get the photos, write the table, and stop if none is usable."""

import logging
from collections import Counter
from contextlib import closing
from pathlib import Path

from pipeline.photos.backlog import Backlog
from pipeline.photos.folder import is_url
from pipeline.photos.scheduler import obtain_photos
from pipeline.runtime.workspace import Workspace
from pipeline.text_tables import counted
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest
from warehouse.items.photos import OK
from warehouse.layout import PHOTOS
from warehouse.stages.manifest import Ingested, Output, WorkSummary
from warehouse.tables.records import DOWNLOADS, Download, record_images

log = logging.getLogger(__name__)


def download_images(workspace: Workspace, ingested: Output[Ingested]) -> WorkSummary:
    """Store the photo of each record, and write the table `downloads`."""
    from warehouse.items.keys import key_array, write_keys

    records, root, settings = ingested.folder, Path(ingested.details.root), workspace.settings.download
    store = workspace.store(PHOTOS, settings)
    photos_required = all(record_images(records))  # text-only records make a build without any photo
    with closing(Backlog(record_images(records))) as backlog:
        with store.exclusive():
            reused = obtain_photos(backlog, root, store, settings, photos_required, workspace.settings.build)
        statuses: Counter[str] = Counter()
        examples: dict[str, Download] = {}
        with DOWNLOADS.writer(workspace.folder) as table:
            for row in backlog.rows():
                table.add(row)
                statuses[row.status] += 1
                examples.setdefault(row.status, row)
        write_keys(workspace.folder, PHOTOS, store.name, key_array(backlog.item_keys()))
        photos = SetDigest()
        for key in backlog.photo_keys():
            photos.add(key)
    usable = statuses.pop(OK, 0)
    if statuses and not usable and photos_required:
        reason, count = statuses.most_common(1)[0]
        raise _nothing_usable(examples[reason], count, table.count, root)
    if statuses:
        log.warning(
            "Of %s photos, these cannot be used: %s. See the table `rejects`.", f"{table.count:,}", counted(statuses)
        )
    return WorkSummary(
        digests={"photos": photos.hex(), "downloads": table.digest},
        computed=usable - reused,
        reused=reused,
        rejected=statuses.total(),
        stores={PHOTOS: store.name},
        figures={"failures": dict(statuses.most_common())},
    )


def _nothing_usable(example: Download, count: int, total: int, root: Path) -> JoganicError:
    if is_url(example.image):
        address, advice = example.image, "Fix the cause, then run the same command again."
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
