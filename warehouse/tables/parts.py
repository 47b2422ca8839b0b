"""The names of a run table's parts."""

from pathlib import Path
from urllib.parse import quote, unquote


def part_name(*keys: str) -> str:
    """File name of the part of a table that holds these keys."""
    return "--".join(quote(key, safe="+=,").replace("--", "-%2D") for key in keys)


def drafts_part(run: str, build: str, split: str, guidance: str, *, captioned: bool) -> str:
    """Photos without a caption are drafted whatever `--splits` says, so they must not replace a split's other rows."""
    return part_name(run, build, split, guidance, *(() if captioned else ("uncaptioned",)))


def series_of(part: Path) -> tuple[str, ...]:
    """What the parts of one run, split and guidance share from build to build."""
    run, _, *rest = part.stem.split("--")
    return run, *rest


def part_keys(part: Path) -> dict[str, str]:
    """What the name of a run table's part says of all its rows."""
    return dict(zip(("run", "build", "split", "guidance"), map(unquote, part.stem.split("--")), strict=False))
