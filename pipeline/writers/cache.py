"""Reading one sample's features from the item stores."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pipeline.features.passages import SCENES_KEY
from pipeline.features.registry import FEATURES
from pipeline.settings.training import PASSAGES
from pipeline.subjects.clues import Shot, Story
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

    items: dict[str, Any]  # by feature; a record without a photo lacks the photo's
    labels: ArticleLabels
    position: PhotoPosition
    focus: Focus | None = None  # for a run that finds subjects

    @property
    def shot(self) -> Shot:
        vector = self.items["image"].vectors[0] if self.items.keys() >= {PASSAGES, "image"} else None
        return Shot(self.position.paragraphs_before, None if vector is None else vector / np.linalg.norm(vector))


class FeatureCache:
    def __init__(self, data: DataDir, stores: dict[str, str], features: Iterable[str]) -> None:
        self._stores = {
            name: data.store(FEATURES[name].item_kind, stores[FEATURES[name].item_kind]) for name in features
        }
        self._labels = data.store(ARTICLE_LABELS, stores[ARTICLE_LABELS])

    def only(self, *features: str) -> "FeatureCache":
        """The same cache, without the cost of reading other features."""
        narrow = copy.copy(self)
        narrow._stores = {name: store for name, store in self._stores.items() if name in features}
        return narrow

    def scenes(self) -> np.ndarray | None:
        """The vectors of `SCENE_TEXTS`, if photos are compared with passages."""
        store = self._stores.get(PASSAGES)
        return None if store is None or SCENES_KEY not in store else PassageFeatures.unpack(store[SCENES_KEY]).vectors

    def __getitem__(self, keys: SampleKeys) -> SampleFeatures:
        items = {
            name: FEATURES[name].unpack(store[key])
            for name, store in self._stores.items()
            if (key := getattr(keys, FEATURES[name].key_column)) and (keys.photo_key or name != PASSAGES)
        }
        return SampleFeatures(items, ArticleLabels.unpack(self._labels[keys.article_key]), keys.position)


def story_and_shots(text: str, photos: Iterable[SampleFeatures]) -> tuple[Story, list[Shot]]:
    """An article's photos, as the ranker takes them. Only a record that has a photo comes with the passages."""
    shots, items = [], dict[str, Any]()
    for photo in photos:
        shots.append(photo.shot)
        items |= photo.items
    return Story.read(text, photo.labels, photo.position.has_headline, items["text"], items.get(PASSAGES)), shots
