"""Describes each row of the paper's Tables 3, 8 and 10 as settings, and reads the figures published for it."""

import csv
from pathlib import Path
from typing import NamedTuple

from pipeline.settings import Settings
from pipeline.settings.templates import AUTO, ORACLE
from pipeline.writers.kinds import decoder_kind
from warehouse.errors import JoganicError, suggest

FULL = "full"
_ALL_INPUTS = "image,text,entities"
_MAX_SEEDS = 100


class Variant(NamedTuple):
    label: str  # its name in the paper
    inputs: str = "image,text"
    tokens: int = 512  # of the article that are read
    guided: bool = True  # whether its decoder is trained with template guidance
    guidance: str = AUTO
    zero_out: str = ""  # the input that is replaced by zeros when it drafts
    long_encoder: bool = False  # whether it reads with `--long-encoder`
    about_length: bool = False  # True if it differs from another variant only in how much of the article is read


VARIANTS = {
    "tell": Variant("Tell", guided=False),
    "zero-text": Variant("JoGANIC (zero-out text)", zero_out="text"),
    "zero-image": Variant("JoGANIC (zero-out image)", zero_out="image"),
    "image-only": Variant("JoGANIC (image only)", inputs="image"),
    "text-only": Variant("JoGANIC (text only)", inputs="text"),
    "longformer": Variant("JoGANIC (Longformer)", tokens=4096, long_encoder=True, about_length=True),
    "joganic": Variant("JoGANIC (auto)"),
    "nee": Variant("JoGANIC+NEE (auto)", _ALL_INPUTS, about_length=True),
    "mstr-800": Variant("JoGANIC+MSTR 800 (auto)", tokens=800, about_length=True),
    "mstr": Variant("JoGANIC+MSTR (auto)", tokens=1000, about_length=True),
    "mstr-1200": Variant("JoGANIC+MSTR 1200 (auto)", tokens=1200, about_length=True),
    "mstr-1400": Variant("JoGANIC+MSTR 1400 (auto)", tokens=1400, about_length=True),
    "no-template": Variant("Tell+MSTR+NEE", _ALL_INPUTS, tokens=1000, guided=False),
    FULL: Variant("JoGANIC+MSTR+NEE (auto)", _ALL_INPUTS, tokens=1000),
    "oracle": Variant("JoGANIC (oracle)", guidance=ORACLE),
    "full-oracle": Variant("JoGANIC+MSTR+NEE (oracle)", _ALL_INPUTS, tokens=1000, guidance=ORACLE),
}


def published_scores(benchmark: str) -> dict[str, dict[str, float]]:
    """Return the figures of Yang et al. (2021) by variant and metric. Where Tables 3 and 8 differ, 8 counts."""
    scores = {}
    with Path(__file__).with_name("published.csv").open() as file:
        for row in csv.DictReader(file):
            if row.pop("benchmark") == benchmark:
                variant = row.pop("variant")
                scores[variant] = {metric: float(cell) for metric, cell in row.items() if cell}
    return scores


def why_not_applicable(name: str, settings: Settings) -> str | None:
    """Return the reason why a variant cannot be run with these settings, or None if it can."""
    variant = VARIANTS[name]
    if variant.about_length and settings.decoder.use_position:
        return "with --use-position the decoder reads around the photo, whatever the article's length"
    changes_text = variant.long_encoder or "text" not in variant.inputs
    if changes_text and decoder_kind(settings.decoder.decoder).FROM_TEXT_ENCODER:
        return f"--decoder {settings.decoder.decoder} always reads its own encoder's text"
    if variant.long_encoder and not settings.ablation.long_encoder:
        return "it needs --long-encoder"
    return None


def chosen_variants(settings: Settings) -> dict[str, int]:
    """Parse `--variants`, such as `all,full:3`, into each variant's number of seeds, in the paper's order."""
    seeds_of: dict[str, int] = {}
    for entry in filter(None, settings.ablation.variants.lower().replace(" ", "").split(",")):
        name, colon, seeds = entry.partition(":")
        if colon and not (seeds.isdecimal() and 1 <= int(seeds) <= _MAX_SEEDS):
            raise JoganicError(f"--variants takes 1 to {_MAX_SEEDS} seeds after a colon, as in full:3, not {entry!r}.")
        count = int(seeds or settings.ablation.seeds)
        if name == "all":
            seeds_of = {name: count for name in VARIANTS if not why_not_applicable(name, settings)} | seeds_of
        elif name not in VARIANTS:
            raise JoganicError(f"--variants names no variant {name!r}. {suggest(name, VARIANTS)}")
        elif reason := why_not_applicable(name, settings):
            raise JoganicError(f"The variant {name} does not apply: {reason}.")
        else:
            seeds_of[name] = count
    if not seeds_of:
        raise JoganicError("--variants is empty. Give `all`, or a list such as full,no-template.")
    return {name: seeds_of[name] for name in VARIANTS if name in seeds_of}


def overrides_for(name: str, repeat: int, settings: Settings) -> dict[str, str]:
    """Return what one run of a variant changes in the user's settings. `repeat` counts its seeds from 0."""
    variant = VARIANTS[name]
    every_variants_inputs = [VARIANTS[chosen].inputs for chosen in chosen_variants(settings)]
    overrides = {
        "inputs": variant.inputs,
        "features": ",".join([*settings.cached_inputs, *every_variants_inputs]),  # so that the variants share a build
        "template_guidance": str(variant.guided),
        "guidance": variant.guidance,
        "zero_out": variant.zero_out,
        "seed": str(settings.training.seed + repeat),
    }
    if not settings.decoder.use_position:
        overrides["text_tokens"] = str(variant.tokens)
    if variant.long_encoder:
        overrides["text_encoder"] = settings.ablation.long_encoder
    if settings.training.train_components != "mixed":  # as in the paper, each guidance has its own decoder
        overrides["train_components"] = "true" if variant.guidance == ORACLE else "predicted"
    return overrides
