"""Getting one photo, and caching the result. A failure is returned and cached too, not raised."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pipeline.http import replies
from pipeline.http.fetcher import Fetcher
from pipeline.photos.folder import UNREADABLE
from pipeline.photos.prepare import MAX_BYTES, BadPhoto, prepare_photo
from pipeline.settings.download import DownloadSettings
from warehouse.hashing import digest_bytes
from warehouse.items.photos import OK, Photo, Receipt

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore, ItemWriter

TRANSIENT = replies.TRANSIENT | {UNREADABLE}
# Retried on each run: those, and refusals that are cheap to check and that a changed setting may now allow.
_ALWAYS_RETRIED = TRANSIENT | {replies.PRIVATE_ADDRESS, replies.ROBOTS_TXT}
_DETAIL_CHARACTERS = 1000


class LocalPhoto(NamedTuple):
    """It is stored under a digest of its file, so a file that is moved, copied or touched is stored once."""

    key: str
    photo: Photo
    is_stored: bool


Result = Photo | LocalPhoto | BadPhoto


def try_prepare(store: "ItemStore[bytes]", content: bytes, address: str, side: int) -> LocalPhoto | BadPhoto:
    if (key := digest_bytes(content)) in store:
        return LocalPhoto(key, Photo.unpack(store[key]), True)
    try:
        return LocalPhoto(key, prepare_photo(content, side), False)
    except BadPhoto as error:
        return BadPhoto(error.reason, f"{address}: {error.detail}")


def fetch_photo(fetcher: Fetcher, url: str, side: int) -> Photo | BadPhoto:
    try:
        return prepare_photo(fetcher.get(url, max_bytes=MAX_BYTES).checked().body, side)
    except (replies.FetchFailure, BadPhoto) as error:
        return BadPhoto(error.reason, error.detail)  # a copy, since the traceback would keep the content in memory


def read_photo(store: "ItemStore[bytes]", address: str, side: int) -> LocalPhoto | BadPhoto:
    path = Path(address)
    try:
        with path.open("rb") as file:
            return try_prepare(store, file.read(min(path.stat().st_size, MAX_BYTES + 1)), address, side)
    except OSError as error:
        return BadPhoto(UNREADABLE, f"{path}: {error.strerror}")


def receipt_of(key: str, result: Photo | BadPhoto) -> Receipt:
    if isinstance(result, BadPhoto):
        # A file's name may hold bytes that are not UTF-8, which Parquet refuses.
        detail = result.detail[:_DETAIL_CHARACTERS].encode(errors="replace").decode()
        return Receipt(status=result.reason, detail=detail)
    said = {"taken": result.taken, "place": result.place, "people": result.people}
    return Receipt(status=OK, download_key=key, photo_key=digest_bytes(result.jpeg), **said)


def save(writer: "ItemWriter[bytes]", key: str, result: Result) -> Receipt:
    photo_key, photo, is_stored = result if isinstance(result, LocalPhoto) else (key, result, False)
    receipt = receipt_of(photo_key, photo)
    if isinstance(photo, Photo) and not is_stored:
        writer.put(photo_key, photo.pack())
    writer.put(Receipt.key(key), receipt.pack())
    return receipt


def cached_receipt(store: "ItemStore[bytes]", key: str, settings: DownloadSettings) -> Receipt | None:
    """The receipt of an earlier attempt, or None if there was none or it should be retried."""
    receipt_key = Receipt.key(key)
    if receipt_key not in store:
        return receipt_of(key, Photo.unpack(store[key])) if key in store else None
    receipt = Receipt.unpack(store[receipt_key])
    if receipt.download_key:
        return receipt if receipt.download_key in store else None
    now_allowed = receipt.status == replies.ROBOTS_TAG and not settings.obey_robots
    return None if settings.retry_failed or now_allowed or receipt.status in _ALWAYS_RETRIED else receipt
