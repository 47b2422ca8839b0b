"""Rows and counts as text."""

from collections import Counter
from collections.abc import Sequence


def counted(counts: Counter[str]) -> str:
    return "; ".join(f"{name} ({count:,})" for name, count in counts.most_common()) or "none"


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def aligned(rows: Sequence[Sequence[str]], left: int) -> str:
    """Rows as columns of text, of which the first `left` are flush left."""
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    padded = ([c.ljust(widths[i]) if i < left else c.rjust(widths[i]) for i, c in enumerate(row)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)
