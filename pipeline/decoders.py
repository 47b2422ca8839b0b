"""Making a decoder, new or from a run."""

import json
from collections.abc import Callable

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from models.bart_decoder import BartDecoder
from models.decoder import Decoder, DecoderConfig
from models.paper_decoder import PaperDecoder
from pipeline.position import MARK_KINDS
from pipeline.settings import Settings
from pipeline.weights import TEXT_MODEL_FILES, WEIGHTS_FILE, model_folder
from warehouse.errors import JoganicError
from warehouse.runs import RunFolder

DECODERS: dict[str, Callable[[DecoderConfig], Decoder]] = {"paper": PaperDecoder, "bart": BartDecoder}


def new_decoder(settings: Settings, vocabulary: int, widths: dict[str, int]) -> Decoder:
    """An untrained decoder for features of these `widths`."""
    wanted = settings.decoder
    shared = {
        "kind": wanted.decoder,
        "sources": {name: widths[name] for name in wanted.input_names},
        "dropout": wanted.dropout,
        "guided": wanted.template_guidance,
        "per_active_component": settings.training.train_components != "predicted",
        "copy_pointer": wanted.copy_pointer,
        "mark_kinds": MARK_KINDS if wanted.use_position and "text" in wanted.input_names else 0,
    }
    torch.manual_seed(settings.training.seed)
    if wanted.decoder == "bart":
        return _from_bart(settings.text.text_encoder, shared)
    return PaperDecoder(DecoderConfig(vocabulary=vocabulary, width=wanted.width, heads=wanted.heads, **shared))  # type: ignore[arg-type]


def _from_bart(name: str, shared: dict[str, object]) -> BartDecoder:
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
    decoder = BartDecoder(DecoderConfig(**sizes, **shared, extra=extra))  # type: ignore[arg-type]
    tensors = {}
    with safe_open(folder / WEIGHTS_FILE, "pt") as file:  # the encoder's tensors are never read
        for key in list(file.keys()):
            part, _, rest = key.removeprefix("model.").partition(".")
            if part in ("decoder", "shared"):
                tensors[rest if part == "decoder" else "embed_tokens.weight"] = file.get_tensor(key)
    decoder.pretrained.load_state_dict(tensors)
    return decoder


def load_decoder(run: RunFolder) -> Decoder:
    config = DecoderConfig(**run.facts["decoder"])
    with torch.device("meta"):
        decoder = DECODERS[config.kind](config)
    decoder.load_state_dict(load_file(run.weights), assign=True)
    return decoder


def warm_start(decoder: Decoder, run: RunFolder) -> None:
    """Start from another run's weights. Parts that it lacks, such as attention to the photo, stay as initialised."""
    own, theirs = decoder.state_dict(), load_file(run.weights)
    unfit = [name for name, tensor in theirs.items() if name in own and own[name].shape != tensor.shape]
    if run.facts["decoder"]["kind"] != decoder.config.kind or unfit:
        raise JoganicError(
            f"--warm-start {run.name} is a decoder of another kind or size{f' (see {unfit[0]})' if unfit else ''}. "
            "Use the preset and encoders that it was trained with."
        )
    decoder.load_state_dict({name: tensor for name, tensor in theirs.items() if name in own}, strict=False)
