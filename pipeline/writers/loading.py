"""Makes a decoder, either new or from a run."""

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
    """Return an untrained decoder for features of these `widths`."""
    wanted = settings.decoder
    mark_kinds = 0
    if wanted.finds_subject:
        mark_kinds = FOCUSED_MARK_KINDS
    elif wanted.use_position and "text" in wanted.input_names:
        mark_kinds = MARK_KINDS
    shared = {
        "kind": wanted.decoder,
        "vocabulary": vocabulary,
        "sources": {name: widths[name] for name in wanted.input_names},
        "dropout": wanted.dropout,
        "guided": wanted.template_guidance,
        "per_active_component": settings.training.train_components == "mixed",
        "copy_pointer": wanted.copy_pointer,
        "mark_kinds": mark_kinds,
    }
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
    """Start from another run's weights. Layers that it lacks, or has for another image encoder, stay as initialised."""
    _check_inputs(run)
    ours = decoder.state_dict()
    stored = {name: tensor for name, tensor in load_file(run.weights).items() if name in ours}
    stored.pop("photo.usual", None)  # it is the mean of this archive's own photos
    for name, tensor in stored.items():
        # One of the two decoders may know more marks than the other, so rows are added from ours or cut off.
        if name.startswith("mark_") and tensor.shape[1] == ours[name].shape[1]:
            stored[name] = torch.cat([tensor, ours[name][len(tensor) :]])[: len(ours[name])]

    config = run.card.decoder
    unfit = [name for name, tensor in stored.items() if tensor.shape != ours[name].shape]
    has_same_size = all(config[size] == getattr(decoder.config, size) for size in ("width", "heads", "vocabulary"))
    has_other_image_encoder = config["sources"].get("image") != decoder.config.sources.get("image")
    if config["kind"] != decoder.config.kind or (unfit and not (has_same_size and has_other_image_encoder)):
        example = f" (see {unfit[0]})" if unfit else ""
        raise JoganicError(
            f"--warm-start {run.name} is a decoder of another kind or size{example}. "
            "Use the preset and encoders that it was trained with."
        )
    decoder.load_state_dict({name: tensor for name, tensor in stored.items() if name not in unfit}, strict=False)
