"""Layers that several architectures share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Features(NamedTuple):
    """What a head hands on, all at the heatmaps' size."""

    context: Tensor  # the waterfall's output
    decoded: Tensor  # the input of the last convolution
    heatmaps: Tensor


def separable(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """OmniPose's separable convolution (its Fig. 3): depthwise, ReLU, pointwise."""
    padding = dilation * (kernel // 2)
    depthwise = nn.Conv2d(inputs, inputs, kernel, stride, padding, dilation, inputs, bias=False)
    return nn.Sequential(
        depthwise, nn.ReLU(inplace=True), nn.Conv2d(inputs, outputs, 1, bias=False)
    )


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def resize(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    if maps.shape[-2:] == size:
        return maps
    return functional.interpolate(maps, size, mode="bilinear", align_corners=True).to(maps.dtype)


def full_precision(like: Tensor) -> torch.autocast:
    return torch.autocast("cuda" if like.is_cuda else "cpu", enabled=False)


class Readout(nn.Conv2d):
    """The 1×1 convolution to heatmaps. It stays in fp32: sub-pixel decoding needs the digits."""

    def __init__(self, inputs: int, outputs: int, spread: float = 0.001) -> None:
        super().__init__(inputs, outputs, 1)
        nn.init.normal_(self.weight, std=spread)  # targets are nearly all zeros, so start there
        assert self.bias is not None
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        with full_precision(features):
            return super().forward(features.float())


class HalvingPool(nn.MaxPool2d):
    """3×3 max pooling with stride 2. On a CPU, PyTorch's own always notes each maximum's place."""

    def __init__(self) -> None:
        super().__init__(3, stride=2, padding=1)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.requires_grad or maps.is_cuda or torch.compiler.is_exporting():
            return super().forward(maps)
        for _ in ("rows", "columns"):  # both are even, since inputs come in multiples of 8
            odd = maps[:, :, 1::2]
            maps = torch.maximum(maps[:, :, 0::2], odd)
            maps[:, :, 1:].clamp_(min=odd[:, :, :-1])
            maps = maps.transpose(2, 3)
        return maps
