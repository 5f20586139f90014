"""From a trunk's features to heatmaps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.networks.layers import Features, HalvingPool, Readout, Resize, conv_bn_relu
from wasp_pose.networks.wasp import build_wasp


def build_head(channels: list[int], outputs: int, settings: ModelSettings) -> nn.Module:
    """For a trunk whose maps have these `channels`, and `outputs` heatmaps."""
    low, *middle, deep = channels
    if middle:
        return PyramidHead(low, middle[0], deep, outputs, settings)
    if settings.wasp == "none" and not settings.architecture.head.always_decodes:
        return PlainHead(deep, outputs)
    return WaterfallHead(low, deep, outputs, settings)


class WaterfallHead(nn.Module):
    """UniPose+'s WASP and decoder (its Fig. 4); in other widths, OmniPose's WASPv2 (Eq. 2)."""

    def __init__(self, low: int, deep: int, outputs: int, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.decoder_width
        narrowed = max(round(width * settings.architecture.head.low_share), 1)
        self.wasp = nn.Sequential(build_wasp(deep, settings), nn.Dropout(settings.dropout))
        self.low = conv_bn_relu(low, narrowed)
        if settings.heatmap_stride == 8:
            self.low.append(HalvingPool())
        self.resize = Enlarge() if settings.is_single_pass else Resize()
        self.decoder = nn.Sequential(
            conv_bn_relu(settings.wasp_width + narrowed, width, 3),
            nn.Dropout(settings.dropout),
            conv_bn_relu(width, width, 3),
            nn.Dropout(settings.dropout / 5),
        )
        self.readout = Readout(width, outputs)

    def forward(self, low: Tensor, deep: Tensor) -> Features:
        low = self.low(low)
        context = self.resize(self.wasp(deep), low)
        decoded = self.decoder(torch.cat([context, low], dim=1))
        return Features(context, decoded, self.readout(decoded))


class PyramidHead(nn.Module):
    """WASP, and a decoder that doubles the maps' size twice, adding the trunk's features each time.

    Its wide convolution runs at stride 8, where it costs a quarter of what it would at stride 4.
    """

    def __init__(
        self, low: int, middle: int, deep: int, outputs: int, settings: ModelSettings
    ) -> None:
        super().__init__()
        wide, narrow = settings.wasp_width, settings.decoder_width
        between = (wide + narrow) // 2
        self.wasp = nn.Sequential(build_wasp(deep, settings), nn.Dropout(settings.dropout))
        self.middle, self.low = conv_bn_relu(middle, wide), conv_bn_relu(low, narrow)
        self.resize = Enlarge()
        self.coarse = nn.Sequential(conv_bn_relu(wide, between, 3), conv_bn_relu(between, narrow))
        self.fine = conv_bn_relu(narrow, narrow, 3)
        self.readout = Readout(narrow, outputs)

    def forward(self, low: Tensor, middle: Tensor, deep: Tensor) -> Features:
        context = self.resize(self.wasp(deep), middle) + self.middle(middle)
        context = self.resize(self.coarse(context), low)
        decoded = self.fine(context + self.low(low))
        return Features(context, decoded, self.readout(decoded))


class Enlarge(nn.Module):
    """Unlike `Resize`, it does not pin the corners, so it treats inputs of all sizes alike."""

    def forward(self, maps: Tensor, like: Tensor) -> Tensor:
        return functional.interpolate(maps, like.shape[-2:], mode="bilinear").to(maps.dtype)


class PlainHead(nn.Module):
    """HRNet's own head: one convolution."""

    def __init__(self, deep: int, outputs: int) -> None:
        super().__init__()
        self.readout = Readout(deep, outputs)

    def forward(self, low: Tensor, deep: Tensor) -> Features:
        return Features(deep, deep, self.readout(deep))
