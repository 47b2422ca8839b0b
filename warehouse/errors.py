"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable


class JoganicError(Exception):
    """A bad file or setting. The message names the cause and the fix, and is shown without a traceback."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or lists them."""
    options = sorted(known)
    if close := difflib.get_close_matches(word, options, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(options)}." if options else "There are none yet."
