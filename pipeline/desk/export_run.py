"""A run as one folder that needs no data directory and no download."""

import shutil
import tempfile
from pathlib import Path

from pipeline.encode_articles.encoder import TextEncoder
from pipeline.encode_images.encoder import ImageEncoder
from pipeline.settings.of_run import settings_of
from pipeline.support.runtime.hardware import Hardware
from pipeline.support.weights import TEXT_MODEL_FILES
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder


def export_run(run: RunFolder, target: Path) -> int:
    """Copy the run with its encoders and entity vectors, and return the size in bytes."""
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise JoganicError(f"{target} already exists. Name a new folder.")
    settings = settings_of(run)
    text, image = TextEncoder(settings.text, Hardware()), ImageEncoder(settings.images, Hardware())
    run.check_encoders(text.identity(), image.identity())
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as scratch:
        copy = RunFolder(Path(scratch) / "run")
        shutil.copytree(run.path, copy.path, ignore=shutil.ignore_patterns(*run.not_exported()))
        if text.folder is not None:
            _copy([text.folder / name for name in TEXT_MODEL_FILES], copy.text_encoder)
        if image.weights_file is not None:
            _copy([image.weights_file], copy.image_encoder)
        copy.path.replace(target)
    return sum(path.stat().st_size for path in target.rglob("*") if path.is_file())


def _copy(files: list[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)
