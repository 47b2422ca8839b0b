"""Variable-length features as kept in LMDB: named arrays in the safetensors format."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from warehouse.items.quantised import Quantised

MAX_PASSAGES = 128


@dataclass(frozen=True)
class _Arrays:
    def pack(self) -> bytes:
        return save({field.name: np.ascontiguousarray(getattr(self, field.name)) for field in dataclasses.fields(self)})

    @classmethod
    def unpack(cls, item: bytes) -> Self:
        return cls(**load(item))


@dataclass(frozen=True)
class ArticleFeatures(_Arrays):
    """S tokens of an article, `<s>` first and `</s>` last."""

    codes: np.ndarray  # uint8 [S, width]
    bounds: np.ndarray  # float16 [2, width]
    tokens: np.ndarray  # int32 [S]
    offsets: np.ndarray  # int32 [S, 2]: each token's start and end character
    lines: np.ndarray  # int32 [S]: each token's line of the text

    @property
    def vectors(self) -> np.ndarray:
        return Quantised(self.codes, self.bounds).vectors


@dataclass(frozen=True)
class EntityFeatures(_Arrays):
    """An article's entity mentions: M in all, of which the first E have a vector."""

    vectors: np.ndarray  # float16 [E, width]
    in_kb: np.ndarray  # bool [M], aligned with ArticleLabels.mentions


@dataclass(frozen=True)
class PassageFeatures(_Arrays):
    """An article cut into P passages of whole sentences."""

    vectors: np.ndarray  # float16 [P, width], of length 1
    spans: np.ndarray  # int32 [P, 2]: each passage's start and end character
