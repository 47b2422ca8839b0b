"""Frozen linear layers that multiply in 8 bits.

A few channels of a transformer's activations are hundreds of times the rest, and plain rounding would lose the rest. So
each channel is centred and scaled (Xiao et al., 2023), blocks of channels are rotated to spread what is still large
(Ashkboos et al., 2024), and each token is rounded on its own scale. The weights undo all but the rounding.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_BLOCK = 32
_TINY = 1e-6
_USUAL_ROWS = 512


class Moments(NamedTuple):
    """Of each channel of a layer's input."""

    mean: Tensor
    spread: Tensor


def calibrate(network: nn.Module, example: Tensor) -> dict[str, Moments]:
    """By name, the moments of each linear layer that could be rounded."""
    layers = {layer: name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)}
    found = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = inputs[0].flatten(0, -2)
        if len(rows) >= _BLOCK and rows.shape[1] % _BLOCK == 0:  # a head sees too few rows to tell, and costs little
            found[layers[layer]] = Moments(rows.mean(0), rows.std(0))  # type: ignore[index]

    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    try:
        if layers:
            network(example)
    finally:
        for hook in hooks:
            hook.remove()
    return found


def _hadamard() -> Tensor:
    """A rotation that is its own inverse."""
    matrix = torch.ones(1, 1)
    while len(matrix) < _BLOCK:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / _BLOCK**0.5


class EightBitLinear(nn.Module):
    """In the form that OpenVINO turns into an integer product. torch runs it too, but in float32."""

    def __init__(self, layer: nn.Linear, moments: Moments) -> None:
        super().__init__()
        weight = layer.weight.detach()
        # A channel that was silent in calibration would be scaled up so far that it swamped the rest once it fired.
        spread = moments.spread.clamp_min(moments.spread.mean() / 2)
        scale = ((spread + _TINY) / (weight.square().mean(0).sqrt() + _TINY)).sqrt()
        self.gain, self.shift = 1 / scale, -moments.mean / scale
        self.bias = F.linear(moments.mean, weight, layer.bias).detach()
        # Only the feed-forward layers gain from it.
        self.rotation = _hadamard() if layer.in_features != layer.out_features else None
        weight = self._rotated(weight * scale)
        self.step = self._largest(weight).clamp_min(_TINY) / 127  # [outputs, 1]
        self.codes = weight.div_(self.step).round_().to(torch.int8)

    def _rotated(self, x: Tensor) -> Tensor:
        return x if self.rotation is None else F.linear(x.reshape(-1, _BLOCK), self.rotation).reshape(x.shape)

    def _largest(self, weight: Tensor) -> Tensor:
        return weight.abs().amax(1, keepdim=True)

    def forward(self, x: Tensor) -> Tensor:
        x = self._rotated(x * self.gain + self.shift)
        top = x.abs().amax(-1, keepdim=True).clamp_min(_TINY)
        rounded = torch.fake_quantize_per_tensor_affine(x / top, 1 / 127, 0, -128, 127)
        return F.linear(rounded, self.codes.float() * self.step) * top + self.bias


class PairedEightBitLinear(EightBitLinear):
    """Through torch's oneDNN, for a processor with no 8-bit dot product, where OpenVINO's is no quicker than float32.

    AVX2 adds two neighbouring products in 16 bits, so each such pair of weights must fit in 8 bits together.
    """

    def __init__(self, layer: nn.Linear, moments: Moments) -> None:
        super().__init__(layer, moments)
        self._zeros = torch.zeros(layer.out_features, dtype=torch.long)
        self.codes = torch.ops.onednn.qlinear_prepack(self.codes, [_USUAL_ROWS, layer.in_features])

    def _largest(self, weight: Tensor) -> Tensor:
        return torch.maximum(super()._largest(weight), super()._largest(weight[:, ::2] + weight[:, 1::2]))

    def forward(self, x: Tensor) -> Tensor:
        x = self._rotated(torch.addcmul(self.shift, x, self.gain))
        step = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True)).clamp_min_(_TINY) / 127
        codes = torch.addcmul(x.new_tensor(128.5), x, 1 / step, out=x).to(torch.uint8)  # the cast rounds down
        weights = self.codes, self.step[:, 0], self._zeros
        y = torch.ops.onednn.qlinear_pointwise(codes, 1.0, 128, *weights, None, 1.0, 0, torch.float32, "none", [], "")
        return torch.addcmul(self.bias, y, step, out=y)
