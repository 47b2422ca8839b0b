"""Reads one sample's features from the item stores."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pipeline.features.passages import SCENES_KEY
from pipeline.features.registry import FEATURES
from pipeline.settings.training import PASSAGES
from pipeline.writers.photo_position import Focus, PhotoPosition
from warehouse.items.features import PassageFeatures
from warehouse.items.labels import ArticleLabels
from warehouse.layout import ARTICLE_LABELS, DataDir
from warehouse.tables.schemas import Sample


class SampleKeys(NamedTuple):
    """All that decides what a decoder sees of a sample."""

    article_key: str
    text_key: str
    photo_key: str | None
    position: PhotoPosition

    @classmethod
    def of(cls, sample: Sample) -> "SampleKeys":
        position = PhotoPosition(sample.position, bool(sample.headline))
        return cls(sample.article_key, sample.text_key, sample.photo_key, position)

    def unplaced(self) -> "SampleKeys":
        return self._replace(position=self.position._replace(paragraphs_before=None))


class SampleFeatures(NamedTuple):
    """One photo and its article, from the cache or fresh from the encoders."""

    items: dict[str, Any]  # by feature; a record without a photo lacks the photo's features and the passages
    labels: ArticleLabels
    position: PhotoPosition
    focus: Focus | None = None  # for a run that finds subjects

    @property
    def photo_vector(self) -> np.ndarray | None:
        """Return SigLIP's vector for the photo, of length 1, if there are passages to compare it with."""
        if PASSAGES not in self.items or "image" not in self.items:
            return None
        vector = self.items["image"].vectors[0]  # The first cell is the whole photo.
        return vector / np.linalg.norm(vector)


class FeatureCache:
    def __init__(self, data: DataDir, stores: dict[str, str], features: Iterable[str]) -> None:
        kinds = {name: FEATURES[name].item_kind for name in features}
        self._stores = {name: data.store(kind, stores[kind]) for name, kind in kinds.items()}
        self._labels = data.store(ARTICLE_LABELS, stores[ARTICLE_LABELS])

    def only(self, *features: str) -> "FeatureCache":
        """Return the same cache without the cost of reading other features."""
        narrow = copy.copy(self)
        narrow._stores = {name: store for name, store in self._stores.items() if name in features}
        return narrow

    def scene_vectors(self) -> np.ndarray | None:
        """Return the vectors of `SCENE_TEXTS`, if photos are compared with passages."""
        store = self._stores.get(PASSAGES)
        if store is None or SCENES_KEY not in store:
            return None
        return PassageFeatures.unpack(store[SCENES_KEY]).vectors

    def labels(self, article_key: str) -> ArticleLabels:
        return ArticleLabels.unpack(self._labels[article_key])

    def __getitem__(self, keys: SampleKeys) -> SampleFeatures:
        items = {}
        for name, store in self._stores.items():
            key = getattr(keys, FEATURES[name].key_column)
            if key and (keys.photo_key or name != PASSAGES):  # Passages are only ever compared with a photo.
                items[name] = FEATURES[name].unpack(store[key])
        return SampleFeatures(items, self.labels(keys.article_key), keys.position)
