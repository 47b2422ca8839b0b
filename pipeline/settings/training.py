"""Settings of TrainDecoder."""

from dataclasses import dataclass

from pipeline.settings.fields import Group, setting
from pipeline.settings.plugins import DECODERS
from pipeline.settings.templates import names
from warehouse.errors import JoganicError

# These are the features. Each name is also that of a module in pipeline/features.
INPUTS = ("image", "text", "entities")  # A decoder can attend to these.
PASSAGES = "passages"  # `Settings.features_read` says when a run uses these.
DESCRIPTIONS = "descriptions"  # Only drafting reads these.


@dataclass(frozen=True, kw_only=True)
class DecoderSettings(Group):
    """Decoder"""

    decoder: str = setting(
        "paper",
        "What writes captions: the paper's decoder, trained from scratch; BART's pretrained one; or a plug-in's",
        choices=tuple(DECODERS.built_in),
        other_values=True,
    )
    inputs: str = setting("image,text,entities", "The features that the decoder attends to")
    template_guidance: bool = setting(
        True, "Guide the decoder by a caption's components; false gives Transform and Tell's model"
    )
    width: int = setting(256, "Width of the paper's decoder; its feed-forward layers are four times as wide", minimum=2)
    heads: int = setting(4, "Attention and convolution heads of the paper's decoder", minimum=1)
    dropout: float = setting(0.1, "Dropout throughout the decoder", minimum=0, maximum=0.9)
    copy_pointer: bool = setting(True, "Let the decoder copy tokens from the article")
    use_position: bool = setting(
        False, "Favour the text near the photo, and encode the whole of an article that has a photo inside it"
    )
    window: int = setting(256, "With `--use-position`, the tokens around the photo that the decoder reads", minimum=16)
    find_subject: bool = setting(
        False,
        "With `--use-position`, rank the article's people for each photo, and write about the likeliest",
        before=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        DECODERS.check(self.decoder)
        if not self.input_names:
            raise JoganicError(f"--inputs is empty. Name at least one of {', '.join(INPUTS)}.")
        if self.width % self.heads or self.width % 2:
            raise JoganicError(f"--width ({self.width}) must be even and a multiple of --heads ({self.heads}).")

    @property
    def input_names(self) -> tuple[str, ...]:
        return names(self.inputs, INPUTS, "an input")

    @property
    def finds_subject(self) -> bool:
        return self.find_subject and self.use_position and "text" in self.input_names


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Group):
    """Training"""

    train_components: str = setting(
        "mixed",
        "The components that guide the decoder in training: its own prediction, the caption's, or a mix of both",
        choices=("predicted", "true", "mixed"),
    )
    hide_position: float = setting(
        0.0,
        "With `--use-position`, the share of training examples that are shown without their position",
        minimum=0,
        maximum=1,
        before=0.0,
    )
    choice_captions: int = setting(
        0,
        "With `--find-subject`, the most validation captions on which to learn which candidate to choose",
        minimum=0,
        before=0,
    )
    epochs: float = setting(5.0, "Passes over the training captions", minimum=0.001)
    steps: int = setting(0, "Optimiser steps; if above 0, this replaces `--epochs`", minimum=0)
    batch_size: int = setting(16, "Captions in a step", minimum=1)
    learning_rate: float = setting(1e-3, "Peak learning rate", minimum=0)
    warmup: float = setting(0.05, "Share of the steps over which the rate rises; then it falls", minimum=0, maximum=1)
    validate_every: int = setting(0, "Steps between validations; 0 is once an epoch, or every 4,096 steps", minimum=0)
    patience: int = setting(30, "Stop after this many validations without a better loss; 0 never stops", minimum=0)
    warm_start: str = setting(
        "", "A run, or an exported folder, whose weights training starts from", fingerprinted=False
    )
    seed: int = setting(0, "Seed of initial weights, order and dropout", minimum=0)
    loader_workers: int = setting(
        -1,
        "Processes that read the cache during training; -1 is up to 4 beside a GPU, else none",
        minimum=-1,
        fingerprinted=False,
    )
    train_processes: int = setting(
        1, "Processes that share each batch, one for each GPU", minimum=1, maximum=64, fingerprinted=False
    )
