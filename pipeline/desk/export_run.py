"""A run as one folder that needs no data directory and no download."""

import tempfile
from pathlib import Path

from pipeline.desk.notices import write_notices
from pipeline.features.registry import FEATURES, encoders_of
from pipeline.settings.of_run import settings_of
from warehouse.atomic import copy_file
from warehouse.errors import JoganicError
from warehouse.stages.damage import folder_damage
from warehouse.trained.knowledge_base import predictor_folder, vectors_folder
from warehouse.trained.runs import RunFolder


def export_run(run: RunFolder, target: Path) -> int:
    """Copy the run with its encoders and entity vectors, and return the size in bytes."""
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise JoganicError(f"{target} already exists. Name a new folder.")
    for found in folder_damage(run.path):  # an export has no checksums, so damage would go unnoticed from here on
        raise found
    settings = settings_of(run)
    # A build needs the text encoder's tokeniser even if the run reads no text.
    encoders = {"text": FEATURES["text"].encoder(settings, None), **encoders_of(run, settings)}
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as scratch:
        copy = RunFolder(Path(scratch) / "run")
        folders = {
            path: copy.path / path.name for path in run.path.glob("[!.]*") if path.name not in run.not_exported()
        }
        if knowledge := run.knowledge:
            folders |= {knowledge.vectors: vectors_folder(copy.path), knowledge.predictor: predictor_folder(copy.path)}
        for source, place in folders.items():
            for file in filter(Path.is_file, [source, *source.rglob("[!.]*")]):
                copy_file(file, place / file.relative_to(source))
        for name, encoder in encoders.items():
            for file in encoder.files:
                copy_file(file, copy.encoder(name) / file.name)
        write_notices(run, {name: list(encoder.files) for name, encoder in encoders.items()}, copy)
        copy.path.replace(target)
    return sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
