"""Parts that have left the tables stay readable for a while, for the frames that were opened before."""

from collections.abc import Iterable
from pathlib import Path

from warehouse.catalog import Catalog
from warehouse.hashing import DIGEST_GLOB, digest
from warehouse.layout import DataDir

GRACE_HOURS = 24.0
GRACE_BUILDS = 3  # nor for longer than this many later builds, so that a busy day cannot fill the disk


def _name(data: DataDir, part: Path) -> str:
    return digest(part.relative_to(data.root))


def retire(data: DataDir, parts: Iterable[Path], at: int) -> None:
    """`at` is when new frames stopped seeing them."""
    for part in parts:
        data.retired.mkdir(exist_ok=True)
        part.rename(data.retired / f"{_name(data, part)}-{at}.parquet")


def wherever(data: DataDir, part: Path) -> Path:
    """Where a part is now."""
    return part if part.exists() else max(data.retired.glob(f"{_name(data, part)}-*.parquet"), default=part)


def is_expired(catalog: Catalog, at: int, now: int, hours: float) -> bool:
    return now - at >= hours * 3600e9 or sum(each.at > at for each in catalog.builds) >= GRACE_BUILDS


def expired(data: DataDir, catalog: Catalog, now: int, hours: float) -> list[Path]:
    times = {path: path.stem.partition("-")[2] for path in data.retired.glob(f"{DIGEST_GLOB}-*.parquet")}
    return [path for path, at in times.items() if not at.isdecimal() or is_expired(catalog, int(at), now, hours)]
