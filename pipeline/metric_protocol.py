"""How the published protocol prepares a caption for the text metrics. Drafting compares candidates the same way."""

import re

PROTOCOL = "Transform and Tell: punctuation deleted, case kept, one reference"
_PUNCTUATION = re.compile(r"[^\w\s]")


def prepare(text: str) -> str:
    """Delete punctuation and put nothing in its place: `U.S.-led` becomes `USled`. Case and spaces stay."""
    return _PUNCTUATION.sub("", text)
