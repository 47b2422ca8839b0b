"""Importing published vectors, or training on a dump in a child process."""

import dataclasses
from pathlib import Path

from pipeline.settings.entities import WikipediaSettings
from pipeline.support.runtime.child_process import run_child
from pipeline.train_wikipedia2vec.import_vectors import import_vectors
from pipeline.train_wikipedia2vec.input_files import knowledge_file
from warehouse.stages.manifest import WorkSummary
from warehouse.trained.knowledge_base import vectors_folder
from warehouse.trained.vectors import read_summary


def train_wikipedia2vec(settings: WikipediaSettings, folder: Path) -> WorkSummary:
    path = knowledge_file(settings)
    if settings.entity_vectors:
        import_vectors(path, folder)
    else:
        arguments = path, folder, settings.entity_width, settings.wikipedia_iterations, settings.wikipedia_articles
        run_child(f"{__package__}.dump_training", "Wikipedia2Vec's training", *arguments)
    summary = read_summary(vectors_folder(folder))
    return WorkSummary(
        digests={"vectors": summary.digest},
        computed=summary.words + summary.entities,
        rejected=summary.repeated,
        figures={"file": path.name, **dataclasses.asdict(summary)},
    )
