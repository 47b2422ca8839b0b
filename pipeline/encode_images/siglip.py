"""The photo half of SigLIP, whose vector for a photo can be compared with its vectors for texts."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.encode_images.transformers_model import CONFIGS, TransformersEncoder
from pipeline.settings.weights import WEIGHTS_FILE, model_files

TOKENIZER_FILE = "tokenizer.json"


class SiglipEncoder(TransformersEncoder):
    @cached_property
    def files(self) -> list[Path]:
        """Those of the text half too, so that an export has both."""
        return model_files(self.settings.image_weights, (*CONFIGS, TOKENIZER_FILE, WEIGHTS_FILE), "--image-weights")

    @cached_property
    def network(self) -> nn.Module:
        network: Any = self.load()
        return self.hardware.freeze(network, unpacked={network.head.attention.out_proj})

    def encode(self, network: Any, pixels: Tensor) -> Tensor:
        """The photo's own vector, then its patches averaged in squares of four."""
        output = network(pixel_values=pixels)
        patches = output.last_hidden_state.mT
        cells = F.avg_pool2d(patches.unflatten(2, (round(patches.shape[2] ** 0.5), -1)), 2).flatten(2).mT
        return torch.cat([output.pooler_output[:, None], cells], 1)
