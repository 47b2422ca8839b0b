"""Settings of the experiments and of Report."""

import re
from dataclasses import dataclass

from pipeline.settings.fields import Group, setting
from pipeline.settings.templates import guidance_name
from warehouse.errors import JoganicError


@dataclass(frozen=True, kw_only=True)
class DivisionSettings(Group):
    """Other splits than the source's"""

    fold: str = setting(
        "", "`2/5` tests on the second of five folds of all captions, and trains on the rest", before=""
    )
    train_share: float = setting(
        1.0, "The share of `train` and `val` that is kept, in whole articles", minimum=0.001, maximum=1, before=1.0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        is_pair = re.fullmatch(r"[1-9]\d?/[1-9]\d?", self.fold)  # "2/5"
        if self.fold and not (is_pair and max(2, self.fold_of[0]) <= self.fold_of[1]):
            raise JoganicError(f"--fold takes a fold and the number of folds, such as 2/5, not {self.fold!r}.")

    @property
    def fold_of(self) -> tuple[int, int]:
        """Return the fold to test on, from 1, and the number of folds."""
        fold, _, folds = self.fold.partition("/")
        return int(fold), int(folds)


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings(Group):
    """Cross-validation and learning curves"""

    folds: int = setting(5, "Folds of `CrossValidate`", minimum=2, maximum=50, fingerprinted=False)
    shares: str = setting("0.125,0.25,0.5,1", "The values of `--train-share` on a `LearningCurve`", fingerprinted=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            are_shares = all(0 < share <= 1 for share in self.share_values)
        except ValueError:
            are_shares = False
        if not are_shares:
            raise JoganicError(f"--shares takes numbers above 0 and up to 1, such as 0.25,0.5,1, not {self.shares!r}.")

    @property
    def share_values(self) -> list[float]:
        return sorted(set(map(float, self.shares.split(","))))


@dataclass(frozen=True, kw_only=True)
class AblationSettings(Group):
    """Ablation"""

    variants: str = setting(
        "all", "The variants to run: `all` that apply, or a list. `full:3` gives a variant its own number of seeds"
    )
    seeds: int = setting(3, "Runs of each variant, with seeds from `--seed` up", minimum=1, maximum=100)
    long_encoder: str = setting("", "A Longformer, as a hub repository or local folder, for the variant `longformer`")


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Group):
    """Report"""

    report_templates: str = setting(
        "who+context,who+when+where+context", "Further templates to draft for the report, besides those of `--guidance`"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.templates  # noqa: B018  Reading them checks them.

    @property
    def templates(self) -> tuple[str, ...]:
        return tuple(guidance_name(text) for text in self.report_templates.split(",") if text.strip())
