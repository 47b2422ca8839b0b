"""The migrations that are applied to an older file as it is read, so that exports and read-only snapshots open.

Each spells out its own names and values, so that later changes to the code cannot alter it. What must be rewritten on
disk is in `warehouse/upkeep/upgrade.py`.
"""

import json
from typing import Any

from warehouse.hashing import digest

Content = dict[str, Any]

# Each stage's role, followed by the details that later stages read. Any other stage has the role `prepared`.
_ROLES_1 = {
    "Ingest": ("records", "root", "benchmark"),
    **dict.fromkeys(("EncodeImages", "EncodeArticles"), ("feature", "encoder")),
    "BuildFeatures": ("build", "build", "articles", "splits", "reasons", "encoders"),
    "TrainDecoder": ("run", "run", "seconds_an_epoch"),
    "GenerateCaptions": ("drafts", "run", "trained"),
    **dict.fromkeys(("ScoreBaselines", "ScoreCaptions", "Ablation", "Report"), ("result",)),
}
_DECODING_1 = {"beam_size": 1, "max_caption_tokens": 100, "candidates": 0, "photo_metadata": False, "zero_out": ""}
_PRESET_DECODING_1: dict[str, Content] = {
    "newsroom": {"candidates": 16, "photo_metadata": True},
    "tiny": {"max_caption_tokens": 40},
}


def manifest_1_to_2(manifest: Content) -> Content:
    """Add the role, and split version 1's one dictionary into details, figures and cache versions."""
    role, *detail_names = _ROLES_1.get(manifest["recipe"]["stage"], ("prepared",))
    figures = dict(manifest["details"])
    details = {name: figures.pop(name) for name in detail_names}
    cache_versions = figures.pop("editions", {})
    if role == "build":
        details["ingested"] = manifest["made_from"][0]
    return manifest | {"role": role, "details": details, "figures": figures, "cache_versions": cache_versions}


def manifest_2_to_3(manifest: Content) -> Content:
    """Version 2 has no seal, and may list no files."""
    return {"files": {}} | manifest


def listing_1_to_2(listing: Content) -> Content:
    """Version 1 has no checksums of items. Zeros stand for those that are not known."""
    return listing | {"item_checksums": "0" * (len(listing["keys"]) // 2)}  # 16 hex digits to a key's 32.


def catalog_1_to_2(catalog: Content) -> Content:
    """Version 1 does not list the builds that gc keeps. It kept the last one of the archive, and the current one."""
    if catalog.pop("checksum") != digest(catalog):
        raise ValueError("its checksum has changed")
    publications = []
    kept: list[Content] = []
    for folder, build, origin, is_archive, _, at in catalog["builds"]:
        publications.append([folder, build, at])
        archive = [] if is_archive else [entry for entry in kept if not entry["subset"]]
        subset = "" if is_archive else "unknown"
        kept = [*archive, {"folder": folder, "origin": origin, "subset": subset, "for_run": False, "features": []}]
    return catalog | {"builds": publications, "kept": kept}


def run_card_1_to_2(card: Content) -> Content:
    """Version 1 left its decoding defaults and the meaning of its inputs to the code."""
    defaults = _DECODING_1 | _PRESET_DECODING_1.get(card["settings"]["preset"], {})
    return card | {"decoding_defaults": defaults, "input_version": 1, "hub_revisions": {}}


def runs_row_1_to_2(row: Content) -> Content:
    """Version 1 has the trained run and its changed decoding settings only in the name, as in `RUN+beam_size=4`."""
    if row["preset"] == "baseline":
        return row
    trained_run, *changes = row["run"].split("+")
    changed_names = [change.partition("=")[0] for change in changes]
    settings = json.loads(row["settings"])
    decoding = {name: settings[name] for name in changed_names if name in _DECODING_1}
    return row | {"trained_run": trained_run, "decoding": json.dumps(decoding)}


def ranker_1_to_2(ranker: Content) -> Content:
    """Keep the first of version 1's three rounds of weights.

    Each round ended in a weight for how far other photos had claimed a person. Nothing is claimed before the first
    round, so that weight had no effect there.
    """
    first_round = ranker["weights"][0]
    return ranker | {"weights": first_round[:-1]}


def days_1_to_2(row: Content) -> Content:
    """Version 1 of a table with days holds them as text, and version 2 as timestamps. A row has text in both."""
    return row
