"""Settings of the stages that draft and score."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting
from pipeline.settings.templates import guidance_name, names
from pipeline.settings.training import INPUTS
from warehouse.errors import JoganicError
from warehouse.tables.records import SPLITS


@dataclass(frozen=True, kw_only=True)
class SelectionSettings(Group):
    """What to caption"""

    run: str = setting("", "Caption with this run or exported folder, and train nothing", fingerprinted=False)
    splits: str = setting("test", "Splits to caption; photos without a caption are always included")
    guidance: str = setting("auto,oracle", "A list of `auto`, `oracle` and templates such as `who+when`")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.split_names or not self.guidance_names:
            raise JoganicError("--splits and --guidance must each name something, such as test and auto.")

    @property
    def split_names(self) -> tuple[str, ...]:
        return names(self.splits, SPLITS, "a split")

    @property
    def guidance_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(guidance_name(part) for part in self.guidance.split(",") if part.strip()))


@dataclass(frozen=True, kw_only=True)
class DecodingSettings(Group):
    """Decoding"""

    beam_size: int = setting(1, "1 is greedy search", minimum=1, maximum=64)
    max_caption_tokens: int = setting(100, "Longest caption generated", minimum=1, maximum=512)
    candidates: int = setting(
        0,
        "Captions sampled for each photo, to be checked and chosen among; 0 keeps the search's",
        minimum=0,
        maximum=256,
    )
    photo_metadata: bool = setting(False, "Put the date and place from a photo's EXIF or IPTC into its draft")
    ignore_position: bool = setting(False, "Draft as if no photo had a position", before=False)
    zero_out: str = setting("", "Inputs set to zero at test time, as in the paper's Table 3")

    def __post_init__(self) -> None:
        super().__post_init__()
        names(self.zero_out, INPUTS, "an input")

    @property
    def zeroed(self) -> tuple[str, ...]:
        return names(self.zero_out, INPUTS, "an input")


@dataclass(frozen=True, kw_only=True)
class ScoringSettings(Group):
    """Scoring"""

    meteor: bool = setting(True, "Compute METEOR, which needs Java")
    resamples: int = setting(1000, "Bootstrap resamples of the articles behind each interval", minimum=1)
