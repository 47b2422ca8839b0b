"""Reading one sample's features from the item stores."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pipeline.decoder.photo_position import PhotoPosition
from pipeline.features import FEATURES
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


class SampleFeatures(NamedTuple):
    """One photo and its article, from the cache or fresh from the encoders."""

    items: dict[str, Any]  # by feature; a record without a photo lacks the photo's
    labels: ArticleLabels
    position: PhotoPosition


class FeatureCache:
    def __init__(self, data: DataDir, stores: dict[str, str], features: Iterable[str]) -> None:
        self._stores = {
            name: data.store(FEATURES[name].item_kind, stores[FEATURES[name].item_kind]) for name in features
        }
        self._labels = data.store(ARTICLE_LABELS, stores[ARTICLE_LABELS])

    def __getitem__(self, keys: SampleKeys) -> SampleFeatures:
        items = {
            name: FEATURES[name].unpack(store[key])
            for name, store in self._stores.items()
            if (key := getattr(keys, FEATURES[name].key_column))
        }
        return SampleFeatures(items, ArticleLabels.unpack(self._labels[keys.article_key]), keys.position)
