"""Making a decoder, new or from a run."""

import torch
from safetensors.torch import load_file

from models.decoder import Decoder, DecoderConfig
from pipeline.settings import Settings
from pipeline.writers.batches import INPUT_VERSION
from pipeline.writers.kinds import decoder_kind
from pipeline.writers.photo_position import FOCUSED_MARK_KINDS, MARK_KINDS, SUBJECT_NAME_MARK
from warehouse.errors import JoganicError
from warehouse.trained.runs import RunFolder

_SUBJECT_BIAS = 1.0  # on attention to the subject's name; a short training could not take it so far from 0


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
    if wanted.finds_subject:
        shared["mark_kinds"] = FOCUSED_MARK_KINDS
    torch.manual_seed(settings.training.seed)
    decoder = decoder_kind(wanted.decoder).new(settings, shared)
    if wanted.finds_subject and decoder.mark_bias is not None:
        decoder.mark_bias.weight.data[SUBJECT_NAME_MARK] = _SUBJECT_BIAS
    return decoder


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
    """Start from another run's weights. Parts that it lacks, or has for another image encoder, stay as initialised."""
    _check_inputs(run)
    own, theirs = decoder.state_dict(), load_file(run.weights)
    for name in own.keys() & theirs.keys():
        if name.startswith("mark_") and own[name].shape[1] == theirs[name].shape[1]:  # one may know more marks
            theirs[name] = torch.cat([theirs[name], own[name][len(theirs[name]) :]])[: len(own[name])]
    same = all(run.card.decoder[size] == getattr(decoder.config, size) for size in ("width", "heads", "vocabulary"))
    if same and run.card.decoder["sources"].get("image") != decoder.config.sources.get("image"):
        theirs = {name: x for name, x in theirs.items() if name in own and own[name].shape == x.shape}
    theirs.pop("photo.usual", None)  # it is this archive's own
    unfit = [name for name, tensor in theirs.items() if name in own and own[name].shape != tensor.shape]
    if run.card.decoder["kind"] != decoder.config.kind or unfit:
        raise JoganicError(
            f"--warm-start {run.name} is a decoder of another kind or size{f' (see {unfit[0]})' if unfit else ''}. "
            "Use the preset and encoders that it was trained with."
        )
    decoder.load_state_dict({name: tensor for name, tensor in theirs.items() if name in own}, strict=False)
