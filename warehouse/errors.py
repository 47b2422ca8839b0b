"""The errors that users are meant to see."""

import difflib
from collections.abc import Iterable


class JoganicError(Exception):
    """A bad file or setting. The message names the cause and the fix, and is shown without a traceback."""


class ItemFailure(JoganicError):
    """The failure of one photo or page. `reason` is the same for all that fail this way, and `detail` is its own."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})"


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the closest known word, or else lists them all."""
    options = sorted(known)
    if not options:
        return "There are none yet."
    closest = difflib.get_close_matches(word, options, n=1)
    if closest:
        return f"Did you mean {closest[0]!r}?"
    return f"Choose from: {', '.join(options)}."
