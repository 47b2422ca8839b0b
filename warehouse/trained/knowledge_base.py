"""The files of the two stages that learn about entities: where they are kept, and the predictor's formats."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from warehouse.atomic import replacing
from warehouse.formats import Format
from warehouse.hashing import digest_file

_PREDICTOR = Format("entity predictor")
_LAYER = "layer.safetensors"
_FIGURES = "figures.json"


class KnowledgeBase(NamedTuple):
    """All that is needed to embed entities: two self-contained folders, and a digest of their content."""

    vectors: Path
    predictor: Path
    digest: str


class Steps(NamedTuple):
    """What training on a dump leaves after each step, in order. It is deleted once the vectors are out."""

    folder: Path
    database: Path
    dictionary: Path
    link_graph: Path
    mentions: Path
    model: Path


def vectors_folder(stage_folder: Path) -> Path:
    return stage_folder / "vectors"


def predictor_folder(stage_folder: Path) -> Path:
    return stage_folder / "predictor"


def linked_texts_file(stage_folder: Path) -> Path:
    return stage_folder / "linked_texts.npz"


def step_files(stage_folder: Path) -> Steps:
    folder = stage_folder / "steps"
    names = ("dump.db", "dictionary.pkl", "link_graph.pkl", "mentions.pkl", "model.pkl")
    return Steps(folder, *(folder / name for name in names))


class LinkedTexts(NamedTuple):
    """N texts, each with at least one known word and one known entity."""

    means: np.ndarray  # float16 [N, width]: the mean word vector
    entities: np.ndarray  # int32: the rows of each text's distinct entities, end to end
    bounds: np.ndarray  # int64 [N + 1]: where each text's entities start
    held_out: np.ndarray  # bool [N]

    def entities_of(self, text: int) -> np.ndarray:
        return self.entities[self.bounds[text] : self.bounds[text + 1]]


def write_linked_texts(path: Path, texts: LinkedTexts) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **texts._asdict())


def read_linked_texts(path: Path) -> LinkedTexts:
    with np.load(path) as arrays:
        return LinkedTexts(**arrays)


class Layer(NamedTuple):
    weight: np.ndarray  # float32 [width, width]
    bias: np.ndarray  # float32 [width]


@dataclass(frozen=True)
class PredictorFigures:
    """Accuracy is the percentage of held-out (text, entity) pairs whose entity outranks all its negatives."""

    training_texts: int = 0
    held_out_pairs: int = 0
    accuracy: float | None = None
    untrained_accuracy: float | None = None
    chance: float | None = None


def write_predictor(folder: Path, layer: Layer, figures: PredictorFigures) -> str:
    """Store the predictor, and return a digest of its layer."""
    _PREDICTOR.write(folder / _FIGURES, asdict(figures))
    (folder / _LAYER).write_bytes(save({name: np.ascontiguousarray(array) for name, array in layer._asdict().items()}))
    return digest_file(folder / _LAYER)


def read_layer(folder: Path) -> Layer:
    return Layer(**load_file(folder / _LAYER))


def read_figures(folder: Path) -> PredictorFigures:
    return PredictorFigures(**_PREDICTOR.read(folder / _FIGURES))
