"""Roughly how long a stage will take: its arithmetic, over this machine's rate.

Printing the time and disk that the stages still to run would need.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from models.mstr import SPAN_TOKENS, span_starts
from pipeline import disk_estimates as disk
from pipeline.disk_estimates import decoder_size
from pipeline.experiments.variants import VARIANTS, chosen_variants, why_not_applicable
from pipeline.features.base import Feature
from pipeline.features.registry import FEATURES
from pipeline.features.text import CHARACTERS_PER_TOKEN, TokenLimits
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.workspace import Workspace
from pipeline.settings import Settings
from pipeline.text_tables import aligned, readable_bytes
from warehouse.errors import JoganicError
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import RECORDS

# Shares of the matrix-multiply rate that were reached on a CPU. A GPU's have not been measured, and are taken as half.
_ENCODING, _TRAINING, _DRAFTING = 0.85, 0.6, 0.4
_LABELLED_CHARACTERS, _CHECKED_CAPTIONS = 60_000, 200  # a second, by spaCy
_SCORER_START = 15.0  # seconds


@dataclass(frozen=True)
class DataSizes:
    """The sizes that decide the time."""

    article_tokens: Counter[int]  # how many articles have each length, as far as they are read
    characters: int
    captions: Counter[str | None]  # by split; None for photos without one
    caption_tokens: float

    @classmethod
    def read(cls, ingested: Path, settings: Settings) -> "DataSizes":
        lengths, characters = Counter[int](), 0
        for _, (text, limit) in TokenLimits(ingested, settings, {}).articles():
            lengths[min(math.ceil(len(text) / CHARACTERS_PER_TOKEN), limit or len(text))] += 1
            characters += len(text)
        captions, written = Counter[str | None](), 0
        for record in RECORDS.read(ingested):
            captions[record.split if record.caption else None] += 1
            written += len(record.caption or "")
        mean = written / max(1, captions.total() - captions[None]) / CHARACTERS_PER_TOKEN + 1
        return cls(lengths, characters, captions, mean)

    def longer_than(self, tokens: int) -> "DataSizes":
        return replace(
            self, article_tokens=Counter({size: n for size, n in self.article_tokens.items() if size > tokens})
        )


def _encoding(feature: Feature, sizes: DataSizes, settings: Settings) -> float:
    """Operations to encode everything."""
    size, lengths = feature.size(settings), sizes.article_tokens.items()
    rows = {
        "photo_key": sizes.captions.total() * size.rows,
        "article_key": sum(count * size.rows_for(tokens * CHARACTERS_PER_TOKEN) for tokens, count in lengths),
        "text_key": sum(count * min(n, SPAN_TOKENS) * len(span_starts(n, SPAN_TOKENS)) for n, count in lengths),
    }
    return rows[feature.key_column] * size.operations_per_row


def _caption(sizes: DataSizes, settings: Settings) -> float:
    """Operations in one forward pass."""
    (parameters, heads), lengths = decoder_size(settings), sizes.article_tokens
    mean_length = sum(tokens * count for tokens, count in lengths.items()) / max(1, lengths.total())
    read = settings.decoder.window if settings.decoder.use_position else mean_length
    return sizes.caption_tokens * (2 * parameters + 4 * heads * read * FEATURES["text"].size(settings).width)


def expected_seconds(stage: str, sizes: DataSizes, settings: Settings, rate: float) -> float:
    """0 for what is quick, and for what depends on the network or on a Wikipedia dump."""
    for name, feature in FEATURES.items():
        if feature.task == stage:
            return _encoding(feature, sizes, settings) / _ENCODING / rate if name in settings.feature_names else 0.0
    training, selection = settings.training, settings.selection
    examples = training.steps * training.batch_size or training.epochs * sizes.captions["train"]
    held_out = min(training.choice_captions, sizes.captions["val"] + sizes.captions["train"] // 4)
    held_out *= settings.decoder.finds_subject
    examples *= 1.75 if held_out and 2 * sizes.captions["val"] < training.choice_captions else 1  # a second decoder
    drafts = sum(sizes.captions[split] for split in (*selection.split_names, None)) * len(selection.guidance_names)
    written = drafts * (settings.decoding.beam_size + settings.decoding.candidates)
    each_written = _caption(sizes, settings) / _DRAFTING / rate + 1 / _CHECKED_CAPTIONS
    learning_to_choose = held_out * settings.decoding.candidates * each_written
    return {
        "LabelComponents": sizes.characters / _LABELLED_CHARACTERS + sizes.captions.total() / _CHECKED_CAPTIONS,
        "TrainDecoder": examples * 3 * _caption(sizes, settings) / _TRAINING / rate + learning_to_choose,
        "GenerateCaptions": written * each_written,
        "ScoreBaselines": _SCORER_START + 9 * drafts / _CHECKED_CAPTIONS,
        "ScoreCaptions": _SCORER_START + 3 * drafts / _CHECKED_CAPTIONS,
    }.get(stage, 0.0)


def readable_time(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            decimals = 0 if seconds >= 10 * size or unit == "minutes" else 1
            return f"{seconds / size:.{decimals}f} {unit}"
    return f"{seconds:.0f} seconds"


log = logging.getLogger(__name__)


class Pending(NamedTuple):
    stage: str
    settings: Settings
    shared_tokens: int  # articles of up to this many tokens are encoded by another of the stages


def plan_ablation(workspace: Workspace, ingested: Path, pending: Sequence[Pending], needed_bytes: int) -> WorkSummary:
    hardware, variants = Hardware.of(workspace.settings.build), chosen_variants(workspace.settings)
    rate = hardware.matrix_rate(0.3) / (2 if hardware.device.type == "cuda" else 1)
    by_limit, times, left_out = {}, defaultdict(list), defaultdict(list)
    for stage, settings, shared_tokens in pending:
        if (limit := settings.text.text_tokens) not in by_limit:
            by_limit[limit] = DataSizes.read(ingested, settings)
        try:
            times[stage].append(expected_seconds(stage, by_limit[limit].longer_than(shared_tokens), settings, rate))
        except JoganicError as error:  # a model's config cannot be had
            left_out[f"the forecast met an error: {error}"].append(f"the time of {stage}")
    for name in VARIANTS if "all" in workspace.settings.ablation.variants.lower() else ():
        left_out[why_not_applicable(name, workspace.settings) or ""].append(name)
    rows = [[name, str(len(each)), readable_time(sum(each)) if any(each) else "-"] for name, each in times.items()]
    seconds, free = sum(map(sum, times.values())), disk.free_bytes(workspace.data.root)
    lines = [
        f"Variants and seeds: {', '.join(f'{name}:{seeds}' for name, seeds in variants.items())}",
        *(f"Left out: {', '.join(names)}, since {reason}" for reason, names in left_out.items() if reason),
        aligned([["stage", "to run", "time"], *rows], left=1),
        f"Expect about {readable_time(seconds)} on {hardware.describe()}, without downloads and Wikipedia2Vec,",
        f"and up to {readable_bytes(needed_bytes)} of disk; {readable_bytes(free)} is free.",
    ]
    log.info("%s", "\n".join(lines))
    return WorkSummary(computed=len(pending), figures={"seconds": seconds, "bytes": needed_bytes})
