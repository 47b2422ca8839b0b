"""Cells that a spreadsheet must show as text, and never run as a formula."""

import re

_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(cell: str) -> str:
    """The inverse of `guarded`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
