"""Rows, counts and sizes as text."""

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


def readable_bytes(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1e3:.0f} kB"
