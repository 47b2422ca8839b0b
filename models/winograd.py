"""Winograd's F(5x5, 3x3) convolution (Lavin and Gray, 2016): 49 multiplications for a tile of 25 outputs, not 225."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TILE, _READ = 5, 7  # the side of a tile's outputs, and of its inputs
_POINTS = (0.0, 1.0, -1.0, 0.5, 2.0, -2.0)  # where the polynomials are evaluated, with infinity


def _powers(count: int) -> Tensor:
    """[7, count]: a polynomial's coefficients to its values at the points."""
    finite = torch.linalg.vander(torch.tensor(_POINTS, dtype=torch.float64), N=count)
    return torch.cat([finite, torch.eye(count, dtype=torch.float64)[-1:]])


def _both_ways(transform: Tensor) -> Tensor:
    return torch.kron(transform.contiguous(), transform.contiguous())


class WinogradConvolution(nn.Module):
    """A frozen 3x3 convolution of stride and padding 1, then a ReLU. For float32 only: it magnifies rounding."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        kernels = layer.weight.detach().flatten(2).permute(2, 1, 0)  # [9, in, out]
        self._kernels = torch.tensordot(_both_ways(_powers(3)).float(), kernels, 1)  # [49, in, out]
        self._into, self._back = _both_ways(_powers(_READ).inverse().T).float(), _both_ways(_powers(_TILE).T).float()
        self._bias = layer.bias

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        """With few channels, the transforms cost what they save."""
        return (layer.kernel_size, layer.stride) == ((3, 3), (1, 1)) and layer.in_channels >= 128

    def forward(self, x: Tensor) -> Tensor:
        photos, channels, height, width = x.shape
        x = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % _TILE, 1, 1 + -height % _TILE))
        # [7, 7, B, down, across, C]
        tiles = x.unfold(1, _READ, _TILE).unfold(2, _READ, _TILE).permute(4, 5, 0, 1, 2, 3)
        down, across = tiles.shape[3:5]
        spectra = (self._into @ tiles.reshape(_READ**2, -1)).view(_READ**2, -1, channels)
        outputs = (self._back @ (spectra @ self._kernels).flatten(1)).view(_TILE, _TILE, photos, down, across, -1)
        image = outputs.permute(2, 3, 0, 4, 1, 5).reshape(photos, down * _TILE, across * _TILE, -1)
        return (image[:, :height, :width] + self._bias).relu_().permute(0, 3, 1, 2)
