"""A run as one folder that needs no data directory and no download."""

import shutil
import tempfile
from pathlib import Path

from pipeline.features import FEATURES, encoders_of
from pipeline.settings.of_run import settings_of
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder


def export_run(run: RunFolder, target: Path) -> int:
    """Copy the run with its encoders and entity vectors, and return the size in bytes."""
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise JoganicError(f"{target} already exists. Name a new folder.")
    settings = settings_of(run)
    # A build needs the text encoder's tokeniser even if the run reads no text.
    encoders = {"text": FEATURES["text"].encoder(settings, None), **encoders_of(run, settings)}
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as scratch:
        copy = RunFolder(Path(scratch) / "run")
        shutil.copytree(run.path, copy.path, ignore=shutil.ignore_patterns(*run.not_exported()))
        for name, encoder in encoders.items():
            for file in encoder.files:
                copy.encoder(name).mkdir(exist_ok=True)
                shutil.copyfile(file, copy.encoder(name) / file.name)
        copy.path.replace(target)
    return sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
