"""The current build's features by sample, for other people's code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from warehouse.errors import JoganicError, suggest
from warehouse.items.features import ArticleFeatures, EntityFeatures, Quantised
from warehouse.layout import ARTICLE_FEATURES, ENTITY_FEATURES, IMAGE_FEATURES, DataDir
from warehouse.stages.current_build import current_output, input_of
from warehouse.tables.schemas import SAMPLES

if TYPE_CHECKING:
    import dask.dataframe as dd

_POOLED_AT_ONCE = 4096


class _Kind(NamedTuple):
    feature: str  # as in `--features`
    items: str
    key_column: str
    unpack: Callable[[Any], Any]


KINDS = {
    "images": _Kind("image", IMAGE_FEATURES, "photo_key", Quantised.unpack),
    "articles": _Kind("text", ARTICLE_FEATURES, "text_key", ArticleFeatures.unpack),
    "entities": _Kind("entities", ENTITY_FEATURES, "article_key", EntityFeatures.unpack),
}


class _Reader:
    """By key. It holds no open file, so it can go to another process."""

    def __init__(self, data: DataDir, kind: _Kind, store: str, is_first_row_pooled: bool) -> None:
        self._store, self._unpack, self._is_first_row_pooled = (
            data.store(kind.items, store),
            kind.unpack,
            is_first_row_pooled,
        )

    def __call__(self, key: str) -> np.ndarray:
        try:
            item = self._store[key]
        except JoganicError:  # gc may have moved it to another shard
            self._store.refresh()
            item = self._store[key]
        return np.array(self._unpack(item).vectors, np.float32)

    def pooled(self, pairs: Sequence[tuple[str, str]]) -> Any:
        import pandas as pd

        grids = (self(key) for _, key in pairs)
        rows = [grid[0].copy() if self._is_first_row_pooled else grid.sum(0) / max(1, len(grid)) for grid in grids]
        return pd.DataFrame(np.stack(rows), pd.Index([name for name, _ in pairs], name="sample_id"))


class Features(Mapping[str, np.ndarray]):
    """It stays with the build that was current when it was opened. A record without a photo is not in `images`."""

    def __init__(self, data: DataDir, kind: str) -> None:
        if kind not in KINDS:
            raise JoganicError(f"There are no features {kind!r}. {suggest(kind, KINDS)}")
        build, wanted = current_output(data), KINDS[kind]
        if wanted.items not in build.stores:
            raise JoganicError(f"The current build has no {kind}. Build it again with --features {wanted.feature}.")
        is_siglip = (
            kind == "images" and input_of(data, build, "EncodeImages").recipe.settings["image_encoder"] == "siglip"
        )
        self._read = _Reader(data, wanted, build.stores[wanted.items], is_siglip)
        self._keys = {name: key for name, key in SAMPLES.values(build.folder, "sample_id", wanted.key_column) if key}

    def __getitem__(self, sample_id: str) -> np.ndarray:
        return self._read(self._keys[sample_id])

    def __contains__(self, sample_id: object) -> bool:
        return sample_id in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def pooled(self) -> "dd.DataFrame":
        """One row for each sample, indexed by its id: the mean of its rows, or SigLIP's own vector of the photo."""
        import dask.dataframe as dd
        import pandas as pd

        if not (pairs := list(self._keys.items())):
            return dd.from_pandas(pd.DataFrame(), 1)
        chunks = [pairs[at : at + _POOLED_AT_ONCE] for at in range(0, len(pairs), _POOLED_AT_ONCE)]
        return dd.from_map(self._read.pooled, chunks, meta=self._read.pooled(pairs[:1])[:0], enforce_metadata=False)
