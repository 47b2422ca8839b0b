"""Each row of the paper's Tables 3, 8 and 10, as settings."""

from typing import NamedTuple

from pipeline.settings import Settings
from pipeline.settings.templates import AUTO, ORACLE
from pipeline.writers.kinds import decoder_kind
from warehouse.errors import JoganicError, suggest

FULL = "full"
_LONG_INPUT = 4096


class Variant(NamedTuple):
    label: str
    inputs: str = "image,text"
    tokens: int = 512
    guided: bool = True
    guidance: str = AUTO
    zero_out: str = ""
    long_encoder: bool = False
    about_length: bool = False  # it differs from another variant only in how the article is read


_EVERYTHING = "image,text,entities"
VARIANTS = {
    "tell": Variant("Tell", guided=False),
    "zero-text": Variant("JoGANIC (zero-out text)", zero_out="text"),
    "zero-image": Variant("JoGANIC (zero-out image)", zero_out="image"),
    "image-only": Variant("JoGANIC (image only)", inputs="image"),
    "text-only": Variant("JoGANIC (text only)", inputs="text"),
    "longformer": Variant("JoGANIC (Longformer)", tokens=_LONG_INPUT, long_encoder=True, about_length=True),
    "joganic": Variant("JoGANIC (auto)"),
    "nee": Variant("JoGANIC+NEE (auto)", _EVERYTHING, about_length=True),
    "mstr-800": Variant("JoGANIC+MSTR 800 (auto)", tokens=800, about_length=True),
    "mstr": Variant("JoGANIC+MSTR (auto)", tokens=1000, about_length=True),
    "mstr-1200": Variant("JoGANIC+MSTR 1200 (auto)", tokens=1200, about_length=True),
    "mstr-1400": Variant("JoGANIC+MSTR 1400 (auto)", tokens=1400, about_length=True),
    "no-template": Variant("Tell+MSTR+NEE", _EVERYTHING, 1000, guided=False),
    FULL: Variant("JoGANIC+MSTR+NEE (auto)", _EVERYTHING, 1000),
    "oracle": Variant("JoGANIC (oracle)", guidance=ORACLE),
    "full-oracle": Variant("JoGANIC+MSTR+NEE (oracle)", _EVERYTHING, 1000, guidance=ORACLE),
}


def why_not_applicable(name: str, settings: Settings) -> str | None:
    """The reason why a variant does not apply, if there is one."""
    variant = VARIANTS[name]
    if variant.about_length and settings.decoder.use_position:
        return "with --use-position the decoder reads around the photo, whatever the article's length"
    if decoder_kind(settings.decoder.decoder).FROM_TEXT_ENCODER and (
        variant.long_encoder or "text" not in variant.inputs
    ):
        return f"--decoder {settings.decoder.decoder} always reads its own encoder's text"
    return "it needs --long-encoder" if variant.long_encoder and not settings.ablation.long_encoder else None


def chosen_variants(settings: Settings) -> dict[str, int]:
    """The variants to run, in the paper's order, each with its number of seeds."""
    counts: dict[str, int] = {}
    for part in filter(str.strip, settings.ablation.variants.lower().split(",")):
        name, colon, seeds = (each.strip() for each in part.partition(":"))
        if name != "all" and name not in VARIANTS:
            raise JoganicError(f"--variants names no variant {name!r}. {suggest(name, VARIANTS)}")
        if name != "all" and (reason := why_not_applicable(name, settings)):
            raise JoganicError(f"The variant {name} does not apply: {reason}.")
        if colon and not (seeds.isdecimal() and 1 <= int(seeds) <= 100):
            raise JoganicError(f"--variants takes 1 to 100 seeds after a colon, as in full:3, not {part!r}.")
        count = int(seeds) if colon else settings.ablation.seeds
        if name == "all":
            counts = {each: count for each in VARIANTS if not why_not_applicable(each, settings)} | counts
        else:
            counts[name] = count
    if not counts:
        raise JoganicError("--variants is empty. Give `all`, or a list such as full,no-template.")
    return {name: counts[name] for name in VARIANTS if name in counts}


def overrides_for(name: str, repeat: int, settings: Settings) -> dict[str, str]:
    """What one run of a variant changes in the user's settings."""
    variant = VARIANTS[name]
    options: dict[str, object] = {
        "inputs": variant.inputs,
        # All variants cache the same features, so that they share a build.
        "features": ",".join([*settings.cached_inputs, *(VARIANTS[each].inputs for each in chosen_variants(settings))]),
        "template_guidance": variant.guided,
        "guidance": variant.guidance,
        "zero_out": variant.zero_out,
        "seed": settings.training.seed + repeat,
    }
    if not settings.decoder.use_position:
        options["text_tokens"] = variant.tokens
    if variant.long_encoder:
        options["text_encoder"] = settings.ablation.long_encoder
    if settings.training.train_components != "mixed":  # as in the paper, each guidance has its own checkpoint
        options["train_components"] = "true" if variant.guidance == ORACLE else "predicted"
    return {name: str(value) for name, value in options.items()}
