"""Writes the notice that goes with an export, since an export passes other people's weights on."""

from pathlib import Path

from pipeline.settings import WEIGHTS
from pipeline.settings.features import RANDOM
from pipeline.text_tables import markdown_table
from warehouse.atomic import copy_file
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
}
_INTRODUCTION = """# Notices

This folder is the JoGANIC run `{run}`. Its decoder learned from its owner's captions and articles, and may repeat
their words. It also holds the work of others, which stays under their terms. Keep this file with it.
"""


def write_notices(run: RunFolder, encoder_files: dict[str, list[Path]], export: RunFolder) -> None:
    """List each encoder's origin and licence, and copy any licence files that lie beside its weights."""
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
