"""The decoder that starts from BART's."""

import json
from typing import Any

from safetensors import safe_open

from models.bart_decoder import BartDecoder
from models.decoder import DecoderConfig
from pipeline.settings import Settings
from pipeline.support.weights import TEXT_MODEL_FILES, WEIGHTS_FILE, model_folder
from warehouse.errors import JoganicError

DECODER = BartDecoder


def new(settings: Settings, shared: dict[str, Any]) -> BartDecoder:
    name = settings.text.text_encoder
    folder = model_folder(name, TEXT_MODEL_FILES, "--text-encoder")
    bart = json.loads((folder / "config.json").read_text())
    if bart["model_type"] != "bart" or bart.get("scale_embedding") or bart["activation_function"] != "gelu":
        raise JoganicError(
            f"--decoder bart needs a BART model as --text-encoder, such as facebook/bart-base, not {name}."
        )
    extra = {
        "layers": bart["decoder_layers"],
        "feed_forward": bart["decoder_ffn_dim"],
        "positions": bart["max_position_embeddings"],
    }
    sizes = {"vocabulary": bart["vocab_size"], "width": bart["d_model"], "heads": bart["decoder_attention_heads"]}
    decoder = BartDecoder(DecoderConfig(**shared | sizes, extra=extra))
    tensors = {}
    with safe_open(folder / WEIGHTS_FILE, "pt") as file:  # the encoder's tensors are never read
        for key in list(file.keys()):
            part, _, rest = key.removeprefix("model.").partition(".")
            if part in ("decoder", "shared"):
                tensors[rest if part == "decoder" else "embed_tokens.weight"] = file.get_tensor(key)
    decoder.pretrained.load_state_dict(tensors)
    return decoder
