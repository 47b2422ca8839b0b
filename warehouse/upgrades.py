"""The migrations. Each spells out its own names and values, so that later changes to the code cannot alter it."""

import json
from typing import Any

# For each stage whose output does more than prepare a build: its role, and the details that later stages read.
_ROLES_1 = {
    "Ingest": ("records", "root", "benchmark"),
    **dict.fromkeys(("EncodeImages", "EncodeArticles"), ("feature", "encoder")),
    "BuildFeatures": ("build", "build", "articles", "splits", "reasons", "encoders"),
    "TrainDecoder": ("run", "run", "seconds_an_epoch"),
    "GenerateCaptions": ("drafts", "run", "trained"),
    **dict.fromkeys(("ScoreBaselines", "ScoreCaptions", "Ablation", "Report"), ("result",)),
}
_DECODING_1 = {"beam_size": 1, "max_caption_tokens": 100, "candidates": 0, "photo_metadata": False, "zero_out": ""}
_PRESET_DECODING_1: dict[str, dict[str, Any]] = {
    "newsroom": {"candidates": 16, "photo_metadata": True},
    "tiny": {"max_caption_tokens": 40},
}


def manifest_1_to_2(manifest: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has no role, and one dictionary for details, figures and cache versions."""
    role, *names = _ROLES_1.get(manifest["recipe"]["stage"], ("prepared",))
    figures = dict(manifest["details"])
    details, versions = {name: figures.pop(name) for name in names}, figures.pop("editions", {})
    if role == "build":
        details["ingested"] = manifest["made_from"][0]
    return manifest | {"role": role, "details": details, "figures": figures, "cache_versions": versions}


def run_card_1_to_2(card: dict[str, Any]) -> dict[str, Any]:
    """Version 1 left its decoding defaults and the meaning of its inputs to the code."""
    defaults = _DECODING_1 | _PRESET_DECODING_1.get(card["settings"]["preset"], {})
    return card | {"decoding_defaults": defaults, "input_version": 1, "hub_revisions": {}}


def runs_row_1_to_2(row: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has the trained run and its changed decoding settings only in the name: `RUN+beam_size=4`."""
    if row["preset"] == "baseline":
        return row
    (trained, *changes), settings = row["run"].split("+"), json.loads(row["settings"])
    decoding = {name: settings[name] for change in changes if (name := change.partition("=")[0]) in _DECODING_1}
    return row | {"trained_run": trained, "decoding": json.dumps(decoding)}
