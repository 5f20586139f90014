"""From a trunk's features to heatmaps."""

import torch
from torch import Tensor, nn

from wasp_pose.config.run import ModelSettings
from wasp_pose.models.layers import Features, HalvingPool, Readout, Resize, conv_bn_relu
from wasp_pose.models.wasp import build_wasp

UNIPOSE_LOW_SHARE = 48 / 256  # low-level channels for each of the decoder's
OMNIPOSE_LOW_SHARE = 1 / 8


class WaterfallHead(nn.Module):
    """UniPose+'s WASP and decoder (its Fig. 4); in other widths, OmniPose's WASPv2 (Eq. 2)."""

    def __init__(self, low: int, deep: int, outputs: int, settings: ModelSettings) -> None:
        super().__init__()
        is_unipose, width = settings.architecture.head == "unipose", settings.decoder_width
        narrowed = max(round(width * (UNIPOSE_LOW_SHARE if is_unipose else OMNIPOSE_LOW_SHARE)), 1)
        self.wasp = nn.Sequential(build_wasp(deep, settings), nn.Dropout(settings.dropout))
        self.low = conv_bn_relu(low, narrowed)
        if settings.heatmap_stride == 8:
            self.low.append(HalvingPool())
        self.resize = Resize()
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


class PlainHead(nn.Module):
    """HRNet's own head: one convolution."""

    def __init__(self, deep: int, outputs: int) -> None:
        super().__init__()
        self.readout = Readout(deep, outputs)

    def forward(self, low: Tensor, deep: Tensor) -> Features:
        return Features(deep, deep, self.readout(deep))
