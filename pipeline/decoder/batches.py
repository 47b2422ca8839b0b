"""From cached features to a decoder's batch."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.context import PAD, Context
from pipeline.decoder.photo_position import MARKS_PER_TOKEN, PhotoPosition, focus
from pipeline.settings.training import DecoderSettings
from warehouse.items.features import ArticleFeatures, EntityFeatures
from warehouse.items.labels import ArticleLabels
from warehouse.items.quantised import LEVELS, Quantised
from warehouse.layout import ARTICLE_FEATURES, ARTICLE_LABELS, ENTITY_FEATURES, IMAGE_FEATURES, DataDir
from warehouse.tables.schemas import Sample


class SampleKeys(NamedTuple):
    """All that decides what a decoder sees of a sample."""

    article_key: str
    text_key: str
    photo_key: str | None
    place: PhotoPosition

    @classmethod
    def of(cls, sample: Sample) -> "SampleKeys":
        return cls(
            sample.article_key, sample.text_key, sample.photo_key, PhotoPosition(sample.position, bool(sample.headline))
        )


@dataclass(frozen=True)
class Features:
    """One photo and its article, from the cache or fresh from the encoders."""

    image: Quantised | None
    text: ArticleFeatures
    entities: EntityFeatures
    labels: ArticleLabels
    place: PhotoPosition


class FeatureCache:
    def __init__(self, data: DataDir, stores: dict[str, str]) -> None:
        self.images = data.grids(stores[IMAGE_FEATURES])
        self.texts, self.entities, self.labels = (
            data.blobs(kind, stores[kind]) for kind in (ARTICLE_FEATURES, ENTITY_FEATURES, ARTICLE_LABELS)
        )

    def __getitem__(self, keys: SampleKeys) -> Features:
        return Features(
            image=Quantised.parted(self.images[keys.photo_key]) if keys.photo_key else None,
            text=ArticleFeatures.unpack(self.texts[keys.text_key]),
            entities=EntityFeatures.unpack(self.entities[keys.article_key]),
            labels=ArticleLabels.unpack(self.labels[keys.article_key]),
            place=keys.place,
        )


def padded(arrays: Sequence[np.ndarray], value: int = 0) -> tuple[Tensor, Tensor]:
    """Stack arrays that differ in length (at least 1), with a mask of what is real."""
    lengths = torch.tensor([len(array) for array in arrays])
    stacked = np.full((len(arrays), max(1, int(lengths.max())), *arrays[0].shape[1:]), value, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(stacked), torch.arange(stacked.shape[1]) < lengths[:, None]


class StoredContext(NamedTuple):
    """A batch that is still at one byte a number, as it travels from a loader process and on to a GPU."""

    coded: Context
    image_bounds: Tensor  # [B, 2, width]
    text_bounds: Tensor

    def to(self, device: torch.device, dtype: torch.dtype) -> Context:
        coded = self.coded.map(lambda x: x.to(device, non_blocking=True))

        def restored(codes: Tensor, bounds: Tensor) -> Tensor:
            low, high = bounds.to(device, non_blocking=True).float().split(1, 1)
            return codes.float().mul_((high - low) / LEVELS).add_(low).to(dtype)

        image, text = restored(coded.image, self.image_bounds), restored(coded.text, self.text_bounds)
        return dataclasses.replace(coded, image=image, text=text, entities=coded.entities.to(dtype))


def make_context(batch: Sequence[Features], settings: DecoderSettings, image_width: int) -> StoredContext:
    vectors, tokens, marks = [], [], []
    for item in batch:
        kept: slice | np.ndarray = slice(None)
        marked = np.zeros((len(item.text.tokens), MARKS_PER_TOKEN), np.int64)
        if settings.use_position:
            kept, marked = focus(item.text, item.labels, item.place, settings.window)
        vectors.append(item.text.codes[kept])
        tokens.append(item.text.tokens[kept].astype(np.int64))
        marks.append(marked)
    no_photo = Quantised(np.zeros((0, image_width), np.uint8), np.zeros((2, image_width), np.float16))
    images = [item.image if item.image and "image" in settings.input_names else no_photo for item in batch]
    coded = Context(
        *padded([image.codes for image in images]),
        *padded(vectors),
        *padded([item.entities.vectors for item in batch]),
        tokens=padded(tokens, PAD)[0],
        marks=padded(marks)[0],
    )
    bounds = ([image.bounds for image in images], [item.text.bounds for item in batch])
    return StoredContext(coded, *(torch.from_numpy(np.stack(each)) for each in bounds))
