"""Layers that several architectures share."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Features(NamedTuple):
    """What a head hands on, all at the heatmaps' size."""

    context: Tensor  # the waterfall's output
    decoded: Tensor  # the input of the last convolution
    heatmaps: Tensor


class Depthwise(nn.Conv2d):
    """On a CPU it runs as a convolution without dilation, and trains without stride too.

    That gives the same, and oneDNN 3.12 is several times slower with either. With dilation in bf16,
    it also gets the weights' gradient wrong on large maps, and reads outside its buffers.
    """

    def __init__(self, channels: int, kernel: int, stride: int, dilation: int) -> None:
        padding = dilation * (kernel // 2)
        super().__init__(channels, channels, kernel, stride, padding, dilation, channels, False)

    @property
    def is_rewritten(self) -> bool:
        return self.training or self.dilation != (1, 1)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cuda or torch.compiler.is_exporting() or not self.is_rewritten:
            return super().forward(maps)
        convolve = partial(
            functional.conv2d, weight=self.weight, padding="same", groups=self.groups
        )
        (stride, _), (dilation, _) = self.stride, self.dilation
        maps = convolve(maps) if dilation == 1 else _on_lattices(convolve, maps, dilation)
        # Only HRNet strides, and its maps' sides are even.
        return maps if stride == 1 else functional.interpolate(maps, scale_factor=1 / stride)


def _on_lattices(convolve: Callable[[Tensor], Tensor], maps: Tensor, step: int) -> Tensor:
    """Each lattice of cells that lie `step` apart is convolved as a small map of its own."""
    count, channels, height, width = maps.shape
    rows, columns = math.ceil(height / step), math.ceil(width / step)
    cells = functional.pad(maps, (0, -width % step, 0, -height % step)).permute(0, 2, 3, 1)
    cells = cells.reshape(count, rows, step, columns, step, channels).permute(0, 2, 4, 1, 3, 5)
    lattices = convolve(cells.reshape(-1, rows, columns, channels).permute(0, 3, 1, 2))
    cells = lattices.permute(0, 2, 3, 1).reshape(cells.shape).permute(0, 3, 1, 4, 2, 5)
    cells = cells.reshape(count, rows * step, columns * step, channels)
    return cells[:, :height, :width].permute(0, 3, 1, 2).clone()  # an in-place ReLU follows


def separable(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """OmniPose's separable convolution (its Fig. 3): depthwise, ReLU, pointwise."""
    depthwise = Depthwise(inputs, kernel, stride, dilation)
    return nn.Sequential(
        depthwise, nn.ReLU(inplace=True), nn.Conv2d(inputs, outputs, 1, bias=False)
    )


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Resize(nn.Module):
    def forward(self, maps: Tensor, like: Tensor) -> Tensor:
        if maps.shape[-2:] == (size := like.shape[-2:]):
            return maps
        resized = functional.interpolate(maps, size, mode="bilinear", align_corners=True)
        return resized.to(maps.dtype)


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
