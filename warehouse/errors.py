"""The errors that users are meant to see."""

import difflib
from collections.abc import Iterable


class JoganicError(Exception):
    """A bad file or setting. The message names the cause and the fix, and is shown without a traceback."""


class ItemFailure(JoganicError):
    """What befell one photo or page. `reason` is the same for all that fail this way; `detail` is particular."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or lists them."""
    options = sorted(known)
    if close := difflib.get_close_matches(word, options, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(options)}." if options else "There are none yet."
