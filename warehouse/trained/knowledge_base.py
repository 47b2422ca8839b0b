"""Where the knowledge stages keep their files. Nothing here loads numpy, so tasks may import it."""

from pathlib import Path
from typing import NamedTuple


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
