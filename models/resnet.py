"""The image encoder: a ResNet's last feature map, read row by row as 49 vectors."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.models.resnet import BasicBlock, Bottleneck

from models.kernels import PackedConvolution
from models.winograd import WinogradConvolution

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def build(architecture: str) -> nn.Module:
    """The network without its classifier, under torchvision's names. `tiny` has the same strides and little else."""
    if architecture == "tiny":
        return nn.Sequential(nn.AvgPool2d(8), nn.Conv2d(3, 32, 4, 4), nn.ReLU())
    resnet = torchvision.models.get_model(architecture)
    trunk = nn.Sequential()
    for name, module in list(resnet.named_children())[:-2]:
        trunk.add_module(name, module)
    return trunk


def _fold_batch_norm(module: nn.Module) -> None:
    """Merge each batch norm into the convolution before it, which is exact for a frozen network."""
    before = None
    for name, child in list(module.named_children()):
        if isinstance(child, nn.BatchNorm2d) and before is not None:
            setattr(module, before, fuse_conv_bn_eval(getattr(module, before), child))
            setattr(module, name, nn.Identity())
        _fold_batch_norm(child)
        before = name if isinstance(child, nn.Conv2d) else None


class FusedBlock(nn.Module):
    """A residual block whose batch norms have been folded, for float32 on a CPU. It overwrites its input."""

    def __init__(self, block: BasicBlock | Bottleneck) -> None:
        super().__init__()
        *inner, last = (layer for layer in block.children() if isinstance(layer, nn.Conv2d))
        self.inner = nn.Sequential(
            *(
                WinogradConvolution(each) if WinogradConvolution.suits(each) else PackedConvolution(each)
                for each in inner
            )
        )
        self.last = PackedConvolution(last)
        self.shortcut = PackedConvolution(block.downsample[0], rectified=False) if block.downsample else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.inner(x), self.shortcut(x))


def _fuse_blocks(module: nn.Module) -> None:
    for name, child in list(module.named_children()):
        if isinstance(child, BasicBlock | Bottleneck):
            setattr(module, name, FusedBlock(child))
        else:
            _fuse_blocks(child)


def freeze(trunk: nn.Module, device: torch.device, dtype: torch.dtype, *, packed: bool) -> nn.Module:
    _fold_batch_norm(trunk)
    trunk.to(device, dtype, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
    if packed:
        _fuse_blocks(trunk)
    return trunk


def encode_pixels(trunk: nn.Module, pixels: Tensor) -> Tensor:
    """uint8 [B, 224, 224, 3] to [B, 49, channels]. The input's layout is already channels-last."""
    mean, std = (torch.tensor(values, device=pixels.device) for values in (_MEAN, _STD))
    mean, std = (each.repeat(pixels.shape[2]) for each in (mean, std))  # whole rows vectorise, and triples do not
    normalised = pixels.flatten(2).float().mul_(1 / (255 * std)).sub_(mean / std).view_as(pixels)
    return trunk(normalised.permute(0, 3, 1, 2)).flatten(2).mT
