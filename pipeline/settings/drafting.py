"""Settings of the stages that draft and score."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting
from pipeline.settings.templates import AUTO, guidance_name, names
from pipeline.settings.training import DESCRIPTIONS, INPUTS
from warehouse.errors import JoganicError
from warehouse.tables.records import SPLITS

VISION_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
NO_VISION_MODEL = "none"
STYLE_SETTINGS = ("date_style", "place_style", "credit_style", "max_caption_characters")


@dataclass(frozen=True, kw_only=True)
class SelectionSettings(Group):
    """What to caption"""

    run: str = setting("", "Caption with this run or exported folder, and train nothing", fingerprinted=False)
    splits: str = setting("test", "Splits to caption; photos without a caption are always included")
    guidance: str = setting("auto", "A list of `auto`, `oracle` and templates such as `who+when`")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.split_names or not self.guidance_names:
            raise JoganicError("--splits and --guidance must each name something, such as test and auto.")

    @property
    def split_names(self) -> tuple[str, ...]:
        return names(self.splits, SPLITS, "a split")

    @property
    def guidance_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(guidance_name(text) for text in self.guidance.split(",") if text.strip()))


@dataclass(frozen=True, kw_only=True)
class VisionSettings(Group):
    """Photos' descriptions"""

    not_in_store_name = ("vision_model",)

    vision_model: str = setting(
        NO_VISION_MODEL,
        "The SmolVLM model that describes photos: a hub repository, a folder, or `none`",
        before=NO_VISION_MODEL,
        weights_of=DESCRIPTIONS,
    )


@dataclass(frozen=True, kw_only=True)
class DecodingSettings(Group):
    """Decoding"""

    beam_size: int = setting(1, "1 is greedy search", minimum=1, maximum=64)
    max_caption_tokens: int = setting(100, "Longest caption generated", minimum=1, maximum=512)
    candidates: int = setting(
        0,
        "The most captions written for a photo, to be checked and chosen among; 0 keeps the search's",
        minimum=0,
        maximum=256,
    )
    photo_metadata: bool = setting(False, "Put the date, place and people from a photo's metadata into its draft")
    roster: str = setting(
        "",
        "A table of people, with the columns name and title, and optionally number and spellings",
        fingerprinted=False,
    )
    ignore_position: bool = setting(False, "Draft as if no photo had a position", before=False)
    zero_out: str = setting("", "Inputs set to zero at test time, as in the paper's Table 3")
    date_style: str = setting(
        AUTO,
        "`long` is November 5, 2024, `ap` Tuesday, Nov. 5, 2024, and `day-first` 5 November 2024. "
        "`auto` is the archive's",
        choices=(AUTO, "long", "ap", "day-first"),
        before=AUTO,
    )
    place_style: str = setting(
        AUTO,
        "`full` is as in the photo, `state` Tulsa, Oklahoma, `ap` Tulsa, Okla., and `local` Tulsa. "
        "`auto` is the archive's",
        choices=(AUTO, "full", "state", "ap", "local"),
        before=AUTO,
    )
    credit_style: str = setting(
        AUTO,
        "What `joganic desk` puts after a caption, such as `({creator}/{credit})`, or `none`. `auto` is the archive's",
        fingerprinted=False,
    )
    max_caption_characters: int = setting(
        0, "A longer draft gives way or is flagged; 0 is the length of the archive's longest", minimum=0, before=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.zeroed  # noqa: B018  Reading them checks them.
        fixed_words = self.credit_style.replace("{creator}", "").replace("{credit}", "")
        if self.credit_style not in (AUTO, "none") and (fixed_words == self.credit_style or "{" in fixed_words):
            raise JoganicError("--credit-style takes auto, none, or words with {creator} or {credit} in them.")

    @property
    def zeroed(self) -> tuple[str, ...]:
        return names(self.zero_out, INPUTS, "an input")


@dataclass(frozen=True, kw_only=True)
class ScoringSettings(Group):
    """Scoring"""

    meteor: bool = setting(True, "Compute METEOR, which needs Java")
    resamples: int = setting(1000, "Bootstrap resamples of the articles behind each interval", minimum=1)
