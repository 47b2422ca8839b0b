"""How features are stored: as named arrays in the safetensors format for LMDB, or as one array for HDF5."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from safetensors.numpy import load, save

from warehouse.errors import JoganicError

LEVELS = 255  # This is the highest code.
MAX_PASSAGES = 128  # An article that would have more gets its neighbouring passages joined.
_BOUNDS_ROWS = 4  # Two rows of float16 take as many bytes as four rows of codes.


class Quantised(NamedTuple):
    """Vectors at one byte a number. A code stands for `low + code * (high - low) / 255`.

    Each channel has its own range. One range for all would be spent on the few channels in which RoBERTa's values are
    far larger than in the rest.
    """

    codes: np.ndarray  # uint8 [rows, width]
    bounds: np.ndarray  # float16 [2, width]: each channel's low and high

    @classmethod
    def of(cls, values: np.ndarray) -> "Quantised":
        """Quantise vectors [rows, width]. A channel whose values are all equal gets the code 0."""
        with np.errstate(over="ignore"):
            bounds = np.stack([values.min(0), values.max(0)]).astype(np.float16)
        if not np.isfinite(bounds).all():
            raise JoganicError(
                "The encoder's output does not fit float16. Check its weights, or try --precision float32."
            )
        low, high = bounds.astype(np.float32)
        scale = np.divide(LEVELS, high - low, out=np.zeros_like(low), where=high > low)
        return cls(np.rint((values - low) * scale).clip(0, LEVELS).astype(np.uint8), bounds)

    @property
    def vectors(self) -> np.ndarray:
        low, high = self.bounds.astype(np.float32)
        return self.codes * ((high - low) / LEVELS) + low

    def as_array(self) -> np.ndarray:
        """Return one array for HDF5: the codes, and then the bytes of the bounds."""
        bounds = np.frombuffer(self.bounds.astype("<f2").tobytes(), np.uint8)
        return np.vstack([self.codes, bounds.reshape(_BOUNDS_ROWS, -1)])

    def pack(self) -> bytes:
        """Return bytes for LMDB, whose items may differ in length."""
        return save({name: np.ascontiguousarray(array) for name, array in self._asdict().items()})

    @classmethod
    def unpack(cls, item: np.ndarray | bytes) -> "Quantised":
        """Read what `as_array` or `pack` gave."""
        if isinstance(item, bytes):
            return cls(**load(item))
        return cls(item[:-_BOUNDS_ROWS], item[-_BOUNDS_ROWS:].reshape(2, -1).view("<f2"))


@dataclass(frozen=True)
class _Arrays:
    def pack(self) -> bytes:
        return save({field.name: np.ascontiguousarray(getattr(self, field.name)) for field in dataclasses.fields(self)})

    @classmethod
    def unpack(cls, item: bytes) -> Self:
        return cls(**load(item))


@dataclass(frozen=True)
class ArticleFeatures(_Arrays):
    """The S tokens of an article, from `<s>` to `</s>`, with their vectors as in `Quantised`."""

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
    """An article's M entity mentions, of which the first E have a vector. `--max-entities` limits E."""

    vectors: np.ndarray  # float16 [E, width]
    in_kb: np.ndarray  # bool [M], aligned with ArticleLabels.mentions


@dataclass(frozen=True)
class PassageFeatures(_Arrays):
    """An article cut into P passages of whole sentences."""

    vectors: np.ndarray  # float16 [P, width], of length 1
    spans: np.ndarray  # int32 [P, 2]: each passage's start and end character
