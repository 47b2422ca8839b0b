"""Settings of Ablation and Report."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting
from pipeline.settings.templates import guidance_name


@dataclass(frozen=True, kw_only=True)
class AblationSettings(Group):
    """Ablation"""

    variants: str = setting(
        "all", "`all` that apply, or a list in which `full:3` gives a variant its own number of seeds"
    )
    seeds: int = setting(3, "Runs of each variant, with seeds from `--seed` up", minimum=1, maximum=100)
    long_encoder: str = setting("", "A Longformer, as a hub repository or local folder, for the variant `longformer`")


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Group):
    """Report"""

    report_templates: str = setting(
        "who+context,who+when+where+context", "Templates that the gallery shows beside those of `--guidance`"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.templates  # noqa: B018  (reading them checks them)

    @property
    def templates(self) -> tuple[str, ...]:
        return tuple(guidance_name(part) for part in self.report_templates.split(",") if part.strip())
