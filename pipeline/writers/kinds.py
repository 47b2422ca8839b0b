"""Each kind of decoder is a module, beside this one or in a plug-in. It loads torch only to build a model."""

from typing import TYPE_CHECKING, Any, Protocol, cast

from pipeline.settings import Settings
from pipeline.settings.plugins import DECODERS
from pipeline.settings.training import DecoderSettings

if TYPE_CHECKING:
    from models.decoder import Decoder, DecoderConfig


class DecoderKind(Protocol):
    """What such a module defines."""

    FROM_TEXT_ENCODER: bool  # whether it is the pretrained decoder that goes with `--text-encoder`

    def check(self, settings: Settings) -> None:
        """Raise a JoganicError if the settings do not suit it."""

    def size(self, settings: Settings, widths: dict[str, int]) -> tuple[float, int]:
        """About how many parameters it has, and how many attention heads read the article."""

    def empty(self, config: "DecoderConfig") -> "Decoder": ...
    def new(self, settings: Settings, shared: dict[str, Any]) -> "Decoder":
        """An untrained one. `shared` has the fields of `DecoderConfig` that are the same for every kind."""


def decoder_kind(name: str) -> DecoderKind:
    return cast(DecoderKind, DECODERS.load(name))


def has_leading_space(settings: DecoderSettings) -> bool:
    """Whether captions get one, so that a name that opens a caption has the tokens that it has in the article."""
    return settings.copy_pointer or decoder_kind(settings.decoder).FROM_TEXT_ENCODER
