"""Copies a run into one folder that needs no data directory and no download (`joganic export`)."""

import tempfile
from pathlib import Path

from pipeline.features.registry import FEATURES, encoders_of
from pipeline.settings import WEIGHTS
from pipeline.settings.features import RANDOM
from pipeline.settings.of_run import settings_of
from pipeline.text_tables import markdown_table
from warehouse.atomic import copy_file
from warehouse.errors import JoganicError
from warehouse.stages.manifest import folder_damage
from warehouse.trained.knowledge_base import predictor_folder, vectors_folder
from warehouse.trained.runs import RunFolder

NOTICE = "NOTICE.md"
_MIT = "[MIT](https://opensource.org/license/mit)"
_APACHE = "[Apache-2.0](https://www.apache.org/licenses/LICENSE-2.0)"
# The licences that the presets' models declare on their pages.
_LICENCES = {
    "FacebookAI/roberta-base": _MIT,
    "FacebookAI/roberta-large": _MIT,
    "facebook/bart-base": _APACHE,
    "google/siglip2-base-patch16-224": _APACHE,
    "timm/resnet50.a1_in1k": _APACHE,
    "HuggingFaceTB/SmolVLM-500M-Instruct": _APACHE,
}
_INTRODUCTION = """# Notices

This folder is the JoGANIC run `{run}`. Its decoder learned from its owner's captions and articles, and may repeat
their words. It also holds the work of others, which stays under their terms. Keep this file with it.
"""


def export_run(run: RunFolder, target: Path) -> int:
    """Copy a run with its encoders and entity vectors, and return the size of the copy in bytes."""
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise JoganicError(f"{target} already exists. Name a new folder.")
    run.refuse_if_retracted("be exported")
    for damage in folder_damage(run.path):  # An export has no checksums, so damage would go unnoticed from here on.
        raise damage
    settings = settings_of(run)
    # A build needs the text encoder's tokeniser even if the run reads no text.
    encoders = {"text": FEATURES["text"].encoder(settings, None), **encoders_of(run, settings)}
    encoders |= {name: FEATURES[name].encoder(settings, None) for name in settings.description_features}
    encoder_files = {feature: list(encoder.files) for feature, encoder in encoders.items()}

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as scratch:
        export = RunFolder(Path(scratch) / "run")
        for path in run.path.glob("[!.]*"):
            if path.name not in run.not_exported():
                _copy_all(path, export.path / path.name)
        if run.knowledge:
            _copy_all(run.knowledge.vectors, vectors_folder(export.path))
            _copy_all(run.knowledge.predictor, predictor_folder(export.path))
        for feature, files in encoder_files.items():
            for file in files:
                copy_file(file, export.encoder(feature) / file.name)
        write_notices(run, encoder_files, export)
        export.path.replace(target)
    return sum(path.stat().st_size for path in target.rglob("*") if path.is_file())


def _copy_all(source: Path, target: Path) -> None:
    """Copy a file, or a folder without its hidden files."""
    for path in [source, *source.rglob("[!.]*")]:
        if path.is_file():
            copy_file(path, target / path.relative_to(source))


def write_notices(run: RunFolder, encoder_files: dict[str, list[Path]], export: RunFolder) -> None:
    """Say whose weights an export passes on and under what terms, and copy any licence files beside them."""
    rows = [["Part", "From", "Terms"]]
    for feature, files in encoder_files.items():
        if not files or feature not in WEIGHTS:
            continue
        rows.append([f"`{export.encoder(feature).name}/`", *_origin_and_terms(run, WEIGHTS[feature])])
        for pattern in ("LICEN[CS]E*", "NOTICE*"):
            for file in files[0].parent.glob(pattern):
                copy_file(file, export.path / "notices" / feature / file.name)
    if run.card.decoder["kind"] == "bart":
        rows.append([f"`{run.weights.name}`", "The text encoder's own decoder, trained further", "Those of that model"])
    if run.knowledge:
        rows.append(["`vectors/`", "Wikipedia2Vec vectors", "Those of their source; Wikipedia's text is CC BY-SA"])
    text = _INTRODUCTION.format(run=run.name) + "\n" + markdown_table(rows) + "\n"
    (export.path / NOTICE).write_text(text, encoding="utf-8")


def _origin_and_terms(run: RunFolder, setting: str) -> tuple[str, str]:
    name = run.card.settings[setting]
    if name == RANDOM or setting in run.card.local_weights:
        return f"The owner's own `{Path(name).name}`", "Ask the owner, and see `notices/` if it is here"
    repository = name.partition("@")[0]
    if "/" not in repository:
        return f"torchvision's `{name}`", "See torchvision's terms for pretrained models"
    return f"<https://huggingface.co/{repository}>", _LICENCES.get(repository, "See that page")
