"""Every setting, grouped by the stage that reads it."""

import dataclasses
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.settings.download import DownloadSettings
from pipeline.settings.drafting import DecodingSettings, ScoringSettings, SelectionSettings
from pipeline.settings.entities import EntitySettings, PredictorSettings, WikipediaSettings
from pipeline.settings.experiments import AblationSettings, DivisionSettings, ExperimentSettings, ReportSettings
from pipeline.settings.features import SIGLIP, SIGLIP_WEIGHTS, ImageSettings, LabelSettings, TextSettings
from pipeline.settings.fields import Group, parse, setting
from pipeline.settings.presets import PRESETS
from pipeline.settings.source import SourceSettings
from pipeline.settings.templates import names
from pipeline.settings.training import INPUTS, PASSAGES, DecoderSettings, TrainingSettings
from warehouse.errors import JoganicError, suggest


@dataclass(frozen=True, kw_only=True)
class BuildSettings(Group):
    """The build"""

    data_dir: str = setting("data", "Where everything is stored", fingerprinted=False)
    preset: str = setting("base", "A set of defaults", choices=tuple(PRESETS), fingerprinted=False)
    force: str = setting("", "Tasks to rebuild although they are up to date, with commas between", fingerprinted=False)
    allow_shrink: bool = setting(
        False, "Let a build become current although it has lost much, or its source is cut off", fingerprinted=False
    )
    features: str = setting("", "Features to cache besides those of `--inputs`", fingerprinted=False)
    device: str = setting(
        "auto",
        "`auto` is CUDA where present; `mps` is Apple's GPU",
        choices=("auto", "cpu", "cuda", "mps"),
        fingerprinted=False,
    )
    engine: str = setting(
        "auto",
        "What runs the encoders on a CPU; `auto` is the quickest",
        choices=("auto", "torch"),
        fingerprinted=False,
    )
    precision: str = setting(
        "auto",
        "`auto` is mixed precision where the hardware has it, and 8 bits in a CPU's encoders",
        choices=("auto", "float32", "bfloat16", "float16"),
        fingerprinted=False,
    )
    cluster: str = setting("", "Address of a dask.distributed scheduler to work on", fingerprinted=False)


@dataclass(frozen=True, kw_only=True)
class Settings:
    build: BuildSettings
    source: SourceSettings
    download: DownloadSettings
    labels: LabelSettings
    wikipedia: WikipediaSettings
    predictor: PredictorSettings
    entities: EntitySettings
    images: ImageSettings
    text: TextSettings
    division: DivisionSettings
    decoder: DecoderSettings
    training: TrainingSettings
    selection: SelectionSettings
    decoding: DecodingSettings
    scoring: ScoringSettings
    ablation: AblationSettings
    experiments: ExperimentSettings
    report: ReportSettings

    def _with_passages(self, features: tuple[str, ...]) -> tuple[str, ...]:
        compared = self.decoder.finds_subject and "image" in features and self.images.image_encoder == SIGLIP
        return (*features, PASSAGES) if compared else features

    @property
    def features_read(self) -> tuple[str, ...]:
        """The features that a run depends on."""
        return self._with_passages(self.decoder.input_names)

    @property
    def cached_inputs(self) -> tuple[str, ...]:
        return names(f"{self.decoder.inputs},{self.build.features}", INPUTS, "a feature")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The features that a build must have."""
        return self._with_passages(self.cached_inputs)

    def flat(self) -> dict[str, Any]:
        return {name: value for group in dataclasses.asdict(self).values() for name, value in group.items()}


GROUPS: dict[str, type[Group]] = typing.get_type_hints(Settings)
FIELDS = {field.name: field for group in GROUPS.values() for field in dataclasses.fields(group)}
# Each feature that has pretrained weights, with the setting that locates them.
WEIGHTS = {field.metadata["weights_of"]: name for name, field in FIELDS.items() if field.metadata["weights_of"]}


def resolve(options: Mapping[str, object]) -> Settings:
    """Lay `options`, typed or as text, over their preset."""
    for name in options:
        if name not in FIELDS:
            raise JoganicError(f"There is no setting {name!r}. {suggest(name, FIELDS)}")
    given = {name: parse(FIELDS[name], value) for name, value in options.items()}
    # A preset's `steps` would otherwise override the `epochs` that were asked for.
    values = {**PRESETS.get(given.get("preset", "base"), {}), **({"steps": 0} if "epochs" in given else {}), **given}
    if values.get("image_encoder") == SIGLIP and given.keys() & {"image_encoder", "image_weights"} == {"image_weights"}:
        del values["image_encoder"]  # weights given alone have always meant those of a ResNet-50
    elif values.get("image_encoder") == SIGLIP:
        values.setdefault("image_weights", SIGLIP_WEIGHTS)
    groups: dict[str, Any] = {
        name: group(**{field.name: values[field.name] for field in dataclasses.fields(group) if field.name in values})
        for name, group in GROUPS.items()
    }
    return Settings(**groups)
