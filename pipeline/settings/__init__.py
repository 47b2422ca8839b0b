"""Every setting, grouped by the stage that reads it."""

import dataclasses
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.settings.drafting import (
    NO_VISION_MODEL,
    DecodingSettings,
    ScoringSettings,
    SelectionSettings,
    VisionSettings,
)
from pipeline.settings.experiments import AblationSettings, DivisionSettings, ExperimentSettings, ReportSettings
from pipeline.settings.features import (
    SIGLIP,
    SIGLIP_WEIGHTS,
    EntitySettings,
    ImageSettings,
    LabelSettings,
    PredictorSettings,
    TextSettings,
    WikipediaSettings,
)
from pipeline.settings.fields import Group, flag, parse, setting
from pipeline.settings.presets import PRESETS
from pipeline.settings.source import DownloadSettings, SourceSettings
from pipeline.settings.templates import names
from pipeline.settings.training import DESCRIPTIONS, INPUTS, PASSAGES, DecoderSettings, TrainingSettings
from warehouse.errors import JoganicError, suggest


@dataclass(frozen=True, kw_only=True)
class BuildSettings(Group):
    """The build"""

    data_dir: str = setting("data", "The folder for the tables, the cache and the trained runs", fingerprinted=False)
    preset: str = setting("base", "A set of defaults", choices=tuple(PRESETS), fingerprinted=False)
    force: str = setting("", "Tasks to redo although they are up to date, separated by commas", fingerprinted=False)
    allow_shrink: bool = setting(
        False,
        "Let a build become current although it has lost over a quarter of its records, or its source is cut off",
        fingerprinted=False,
    )
    features: str = setting("", "Features to cache besides those of `--inputs`", fingerprinted=False)
    device: str = setting(
        "auto",
        "Where models run. `auto` takes CUDA if there is any, and `mps` is Apple's GPU",
        choices=("auto", "cpu", "cuda", "mps"),
        fingerprinted=False,
    )
    engine: str = setting(
        "auto",
        "What runs the encoders on a CPU. `auto` takes OpenVINO where it can",
        choices=("auto", "torch"),
        fingerprinted=False,
    )
    precision: str = setting(
        "auto",
        "`auto` is mixed precision where the hardware has it, and 8 bits in a CPU's encoders if they stay accurate",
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
    vision: VisionSettings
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
        """Add the passages where a photo is compared with them, which only SigLIP can do."""
        if self.decoder.finds_subject and "image" in features and self.images.image_encoder == SIGLIP:
            return (*features, PASSAGES)
        return features

    @property
    def features_read(self) -> tuple[str, ...]:
        """Return the features that a run depends on. A build may have more."""
        return self._with_passages(self.decoder.input_names)

    @property
    def cached_inputs(self) -> tuple[str, ...]:
        """Return the features that `--inputs` or `--features` names."""
        return names(f"{self.decoder.inputs},{self.build.features}", INPUTS, "a feature")

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Return the features that a build must have."""
        return (*self._with_passages(self.cached_inputs), *self.description_features)

    @property
    def description_features(self) -> tuple[str, ...]:
        """Return the feature of the vision model, if there is one. Drafting reads it, and training does not."""
        return () if self.vision.vision_model == NO_VISION_MODEL else (DESCRIPTIONS,)

    def flat(self) -> dict[str, Any]:
        """Return every setting by its name, without the groups."""
        return {name: value for group in dataclasses.asdict(self).values() for name, value in group.items()}


GROUPS: dict[str, type[Group]] = typing.get_type_hints(Settings)
FIELDS = {field.name: field for group in GROUPS.values() for field in dataclasses.fields(group)}
# Each feature that has pretrained weights, with the setting that locates them.
WEIGHTS = {field.metadata["weights_of"]: name for name, field in FIELDS.items() if field.metadata["weights_of"]}


# Settings that act only together with others. Each row has their names, what they need, and a test of that need.
_NEEDS: list[tuple[tuple[str, ...], str, Callable[[Settings], bool]]] = [
    (("window", "hide_position", "find_subject"), "--use-position true", lambda given: given.decoder.use_position),
    (("find_subject",), "text among the --inputs", lambda given: "text" in given.decoder.input_names),
    (("choice_captions",), "--find-subject true", lambda given: given.decoder.finds_subject),
    (("image_patches",), "--image-encoder siglip", lambda given: given.images.image_encoder == SIGLIP),
]


def resolve(options: Mapping[str, object]) -> Settings:
    """Return the settings that these `options`, typed or as text, give when they are laid over their preset."""
    for name in options:
        if name not in FIELDS:
            raise JoganicError(f"There is no setting {name!r}. {suggest(name, FIELDS)}")
    given = {name: parse(FIELDS[name], value) for name, value in options.items()}
    values = dict(PRESETS.get(given.get("preset", "base"), {}))
    if "epochs" in given:
        values["steps"] = 0  # The preset's steps would otherwise override the epochs that were asked for.
    values |= given
    if values.get("image_encoder") == SIGLIP:
        values.setdefault("image_weights", SIGLIP_WEIGHTS)
    else:
        values.pop("image_patches", None)  # It would give another encoder's features a second store, to no purpose.
    groups: dict[str, Any] = {}
    for name, group in GROUPS.items():
        names_in_group = {field.name for field in dataclasses.fields(group)}
        groups[name] = group(**{key: value for key, value in values.items() if key in names_in_group})
    return Settings(**groups)


def refuse_ineffective(options: Mapping[str, object]) -> None:
    """Raise a JoganicError if the user has changed a setting that the other settings leave without any effect."""
    settings = resolve(options)
    preset = PRESETS[settings.build.preset]
    for dependent_names, need, is_met in _NEEDS:
        for name in dependent_names:
            if name not in options or is_met(settings):
                continue
            if parse(FIELDS[name], options[name]) not in (FIELDS[name].default, preset.get(name)):
                raise JoganicError(f"{flag(name)} has no effect without {need}. Give that too, or leave it out.")
