"""Making a decoder, new or from a run."""

import torch
from safetensors.torch import load_file

from models.decoder import Decoder, DecoderConfig
from pipeline.decoder.batches import INPUT_VERSION
from pipeline.decoder.kinds import decoder_kind
from pipeline.decoder.photo_position import MARK_KINDS
from pipeline.settings import Settings
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder


def empty_decoder(config: DecoderConfig) -> Decoder:
    return decoder_kind(config.kind).empty(config)


def new_decoder(settings: Settings, vocabulary: int, widths: dict[str, int]) -> Decoder:
    """An untrained decoder for features of these `widths`."""
    wanted = settings.decoder
    shared = {
        "kind": wanted.decoder,
        "vocabulary": vocabulary,
        "sources": {name: widths[name] for name in wanted.input_names},
        "dropout": wanted.dropout,
        "guided": wanted.template_guidance,
        "per_active_component": settings.training.train_components == "mixed",
        "copy_pointer": wanted.copy_pointer,
        "mark_kinds": MARK_KINDS if wanted.use_position and "text" in wanted.input_names else 0,
    }
    torch.manual_seed(settings.training.seed)
    return decoder_kind(wanted.decoder).new(settings, shared)


def _check_inputs(run: RunFolder) -> None:
    if run.card.input_version != INPUT_VERSION:
        raise JoganicError(f"{run.name} reads its inputs in a way that only a later release knows. Upgrade joganic.")


def load_decoder(run: RunFolder) -> Decoder:
    _check_inputs(run)
    with torch.device("meta"):
        decoder = empty_decoder(DecoderConfig(**run.card.decoder))
    decoder.load_state_dict(load_file(run.weights), assign=True)
    return decoder


def warm_start(decoder: Decoder, run: RunFolder) -> None:
    """Start from another run's weights. Parts that it lacks, such as attention to the photo, stay as initialised."""
    _check_inputs(run)
    own, theirs = decoder.state_dict(), load_file(run.weights)
    unfit = [name for name, tensor in theirs.items() if name in own and own[name].shape != tensor.shape]
    if run.card.decoder["kind"] != decoder.config.kind or unfit:
        raise JoganicError(
            f"--warm-start {run.name} is a decoder of another kind or size{f' (see {unfit[0]})' if unfit else ''}. "
            "Use the preset and encoders that it was trained with."
        )
    decoder.load_state_dict({name: tensor for name, tensor in theirs.items() if name in own}, strict=False)
