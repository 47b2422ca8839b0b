"""From the records' images to a row for each: get the photos, write the table, and stop if none is usable."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.download_images.backlog import Backlog
from pipeline.download_images.folder import is_url
from pipeline.download_images.scheduler import obtain_photos
from pipeline.settings.download import DownloadSettings
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest
from warehouse.items.photos import OK
from warehouse.tables.records import DOWNLOADS, Download, record_images

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore


@dataclass(frozen=True)
class Gathered:
    computed: int
    reused: int
    failures: dict[str, int]  # by reason, the commonest first
    photos_digest: str
    table_digest: str


def gather_photos(
    records: Path, root: Path, store: "ItemStore[bytes]", settings: DownloadSettings, folder: Path, cluster: str = ""
) -> Gathered:
    """Store the photo of each record in `records` and write DOWNLOADS into `folder`."""
    photos_required = all(record_images(records))  # text-only records make a build without any photo
    with closing(Backlog(record_images(records))) as backlog:
        with store.exclusive():
            reused = obtain_photos(backlog, root, store, settings, photos_required, cluster)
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
    if statuses and not usable and photos_required:
        reason, count = statuses.most_common(1)[0]
        raise _nothing_usable(examples[reason], count, table.count, root)
    return Gathered(usable - reused, reused, dict(statuses.most_common()), photos.hex(), table.digest)


def _nothing_usable(example: Download, count: int, total: int, root: Path) -> JoganicError:
    if is_url(example.image):
        place, advice = example.image, "Mend the cause and build again."
    else:
        place = str(root / example.image)
        advice = (
            f"A relative path in `image` is looked up in {root}. If the photos are elsewhere, pass --images FOLDER."
        )
    detail = "" if example.detail == place else f" ({example.detail})"
    return JoganicError(
        f"None of the {total:,} photos can be used. The commonest reason, for {count:,} of them, is "
        f'"{example.status}": expected a photo at {place}{detail}. {advice}'
    )
