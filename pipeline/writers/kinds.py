"""The kinds of decoder: the paper's, BART's, and those of plug-ins. Each loads torch only to build a model."""

from typing import TYPE_CHECKING, Any, Protocol, cast

from pipeline.features.text import text_config
from pipeline.settings import Settings
from pipeline.settings.plugins import DECODERS
from pipeline.settings.training import PASSAGES, DecoderSettings
from pipeline.settings.weights import TEXT_MODEL_FILES, WEIGHTS_FILE, model_folder
from warehouse.errors import JoganicError

if TYPE_CHECKING:
    from models.bart_decoder import BartDecoder
    from models.decoder import Decoder, DecoderConfig


class DecoderKind(Protocol):
    """What a kind of decoder defines. A plug-in gives a module with these names."""

    FROM_TEXT_ENCODER: bool  # whether it is the pretrained decoder that goes with `--text-encoder`

    def check(self, settings: Settings) -> None:
        """Raise a JoganicError if the settings do not suit it."""

    def size(self, settings: Settings, widths: dict[str, int]) -> tuple[float, int]:
        """Return about how many parameters it has, and how many attention heads read the article."""

    def empty(self, config: "DecoderConfig") -> "Decoder":
        """Return a decoder into which a run's weights can be loaded."""

    def new(self, settings: Settings, shared: dict[str, Any]) -> "Decoder":
        """Return an untrained decoder. `shared` has the fields of `DecoderConfig` that are the same for every kind."""


class _Paper:
    """The paper's decoder, which is trained from scratch."""

    FROM_TEXT_ENCODER = False
    _BLOCKS = 8
    _BYTE_VOCABULARY = 260

    def check(self, settings: Settings) -> None:
        """It reads any features, so every setting suits it."""

    def size(self, settings: Settings, widths: dict[str, int]) -> tuple[float, int]:
        width = settings.decoder.width
        vocabulary = text_config(settings.text).get("vocab_size", self._BYTE_VOCABULARY)
        block = width * (11 * width + 3 * width * len(widths) + 2 * sum(widths.values()))  # its parameters
        return vocabulary * width + self._BLOCKS * block, self._BLOCKS * settings.decoder.heads

    def empty(self, config: "DecoderConfig") -> "Decoder":
        from models.paper_decoder import PaperDecoder

        return PaperDecoder(config)

    def new(self, settings: Settings, shared: dict[str, Any]) -> "Decoder":
        from models.decoder import DecoderConfig

        return self.empty(DecoderConfig(**shared, width=settings.decoder.width, heads=settings.decoder.heads))


class _Bart:
    """The decoder that starts from BART's."""

    FROM_TEXT_ENCODER = True

    def check(self, settings: Settings) -> None:
        if "text" not in settings.decoder.input_names:
            raise JoganicError("--decoder bart always reads the article. Add text to --inputs, or use --decoder paper.")
        if settings.text.text_layers != "last":
            raise JoganicError("--decoder bart reads its encoder's last layer. Set --text-layers last.")

    def _config(self, settings: Settings) -> dict[str, Any]:
        """Return the text encoder's configuration, or raise JoganicError if it is not a BART that we can use."""
        bart = text_config(settings.text)
        if bart["model_type"] != "bart" or bart.get("scale_embedding") or bart["activation_function"] != "gelu":
            name = settings.text.text_encoder
            raise JoganicError(
                f"--decoder bart needs a BART as --text-encoder, such as facebook/bart-base, not {name}."
            )
        return bart

    def size(self, settings: Settings, widths: dict[str, int]) -> tuple[float, int]:
        bart = self._config(settings)
        width, layers = bart["d_model"], bart["decoder_layers"]
        embeddings = (bart["vocab_size"] + bart["max_position_embeddings"]) * width
        layer = (8 * width + 2 * bart["decoder_ffn_dim"]) * width
        our_additions = 400 * sum(widths.values()) + 3000 * width  # roughly, the parameters that BART lacks
        return embeddings + layers * layer + our_additions, layers * bart["decoder_attention_heads"]

    def empty(self, config: "DecoderConfig") -> "BartDecoder":
        from models.bart_decoder import BartDecoder

        return BartDecoder(config)

    def new(self, settings: Settings, shared: dict[str, Any]) -> "BartDecoder":
        from safetensors import safe_open

        from models.decoder import DecoderConfig

        bart = self._config(settings)
        extra = {
            "layers": bart["decoder_layers"],
            "feed_forward": bart["decoder_ffn_dim"],
            "positions": bart["max_position_embeddings"],
        }
        if settings.decoder.finds_subject:
            extra |= {"subject": True, "photo": PASSAGES in settings.features_read}
        sizes = {"vocabulary": bart["vocab_size"], "width": bart["d_model"], "heads": bart["decoder_attention_heads"]}
        decoder = self.empty(DecoderConfig(**shared | sizes, extra=extra))

        folder = model_folder(settings.text.text_encoder, TEXT_MODEL_FILES, "--text-encoder")
        tensors = {}
        with safe_open(folder / WEIGHTS_FILE, "pt") as file:  # the encoder's tensors are never read
            for key in list(file.keys()):
                half, _, name = key.removeprefix("model.").partition(".")  # as in "model.decoder.layers.0.fc1.bias"
                if half == "decoder":
                    tensors[name] = file.get_tensor(key)
                elif half == "shared":
                    tensors["embed_tokens.weight"] = file.get_tensor(key)
        decoder.pretrained.load_state_dict(tensors)
        return decoder


PAPER, BART = _Paper(), _Bart()


def decoder_kind(name: str) -> DecoderKind:
    return cast(DecoderKind, DECODERS.load(name))


def has_leading_space(settings: DecoderSettings) -> bool:
    """Say whether captions start with a space, so that an opening name has the tokens that it has in the article."""
    return settings.copy_pointer or decoder_kind(settings.decoder).FROM_TEXT_ENCODER
