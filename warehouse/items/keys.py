"""The keys that a stage's output refers to, kept with it so that gc knows which items are in use."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from warehouse.atomic import replacing
from warehouse.formats import parsing
from warehouse.hashing import DIGEST_GLOB

KEY = "S32"


def key_array(keys: Iterable[str]) -> np.ndarray:
    """Sorted and distinct."""
    return np.unique(np.fromiter((key.encode() for key in keys), KEY))


def keys_path(folder: Path, kind: str, store: str) -> Path:
    return folder / f"{kind}.{store}.keys"


def write_keys(folder: Path, kind: str, store: str, keys: np.ndarray) -> None:
    with replacing(keys_path(folder, kind, store)) as temporary:
        temporary.write_bytes(keys.tobytes())


def read_keys(folder: Path) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each kind of item and store that the output in `folder` refers to, with its keys."""
    for path in folder.glob(f"[!.]*.{DIGEST_GLOB}.keys"):
        kind, store = path.stem.split(".")
        with parsing(path):
            keys = np.frombuffer(path.read_bytes(), KEY)
        yield kind, store, keys
