"""Computes features for photos that are in no build, and keeps them in a folder if it is given one."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from more_itertools import chunked

from pipeline.features.base import Encoder
from pipeline.features.descriptions import Description
from pipeline.features.registry import FEATURES
from pipeline.features.text import is_read_to_end
from pipeline.runtime.progress import progress
from pipeline.settings import Settings
from pipeline.settings.training import DESCRIPTIONS, PASSAGES
from pipeline.subjects.people import Story
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.photo_position import PhotoPosition
from warehouse.atomic import replacing
from warehouse.hashing import digest, digest_bytes


class LiveFeatures:
    """The features of one story. In the `folder`, each item is a file that begins with the digest of its content."""

    def __init__(self, encoders: Mapping[str, Encoder], settings: Settings, folder: Path | None = None) -> None:
        self.encoders = encoders
        self.settings = settings
        self.folder = folder
        self._used: set[str] = set()

    def of(self, story: Story, photos: Sequence[tuple[bytes | None, int | None]]) -> list[SampleFeatures]:
        """Return the features of each JPEG at its position, without its description. The article is encoded once."""
        jpegs = [jpeg for jpeg, _ in photos if jpeg]
        furthest = max(position or 0 for _, position in photos)
        is_whole = is_read_to_end(self.settings, furthest, has_photo=bool(jpegs))
        article_inputs = {  # what an encoder is given, by the column that keys its feature
            "article_key": (story.text, story.labels),
            "text_key": (story.text, None if is_whole else self.settings.text.text_tokens),
        }
        items: list[dict[str, Any]] = [{} for _ in photos]
        with_photo = [of_photo for of_photo, (jpeg, _) in zip(items, photos, strict=True) if jpeg]
        for name in self.encoders:
            key_column = FEATURES[name].key_column
            if key_column == "photo_key" and name != DESCRIPTIONS:
                for of_photo, item in zip(with_photo, self.encode(name, jpegs), strict=True):
                    of_photo[name] = item
            elif key_column in article_inputs and (jpegs or name != PASSAGES):
                (item,) = self.encode(name, [article_inputs[key_column]])
                for of_photo in with_photo if name == PASSAGES else items:
                    of_photo[name] = item
        positions = [PhotoPosition(position, story.has_headline) for _, position in photos]
        return [SampleFeatures(own, story.labels, position) for own, position in zip(items, positions, strict=True)]

    def describe(self, jpegs: Sequence[bytes | None]) -> list[Description | None]:
        descriptions = iter(self.encode(DESCRIPTIONS, [jpeg for jpeg in jpegs if jpeg]))
        return [next(descriptions) if jpeg else None for jpeg in jpegs]

    def encode(self, name: str, inputs: Sequence[Any]) -> list[Any]:
        """Return a feature's item for each input. The encoder is not even loaded if the folder has them all."""
        encoder = self.encoders[name]
        paths = self._paths(name, inputs)
        items = [_read(path) if path else None for path in paths]
        missing = [index for index, item in enumerate(items) if item is None]
        with progress(FEATURES[name].task, len(missing), "items") as advance:
            for chunk in chunked(missing, encoder.chunk_size):
                for index, item in zip(chunk, encoder([inputs[index] for index in chunk]), strict=True):
                    items[index] = item
                    if path := paths[index]:
                        _write(path, item)
                advance(len(chunk))
        return [FEATURES[name].unpack(item) for item in items if item is not None]

    def _paths(self, name: str, inputs: Sequence[Any]) -> list[Path | None]:
        """Return each input's file, or None if there is no folder. `drop_unused` spares these files."""
        if self.folder is None:
            return [None] * len(inputs)
        settings = FEATURES[name].group(self.settings).fingerprinted()
        store = digest(name, importlib.metadata.version("joganic"), self.encoders[name].identity(), settings)
        keys = [digest(store, digest_bytes(given) if isinstance(given, bytes) else repr(given)) for given in inputs]
        self._used.update(keys)
        return [self.folder / key for key in keys]

    def drop_unused(self) -> None:
        """Delete the items of photos that have left the story, and of its earlier versions."""
        for path in self.folder.glob("*") if self.folder else ():
            if path.name not in self._used:
                path.unlink()


def _read(path: Path) -> bytes | np.ndarray | None:
    """Return None for an item that is missing or damaged, so that it is computed again."""
    if not path.exists():
        return None
    checksum, _, content = path.read_bytes().partition(b"\n")
    if checksum != digest_bytes(content).encode():
        return None
    ((kind, array),) = safetensors.numpy.load(content).items()
    return array.tobytes() if kind == "bytes" else array


def _write(path: Path, item: bytes | np.ndarray) -> None:
    tensors = {"bytes": np.frombuffer(item, np.uint8)} if isinstance(item, bytes) else {"array": item}
    content = safetensors.numpy.save(tensors)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        temporary.write_bytes(digest_bytes(content).encode() + b"\n" + content)
