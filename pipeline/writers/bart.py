"""The decoder that starts from BART's."""

from typing import TYPE_CHECKING, Any

from pipeline.features.text import text_config
from pipeline.settings import Settings
from pipeline.settings.training import PASSAGES
from pipeline.settings.weights import TEXT_MODEL_FILES, WEIGHTS_FILE, model_folder
from warehouse.errors import JoganicError

if TYPE_CHECKING:
    from models.bart_decoder import BartDecoder
    from models.decoder import DecoderConfig

FROM_TEXT_ENCODER = True


def check(settings: Settings) -> None:
    if "text" not in settings.decoder.input_names:
        raise JoganicError("--decoder bart always reads the article. Add text to --inputs, or use --decoder paper.")
    if settings.text.text_layers != "last":
        raise JoganicError("--decoder bart reads its encoder's last layer. Set --text-layers last.")


def _config(settings: Settings) -> dict[str, Any]:
    bart, name = text_config(settings.text), settings.text.text_encoder
    if bart["model_type"] != "bart" or bart.get("scale_embedding") or bart["activation_function"] != "gelu":
        raise JoganicError(f"--decoder bart needs a BART as --text-encoder, such as facebook/bart-base, not {name}.")
    return bart


def size(settings: Settings, widths: dict[str, int]) -> tuple[float, int]:
    bart = _config(settings)
    width, layers = bart["d_model"], bart["decoder_layers"]
    rows = bart["vocab_size"] + bart["max_position_embeddings"] + layers * (8 * width + 2 * bart["decoder_ffn_dim"])
    added = 400 * sum(widths.values()) + 3000 * width  # about, for our own parts
    return rows * width + added, layers * bart["decoder_attention_heads"]


def empty(config: "DecoderConfig") -> "BartDecoder":
    from models.bart_decoder import BartDecoder

    return BartDecoder(config)


def new(settings: Settings, shared: dict[str, Any]) -> "BartDecoder":
    from safetensors import safe_open

    from models.decoder import DecoderConfig

    bart, folder = _config(settings), model_folder(settings.text.text_encoder, TEXT_MODEL_FILES, "--text-encoder")
    extra = {
        "layers": bart["decoder_layers"],
        "feed_forward": bart["decoder_ffn_dim"],
        "positions": bart["max_position_embeddings"],
    }
    if settings.decoder.finds_subject:
        extra |= {"subject": True, "photo": PASSAGES in settings.features_read}
    sizes = {"vocabulary": bart["vocab_size"], "width": bart["d_model"], "heads": bart["decoder_attention_heads"]}
    decoder, tensors = empty(DecoderConfig(**shared | sizes, extra=extra)), {}
    with safe_open(folder / WEIGHTS_FILE, "pt") as file:  # the encoder's tensors are never read
        for key in list(file.keys()):
            part, _, rest = key.removeprefix("model.").partition(".")
            if part in ("decoder", "shared"):
                tensors[rest if part == "decoder" else "embed_tokens.weight"] = file.get_tensor(key)
    decoder.pretrained.load_state_dict(tensors)
    return decoder
