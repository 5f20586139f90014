"""A trunk and a head. Each task's network is this one, or extends it."""

from pkgutil import resolve_name
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from wasp_pose.networks.heads import build_head
from wasp_pose.networks.layers import Features
from wasp_pose.networks.trunks.base import Trunk
from wasp_pose.runtime.card import ModelCard


class Output(NamedTuple):
    """`runtime.engines.Maps` as tensors, and what only a loss needs."""

    heatmaps: Tensor
    depths: Tensor | None = None
    state: Tensor | None = None
    frame_heatmaps: Tensor | None = None  # a video model's, before its memory corrects them


class PoseNetwork(nn.Module):
    mean: Tensor
    std: Tensor
    state_shape: tuple[int, ...] | None = None  # of what it remembers about one crop

    # The submodules that never branch on a tensor, so that the CPU's engine can trace them.
    traceable: ClassVar[tuple[str, ...]] = ("backbone", "head")
    # For fine-tuning: the tensors that have a slice for each heatmap, with the axis of the slices,
    joint_axes: ClassVar[dict[str, int]] = {"head.readout.weight": 0, "head.readout.bias": 0}
    # and the submodules that fit only a network with the very same heatmaps.
    needs_same_joints: ClassVar[tuple[str, ...]] = ()

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__()
        self.card, settings = card, card.model
        self.register_buffer("mean", torch.tensor(card.mean), persistent=False)
        self.register_buffer("std", torch.tensor(card.std), persistent=False)
        trunk_class = resolve_name(settings.architecture.trunk.network)
        self.backbone: Trunk = trunk_class(settings, pretrained)
        self.head = build_head(self.backbone.channels, len(card.channels), settings)

    def features(self, crops: Tensor) -> Features:
        images = ((crops - self.mean) / self.std).permute(0, 3, 1, 2)  # channels-last already
        features: Features = self.head(*self.backbone(images))
        return features

    def forward(self, crops: Tensor, frames: int = 1, state: Tensor | None = None) -> Output:
        """`crops` is (frames × clips, height, width, 3) 8-bit RGB, with all first frames first."""
        return Output(self.features(crops).heatmaps)
