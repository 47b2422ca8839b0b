"""The photo store, seen as photos and receipts."""

from typing import TYPE_CHECKING

from pipeline.download_images.folder import UNREADABLE
from pipeline.download_images.jobs import Result
from pipeline.download_images.prepare import BadPhoto
from pipeline.settings.download import DownloadSettings
from pipeline.support.http import replies
from warehouse.hashing import digest_bytes
from warehouse.items.photos import OK, Photo, Receipt

if TYPE_CHECKING:
    from warehouse.items.store import ItemStore, ItemWriter

# Besides what may pass, refusals that cost no request for the photo and that a setting may have lifted.
_TRIED_AGAIN = replies.TRANSIENT | {UNREADABLE, replies.PRIVATE_ADDRESS, replies.ROBOTS_TXT}
_DETAIL_CHARACTERS = 1000


def receipt_of(key: str, result: Result) -> Receipt:
    if isinstance(result, BadPhoto):
        # A file's name may hold bytes that are not UTF-8, which Parquet refuses.
        return Receipt(
            status=result.reason, detail=result.detail[:_DETAIL_CHARACTERS].encode(errors="replace").decode()
        )
    return Receipt(
        status=OK, download_key=key, photo_key=digest_bytes(result.jpeg), taken=result.taken, place=result.place
    )


def enter(writer: "ItemWriter[bytes]", key: str, result: Result) -> Receipt:
    receipt = receipt_of(key, result)
    if isinstance(result, Photo):
        writer.put(key, result.pack())
    writer.put(Receipt.key(key), receipt.pack())
    return receipt


def settled(store: "ItemStore[bytes]", key: str, settings: DownloadSettings) -> Receipt | None:
    """The receipt of an earlier attempt, if there is no call for another."""
    receipt_key = Receipt.key(key)
    if receipt_key not in store:
        return receipt_of(key, Photo.unpack(store[key])) if key in store else None
    receipt = Receipt.unpack(store[receipt_key])
    if receipt.download_key:
        return receipt if receipt.download_key in store else None
    lifted = receipt.status == replies.ROBOTS_TAG and not settings.obey_robots
    return None if settings.retry_failed or lifted or receipt.status in _TRIED_AGAIN else receipt
