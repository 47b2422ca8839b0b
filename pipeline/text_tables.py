"""Writing rows, counts and sizes as text."""

from collections import Counter
from collections.abc import Sequence


def counted(counts: Counter[str]) -> str:
    """Return text such as "too small (12); not found (3)"."""
    return "; ".join(f"{name} ({count:,})" for name, count in counts.most_common()) or "none"


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def aligned(rows: Sequence[Sequence[str]], left: int) -> str:
    """Return the rows with their columns lined up. The first `left` columns are flush left, and the rest right."""
    columns = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        width = max(len(cell) for cell in cells)
        columns.append([cell.ljust(width) if index < left else cell.rjust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def readable_bytes(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1e3:.0f} kB"
