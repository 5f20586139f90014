"""Every architecture, as one network: a trunk, a head, and perhaps memory or depth."""

import torch
from torch import Tensor, nn

from wasp_pose.models.backbones import HRNet, ResNet
from wasp_pose.models.card import ModelCard
from wasp_pose.models.depth import DepthRegressor
from wasp_pose.models.heads import PlainHead, WaterfallHead
from wasp_pose.models.output import Output
from wasp_pose.models.temporal import HeatmapLSTM


class PoseNetwork(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__()
        self.card, settings, skeleton = card, card.model, card.skeleton
        architecture, extra = settings.architecture, settings.architecture.extra
        outputs = len(card.channels)
        self.register_buffer("mean", torch.tensor(card.mean), persistent=False)
        self.register_buffer("std", torch.tensor(card.std), persistent=False)
        self.backbone = (HRNet if architecture.is_hrnet else ResNet)(settings, pretrained)
        low, deep = self.backbone.channels
        plain = architecture.head == "omnipose" and settings.wasp == "none"
        self.head = (
            PlainHead(deep, outputs) if plain else WaterfallHead(low, deep, outputs, settings)
        )
        self.lstm = HeatmapLSTM(outputs, settings) if extra == "lstm" else None
        self.depth = DepthRegressor(outputs, len(skeleton), settings) if extra == "depth" else None
        self.to(memory_format=torch.channels_last)

    def forward(self, crops: Tensor, frames: int = 1, state: Tensor | None = None) -> Output:
        """`crops` is (frames × clips, height, width, 3) 8-bit RGB, with all first frames first."""
        images = ((crops - self.mean) / self.std).permute(0, 3, 1, 2)  # channels-last already
        features = self.head(*self.backbone(images))
        if self.lstm is not None:
            finals, state = self.lstm(features.heatmaps.unflatten(0, (frames, -1)), state)
            return Output(finals.flatten(0, 1), state=state, frame_heatmaps=features.heatmaps)
        return Output(features.heatmaps, None if self.depth is None else self.depth(features))
