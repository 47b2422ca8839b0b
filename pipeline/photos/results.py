"""Loads one photo from a URL or a file, and caches the result.

Every attempt leaves a `Receipt` in the photo store, which has the photo's keys or else the reason for the failure. A
later build reads the receipt instead of trying again. So a failure is returned here, and not raised.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from pipeline.http import replies
from pipeline.http.fetcher import Fetcher
from pipeline.photos.folder import UNREADABLE, read_limited
from pipeline.photos.prepare import (
    MAX_BYTES,
    NOT_AN_IMAGE,
    RAW_SUFFIXES,
    BadPhoto,
    prepare_photo,
    with_current_metadata,
)
from pipeline.settings.source import DownloadSettings
from warehouse.hashing import digest_bytes
from warehouse.items.photos import OK, Photo, Receipt

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore, ItemWriter

PhotoStore: TypeAlias = "ItemStore[bytes]"
PhotoWriter: TypeAlias = "ItemWriter[bytes]"

TRANSIENT = replies.TRANSIENT | {UNREADABLE}
# The two refusals are cheap to check again, and a changed setting may now allow the request.
_ALWAYS_RETRIED = TRANSIENT | {replies.PRIVATE_ADDRESS, replies.ROBOTS_TXT}
_MAX_DETAIL_CHARACTERS = 1000


class LocalPhoto(NamedTuple):
    """A photo from a file. It is stored under the digest of the file's content, so a moved file is stored only once."""

    content_key: str
    photo: Photo
    is_stored: bool


Result = Photo | LocalPhoto | BadPhoto


def fetch_photo(fetcher: Fetcher, url: str, side: int) -> Photo | BadPhoto:
    try:
        reply = fetcher.get(url, max_bytes=MAX_BYTES).checked()
        return prepare_photo(reply.body, side)
    except (replies.FetchFailure, BadPhoto) as error:
        return BadPhoto(error.reason, error.detail)  # The original's traceback would keep the content in memory.


def load_file(store: PhotoStore, address: str, side: int) -> LocalPhoto | BadPhoto:
    path = Path(address)
    try:
        content = read_limited(path, MAX_BYTES)
    except OSError as error:
        return BadPhoto(UNREADABLE, f"{path}: {error.strerror}")
    return prepare_file(store, content, address, side)


def prepare_file(store: PhotoStore, content: bytes, address: str, side: int) -> LocalPhoto | BadPhoto:
    """Convert a file's content. If it is stored already, keep the stored JPEG, so that its features stay valid."""
    content_key = digest_bytes(content)
    try:
        if content_key in store:
            stored = Photo.unpack(store[content_key])
            return LocalPhoto(content_key, with_current_metadata(stored.jpeg, content), is_stored=True)
        if Path(address).suffix.lower() in RAW_SUFFIXES:  # Pillow would read some as TIFF, and get only a thumbnail.
            raise BadPhoto(NOT_AN_IMAGE, "a camera's raw file; export a JPEG")
        return LocalPhoto(content_key, prepare_photo(content, side), is_stored=False)
    except BadPhoto as error:
        return BadPhoto(error.reason, f"{address}: {error.detail}")


def failure_receipt(reason: str, detail: str) -> Receipt:
    # A file's name may hold bytes that are not UTF-8, which Parquet refuses.
    storable_detail = detail[:_MAX_DETAIL_CHARACTERS].encode(errors="replace").decode()
    return Receipt(status=reason, detail=storable_detail)


def photo_receipt(download_key: str, photo: Photo) -> Receipt:
    return Receipt(
        status=OK,
        download_key=download_key,
        photo_key=digest_bytes(photo.jpeg),
        taken=photo.taken,
        place=photo.place,
        people=photo.people,
    )


def save(writer: PhotoWriter, key: str, result: Result) -> Receipt:
    """Store the photo, if there is a new one, and the receipt of the URL or file that has this `key`."""
    if isinstance(result, BadPhoto):
        receipt = failure_receipt(result.reason, result.detail)
    elif isinstance(result, LocalPhoto):
        receipt = photo_receipt(result.content_key, result.photo)
        if not result.is_stored:
            writer.put(result.content_key, result.photo.pack())
    else:
        receipt = photo_receipt(key, result)
        writer.put(key, result.pack())
    writer.put(Receipt.key(key), receipt.pack())
    return receipt


def cached_receipt(store: PhotoStore, key: str, settings: DownloadSettings) -> Receipt | None:
    """Return the receipt of an earlier attempt, or None if there was none or if it should be repeated."""
    if Receipt.key(key) not in store:
        # A download may have outlived its receipt, since the two can be in different shards.
        return photo_receipt(key, Photo.unpack(store[key])) if key in store else None
    receipt = Receipt.unpack(store[Receipt.key(key)])
    if receipt.download_key:
        return receipt if receipt.download_key in store else None
    is_now_allowed = receipt.status == replies.ROBOTS_TAG and not settings.obey_robots
    if settings.retry_failed or is_now_allowed or receipt.status in _ALWAYS_RETRIED:
        return None
    return receipt
