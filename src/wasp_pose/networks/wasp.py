"""The waterfall: dilated convolutions in a chain, each of which also feeds the output."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.networks.layers import conv_bn_relu, separable


class Waterfall(nn.Module):
    """Eq. 1 of both papers, whose sums stand for concatenation."""

    def __init__(
        self, inputs: int, width: int, stages: list[nn.Module], taps: list[nn.Module], pools: bool
    ) -> None:
        super().__init__()
        self.stages, self.taps = nn.ModuleList(stages), nn.ModuleList(taps)
        # No BatchNorm here: with one value for each sample, it cannot train on a batch of one.
        self.pooled = (
            nn.Sequential(nn.Conv2d(inputs, width, 1), nn.ReLU(inplace=True)) if pools else None
        )
        self.merge = conv_bn_relu((len(stages) + pools) * width, width)

    def forward(self, features: Tensor) -> Tensor:
        given, branches = features, []
        for stage, tap in zip(self.stages, self.taps, strict=True):
            features = stage(features)
            branches.append(tap(features))
        if self.pooled is not None:
            pooled = self.pooled(functional.adaptive_avg_pool2d(given, 1))
            branches.append(torch.zeros_like(features) + pooled)  # `expand` loses the memory format
        merged: Tensor = self.merge(torch.cat(branches, dim=1))
        return merged


def build_wasp(inputs: int, settings: ModelSettings) -> nn.Module:
    """WASP, WASPv2, or for the ablations a plain projection to the same width."""
    width, rates = settings.wasp_width, settings.rates
    if settings.wasp == "none":
        return conv_bn_relu(inputs, width)
    # The mean of a training window would say nothing about the mean of a whole picture.
    pools = not settings.is_single_pass
    stages: list[nn.Module]
    if settings.wasp == "v1":
        stages = [conv_bn_relu(width, width, 3, rate) for rate in rates]
        stages[0] = nn.Sequential(conv_bn_relu(inputs, width), stages[0])
        taps: list[nn.Module] = [
            nn.Sequential(*(nn.Conv2d(width, width, 1, bias=False) for _ in range(2)))
            for _ in rates
        ]
        return Waterfall(inputs, width, stages, taps, pools)
    stages = [
        nn.Sequential(
            separable(width if position else inputs, width, 3, dilation=rate),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        )
        for position, rate in enumerate(rates)
    ]
    return Waterfall(inputs, width, stages, [nn.Identity() for _ in rates], pools)
