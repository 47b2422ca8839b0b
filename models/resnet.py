"""The image encoder: a ResNet's last feature map, read row by row as 49 vectors."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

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


def freeze(trunk: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    _fold_batch_norm(trunk)
    return trunk.to(device, dtype, memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]


def encode_pixels(trunk: nn.Module, pixels: Tensor) -> Tensor:
    """uint8 [B, 224, 224, 3] to [B, 49, channels]. The input's layout is already channels-last."""
    mean, std = (torch.tensor(values, device=pixels.device) for values in (_MEAN, _STD))
    mean, std = (each.repeat(pixels.shape[2]) for each in (mean, std))  # whole rows vectorise, and triples do not
    normalised = pixels.flatten(2).float().mul_(1 / (255 * std)).sub_(mean / std).view_as(pixels)
    return trunk(normalised.permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)
