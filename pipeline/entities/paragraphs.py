"""Texts as the entity predictor sees them: a mean word vector, and the entities that are in them."""

import logging
import re
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pipeline.runtime.progress import progress
from warehouse.hashing import digest
from warehouse.trained.predictor import LinkedTexts
from warehouse.trained.vectors import Vectors

log = logging.getLogger(__name__)
MAX_TEXTS = 500_000  # ample for one linear layer, and 300 MB at 300 dimensions
_HELD_OUT_ONE_IN = 10
_WORD = re.compile(r"\w+")  # as Wikipedia2Vec's tokenizer


class Paragraph(NamedTuple):
    page: str  # a page's paragraphs are held out together
    text: str
    entities: set[int]


def mean_word_vector(text: str, vectors: Vectors) -> np.ndarray | None:
    rows = [row for word in _WORD.findall(text) if (row := vectors.word(word.lower())) is not None]
    return vectors.take(rows).mean(axis=0) if rows else None


def collect_texts(paragraphs: Iterable[Paragraph], vectors: Vectors) -> LinkedTexts:
    """The paragraphs that have a known word and a known entity, up to MAX_TEXTS."""
    means, entities, bounds, held_out = bytearray(), array("i"), array("q", [0]), bytearray()
    with progress("Reading linked paragraphs", None, "paragraphs") as advance:
        for paragraph in paragraphs:
            if not paragraph.entities or (mean := mean_word_vector(paragraph.text, vectors)) is None:
                continue
            if len(held_out) == MAX_TEXTS:
                log.info("The entity predictor learns from the first %s linked paragraphs.", f"{MAX_TEXTS:,}")
                break
            means += mean.astype(np.float16).tobytes()
            entities.extend(sorted(paragraph.entities))
            bounds.append(len(entities))
            held_out.append(int(digest(paragraph.page), 16) % _HELD_OUT_ONE_IN == 0)
            advance(1)
    return LinkedTexts(
        np.frombuffer(means, np.float16).reshape(-1, vectors.width),
        np.array(entities, np.int32),
        np.array(bounds, np.int64),
        np.frombuffer(held_out, bool),
    )
