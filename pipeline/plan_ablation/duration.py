"""Roughly how long a stage will take: its arithmetic, over this machine's rate."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from models.mstr import SPAN_TOKENS, span_starts
from pipeline.encode_articles.token_limits import ReadingPlan
from pipeline.settings import Settings
from pipeline.settings.features import IMAGE_ENCODERS
from pipeline.support.disk import CHARACTERS_A_TOKEN, decoder_parameters, text_width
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
        for _, (text, limit) in ReadingPlan(ingested, settings, None).articles():
            lengths[min(math.ceil(len(text) / CHARACTERS_A_TOKEN), limit or len(text))] += 1
            characters += len(text)
        captions, written = Counter[str | None](), 0
        for record in RECORDS.read(ingested):
            captions[record.split if record.caption else None] += 1
            written += len(record.caption or "")
        mean = written / max(1, captions.total() - captions[None]) / CHARACTERS_A_TOKEN + 1
        return cls(lengths, characters, captions, mean)

    def longer_than(self, tokens: int) -> "DataSizes":
        return replace(
            self, article_tokens=Counter({size: n for size, n in self.article_tokens.items() if size > tokens})
        )


def _encoding(sizes: DataSizes, settings: Settings) -> float:
    width = text_width(settings)
    layers = {32: 2, 768: 12, 1024: 24}[width] // (2 if "bart" in settings.text.text_encoder.lower() else 1)
    spans = (
        n * min(size, SPAN_TOKENS) * len(span_starts(size, SPAN_TOKENS)) for size, n in sizes.article_tokens.items()
    )
    return sum(spans) * layers * (24 * width**2 + 4 * SPAN_TOKENS * width)


def _caption(sizes: DataSizes, settings: Settings) -> float:
    """Operations in one forward pass."""
    decoder, lengths = settings.decoder, sizes.article_tokens
    read = (
        decoder.window
        if decoder.use_position
        else sum(size * n for size, n in lengths.items()) / max(1, lengths.total())
    )
    heads = 6 * 12 if decoder.decoder == "bart" else 8 * decoder.heads
    return sizes.caption_tokens * (2 * decoder_parameters(settings) + 4 * heads * read * text_width(settings))


def expected_seconds(stage: str, sizes: DataSizes, settings: Settings, rate: float) -> float:
    """0 for what is quick, and for what depends on the network or on a Wikipedia dump."""
    training, selection = settings.training, settings.selection
    examples = training.steps * training.batch_size or training.epochs * sizes.captions["train"]
    drafts = sum(sizes.captions[split] for split in (*selection.split_names, None)) * len(selection.guidance_names)
    written = drafts * (settings.decoding.beam_size + settings.decoding.candidates)
    return {
        "LabelComponents": sizes.characters / _LABELLED_CHARACTERS + sizes.captions.total() / _CHECKED_CAPTIONS,
        "EncodeImages": sizes.captions.total()
        * IMAGE_ENCODERS[settings.images.image_encoder].operations
        / _ENCODING
        / rate,
        "EncodeArticles": _encoding(sizes, settings) / _ENCODING / rate,
        "TrainDecoder": examples * 3 * _caption(sizes, settings) / _TRAINING / rate,
        "GenerateCaptions": written * (_caption(sizes, settings) / _DRAFTING / rate + 1 / _CHECKED_CAPTIONS),
        "ScoreBaselines": _SCORER_START + 9 * drafts / _CHECKED_CAPTIONS,
        "ScoreCaptions": _SCORER_START + 3 * drafts / _CHECKED_CAPTIONS,
    }.get(stage, 0.0)


def readable_time(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return (
                f"{seconds / size:.0f} {unit}" if seconds >= 10 * size or size == 60 else f"{seconds / size:.1f} {unit}"
            )
    return f"{seconds:.0f} seconds"
