"""A page that a browser saved as one MHTML file, with its photos."""

import email
import re
from typing import NamedTuple

from pipeline.reading.opening import decode_text

MHTML = re.compile(rb"(?:From|MIME-Version|Subject|Date|Snapshot-[\w-]+):.{0,4000}?multipart/related", re.DOTALL)


class SavedPage(NamedTuple):
    html: str
    url: str | None
    photos: dict[str, bytes]  # by address


def unpacked(content: bytes, name: object) -> SavedPage:
    """Any other file is its own text."""
    if not MHTML.match(content):
        return SavedPage(decode_text(content, name), None, {})
    page, url, photos = None, None, {}
    for part in email.message_from_bytes(content).walk():
        address = "".join(str(part.get("Content-Location") or f"cid:{str(part.get('Content-ID'))[1:-1]}").split())
        if isinstance(payload := part.get_payload(decode=True), bytes):
            if part.get_content_type() == "text/html" and page is None:
                page, url = payload, address if address.startswith("http") else None
            elif part.get_content_maintype() == "image":
                photos[address] = payload
    return SavedPage(decode_text(page or b"", name), url, photos)
