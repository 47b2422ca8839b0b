"""The photo half of SigLIP, whose vector for a photo can be compared with its vectors for texts."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.features.transformers_model import CONFIGS, TransformersEncoder
from pipeline.settings.weights import WEIGHTS_FILE, model_files

TOKENIZER_FILE = "tokenizer.json"


def _patches_first(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """The same numbers, laid out as torch's attention reads them. Otherwise it copies its weights for each patch."""
    patches = inputs[1].transpose(0, 1).contiguous().transpose(0, 1)
    return inputs[0], patches, patches


class SiglipEncoder(TransformersEncoder):
    @cached_property
    def files(self) -> list[Path]:
        """Those of the text half too, so that an export has both."""
        return model_files(self.settings.image_weights, (*CONFIGS, TOKENIZER_FILE, WEIGHTS_FILE), "--image-weights")

    def load(self) -> nn.Module:
        network: Any = super().load()
        network.head.attention.register_forward_pre_hook(_patches_first)
        return network

    @cached_property
    def network(self) -> nn.Module:
        network: Any = self.loaded
        return self.hardware.freeze(network, unpacked={network.head.attention.out_proj})

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        """The photo's own vector, then its patches averaged in squares of four."""
        output = network(pixel_values=pixels)
        patches = output.last_hidden_state.transpose(1, 2)
        cells = (
            F.avg_pool2d(patches.unflatten(2, (math.isqrt(int(patches.shape[2])), -1)), 2).flatten(2).transpose(1, 2)
        )
        return torch.cat([output.pooler_output[:, None], cells], 1)
