"""OmniPose's Gaussian-modulated deconvolution, which replaces HRNet's nearest upsampling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

SIGMA = 3.0


class GaussianModulation(nn.Module):
    """Eq. 3, a fixed 3×3 Gaussian; then, with `rescale`, Eq. 4 for each sample and channel.

    With `hold_extremes`, Eq. 4's minimum and maxima are constants to the backward pass. Otherwise
    the three cells that hold them collect a gradient from the whole map.
    """

    kernel: Tensor

    def __init__(self, channels: int, rescale: bool, hold_extremes: bool = False) -> None:
        super().__init__()
        self.rescale, self.hold_extremes = rescale, hold_extremes
        profile = torch.exp(-0.5 * (torch.arange(-1.0, 2.0) / SIGMA) ** 2)
        kernel = torch.outer(profile, profile) / profile.sum() ** 2
        self.register_buffer("kernel", kernel.repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        blurred = functional.conv2d(maps, self.kernel, padding=1, groups=len(self.kernel))
        if not self.rescale:
            return blurred
        before, after = (maps.detach(), blurred.detach()) if self.hold_extremes else (maps, blurred)
        low, high = -_largest(-after), _largest(after)
        # In fp32 with a floor, because a flat map has no range, and fp16 would overflow near one.
        gain = _largest(before).float() / (high - low).float().clamp(min=1e-3)
        return (blurred - low) * gain.to(blurred.dtype)


def _largest(maps: Tensor) -> Tensor:
    if maps.is_cuda:  # a GPU would give each map's pooling to a single thread
        return maps.amax(dim=(2, 3), keepdim=True)
    # Pooling keeps the position for the backward pass, where `amax` searches the map again.
    return functional.max_pool2d(maps, maps.shape[-2:])


class FadeIn(nn.Module):
    """Starts as nearest upsampling, and learns how much of each channel `learnt` gives instead.

    ImageNet's weights, and HRNet's published ones, were trained with nearest upsampling. A fresh
    BatchNorm, a ReLU and the modulation would each change what those weights are given.
    """

    def __init__(self, learnt: nn.Module, channels: int, octaves: int) -> None:
        super().__init__()
        self.nearest, self.learnt = nn.Upsample(scale_factor=2**octaves), learnt
        self.blend = Blend(channels)

    def forward(self, maps: Tensor) -> Tensor:
        blended: Tensor = self.blend(self.nearest(maps), self.learnt(maps))
        return blended


class Blend(nn.Module):
    """A layer of its own, because the CPU's engine lets only innermost layers hold weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(channels))

    def forward(self, start: Tensor, end: Tensor) -> Tensor:
        start, share = start.to(end.dtype), self.weight.to(end.dtype)[:, None, None]
        return torch.addcmul(start, share, end - start)


def modulated_deconvolution(channels: int, octaves: int, rescale: bool, revision: int) -> nn.Module:
    layers: list[nn.Module] = []
    for _ in range(octaves):
        deconv = nn.ConvTranspose2d(channels, channels, 3, 2, 1, output_padding=1, bias=False)
        # This kernel repeats each cell, as nearest upsampling does.
        nn.init.zeros_(deconv.weight)
        deconv.weight.data[:, :, 1:, 1:] = torch.eye(channels)[..., None, None]
        layers += [deconv, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
    modulated = nn.Sequential(*layers, GaussianModulation(channels, rescale, revision > 1))
    return FadeIn(modulated, channels, octaves) if revision > 1 else modulated
