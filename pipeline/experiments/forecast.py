"""Forecasts an ablation's time, as the arithmetic of its stages over this machine's rate of multiplying matrices.

Only encoding, training and drafting are counted. They take nearly all the time of an ablation that needs a forecast.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from pipeline.disk_estimates import decoder_size, free_bytes
from pipeline.experiments.variants import VARIANTS, chosen_variants, why_not_applicable
from pipeline.features.registry import FEATURES
from pipeline.features.text import CHARACTERS_PER_TOKEN
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings
from pipeline.text_tables import aligned, readable_bytes
from warehouse.errors import JoganicError
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import RECORDS, article_texts

log = logging.getLogger(__name__)

# The shares of the rate that were reached on a CPU. Those of a GPU have not been measured, and are taken as half.
_ENCODING_EFFICIENCY = 0.85
_TRAINING_EFFICIENCY = 0.6
_DRAFTING_EFFICIENCY = 0.4
_CAPTION_TOKENS = 25  # the 18 words of the paper's mean caption


def operations(stage: str, settings: Settings, article_lengths: Sequence[int], photos: Counter[str]) -> float:
    """Return a stage's operations divided by its efficiency. Lengths are in characters, and `photos` is by split."""
    for name in settings.feature_names:
        if FEATURES[name].task == stage:
            size = FEATURES[name].size(settings)
            is_of_photos = FEATURES[name].key_column == "photo_key"
            rows = photos.total() * size.rows if is_of_photos else sum(map(size.rows_for, article_lengths))
            return rows * size.operations_per_row / _ENCODING_EFFICIENCY
    if stage == "TrainDecoder":
        training = settings.training
        examples = training.steps * training.batch_size or training.epochs * photos["train"]
        # The backward pass costs twice the forward one.
        return 3 * examples * _forward_pass(settings, article_lengths) / _TRAINING_EFFICIENCY
    if stage == "GenerateCaptions":
        drafts = sum(photos[split] for split in settings.selection.split_names) * len(settings.selection.guidance_names)
        captions = drafts * (settings.decoding.beam_size + settings.decoding.candidates)
        return captions * _forward_pass(settings, article_lengths) / _DRAFTING_EFFICIENCY
    return 0


def _forward_pass(settings: Settings, article_lengths: Sequence[int]) -> float:
    """Return the operations for one caption. Each token meets every weight, and each head attends over the article."""
    parameters, heads = decoder_size(settings)
    text = FEATURES["text"].size(settings)
    tokens_read = min(text.rows, fmean(article_lengths) / CHARACTERS_PER_TOKEN)
    if settings.decoder.use_position:
        tokens_read = settings.decoder.window
    return _CAPTION_TOKENS * (2 * parameters + 4 * heads * tokens_read * text.width)


def _readable_time(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def plan_ablation(
    workspace: Workspace, ingested: Path, pending: Sequence[tuple[str, Settings]], needed_bytes: int
) -> WorkSummary:
    """Log the variants, and the time and disk that the `pending` stages need, each given by its name and settings."""
    settings = workspace.settings
    variants = chosen_variants(settings)
    lines = ["Variants and seeds: " + ", ".join(f"{name}:{seeds}" for name, seeds in variants.items())]
    if "all" in settings.ablation.variants.lower():
        lines += [f"Left out {name}: {why_not_applicable(name, settings)}" for name in VARIANTS if name not in variants]

    hardware = Hardware.of(settings.build)
    rate = hardware.matrix_rate(seconds=0.3)
    if hardware.device.type == "cuda":
        rate /= 2
    article_lengths = [len(text) for _, text in article_texts(ingested)]
    photos = Counter(split for (split,) in RECORDS.values(ingested, "split"))
    seconds: dict[str, float] = defaultdict(float)
    for stage, its_settings in pending:
        try:
            seconds[stage] += operations(stage, its_settings, article_lengths, photos) / rate
        except JoganicError as error:  # a model's configuration cannot be had
            lines.append(f"Left out the time of {stage}: {error}")

    rows = [["stage", "to run", "time"]]
    for stage, count in Counter(stage for stage, _ in pending).items():
        rows.append([stage, str(count), _readable_time(seconds[stage]) if seconds[stage] else "-"])
    total = sum(seconds.values())
    lines += [
        aligned(rows, left=1),
        f"Expect about {_readable_time(total)} of encoding, training and drafting on {hardware.describe()},",
        f"and up to {readable_bytes(needed_bytes)} of disk; {readable_bytes(free_bytes(workspace.data.root))} is free.",
    ]
    log.info("%s", "\n".join(dict.fromkeys(lines)))
    return WorkSummary(computed=len(pending), figures={"seconds": total, "bytes": needed_bytes})
