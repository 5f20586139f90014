"""UniPose3D: a regression module adds the depth of each joint (Section 3.6 of UniPose+)."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from wasp_pose.core import bones
from wasp_pose.core.errors import UserError
from wasp_pose.core.settings.run import ModelSettings
from wasp_pose.core.skeleton import Skeleton, chains
from wasp_pose.data.annotations import Annotations
from wasp_pose.networks.layers import Features, full_precision
from wasp_pose.networks.network import Output, PoseNetwork
from wasp_pose.runtime.card import ModelCard
from wasp_pose.tasks.crop import CropTask

ROUNDS = 4
GRID = 4  # cells along each side of the map that the linear layer reads
# Bones whose lengths are equal once weighted, in nearly everyone (Zhou et al., 2017).
BONE_GROUPS = (
    {"*_hip *_knee": 1.0, "*_knee *_ankle": 1.00859},
    {"*_shoulder *_elbow": 1.0, "*_elbow *_wrist": 1.13754},
    {"pelvis *_hip": 1.0},
    {"neck *_shoulder": 1.0},
)


class Bottleneck(nn.Module):
    """A pre-activation residual block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        half = width // 2
        for inputs, outputs, kernel in ((width, half, 1), (half, half, 3), (half, width, 1)):
            conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
            self.layers.extend([nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), conv])

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = self.layers(features)
        return features + residual


class DepthRegressor(nn.Module):
    def __init__(self, channels: int, joints: int, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.depth_width
        self.from_context = nn.Conv2d(settings.wasp_width, width, 1, bias=False)
        self.from_decoded = nn.Conv2d(settings.decoder_width, width, 1, bias=False)
        self.from_heatmaps = nn.Conv2d(channels, width, 1, bias=False)
        self.rounds = nn.Sequential()
        side = min(settings.heatmap_size)
        for _ in range(ROUNDS):
            self.rounds.extend([Bottleneck(width), Bottleneck(width)])
            if side >= 2 * GRID:
                self.rounds.append(nn.MaxPool2d(2))
                side //= 2
        self.rounds.extend([nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(GRID)])
        self.readout = nn.Linear(width * GRID**2, joints)
        nn.init.normal_(self.readout.weight, std=0.001)

    def forward(self, features: Features) -> Tensor:
        """(N, K) how far each joint lies behind the pelvis, in half crop heights."""
        mixed = self.from_context(features.context) + self.from_decoded(features.decoded)
        grid = self.rounds(mixed + self.from_heatmaps(features.heatmaps)).flatten(1)
        with full_precision(grid):
            # Adam moves every weight by a similar step, so thousands of inputs would overshoot.
            depths: Tensor = self.readout(grid.float() / math.sqrt(grid.shape[1]))
        return depths


class DepthNetwork(PoseNetwork):
    traceable = (*PoseNetwork.traceable, "depth.rounds")
    joint_axes = PoseNetwork.joint_axes | {
        "depth.from_heatmaps.weight": 1,
        "depth.readout.weight": 0,
        "depth.readout.bias": 0,
    }

    def __init__(self, card: ModelCard, pretrained: bool = False) -> None:
        super().__init__(card, pretrained)
        self.depth = DepthRegressor(len(card.channels), len(card.skeleton), card.model)

    def forward(self, crops: Tensor, frames: int = 1, state: Tensor | None = None) -> Output:
        features = self.features(crops)
        return Output(features.heatmaps, self.depth(features))


class DepthTask(CropTask):
    network = DepthNetwork

    @classmethod
    def fit_card(cls, card: ModelCard, data: Annotations) -> ModelCard:
        """Add the mean length of the training skeletons, which gives predictions their scale."""
        if data.instances.joints_3d is None or not data.skeleton.has(*bones.JOINTS):
            raise UserError(
                f"A 3D model needs 3D labels in its first data set, and the {data.format} data has "
                "none. Name one such as Human3.6M first, or choose a 2D model."
            )
        joints = data.instances.joints_3d[data.rows(*card.data[0].splits)].astype(float)
        length = round(float(bones.skeleton_lengths(joints, data.skeleton).mean()), 2)
        return card.model_copy(update={"skeleton_length_mm": length})

    def targets(self, joints: np.ndarray, labelled: np.ndarray) -> list[np.ndarray]:
        in_half_heights = joints / (self.card.model.input_size[0] / 2)
        return [*super().targets(joints, labelled), in_half_heights.astype("f4")]

    def loss(self, output: Output, targets: Sequence[Tensor]) -> Tensor:
        assert output.depths is not None
        (points, labelled, joints), settings = targets, self.settings
        loss = super().loss(output, (points, labelled))
        known, has_3d = labelled[:, : len(self.card.skeleton)], joints[..., 2].isfinite()
        errors = (output.depths - joints[..., 2].nan_to_num()) ** 2
        loss = loss + settings.depth_weight * (errors * (known & has_3d)).mean()  # Eq. 4
        if settings.geometric_weight:
            lifted = torch.cat([joints[..., :2], output.depths[..., None]], dim=-1)
            spread = geometric_loss(lifted, known & ~has_3d, self.card.skeleton)
            loss = loss + settings.geometric_weight * spread  # Eq. 7
        return loss


def geometric_loss(joints: Tensor, labelled: Tensor, skeleton: Skeleton) -> Tensor:
    """Eq. 5 and 6: half the variance of each group's weighted lengths, over labelled bones."""
    loss = joints.new_zeros(())
    for group in BONE_GROUPS:
        weighted = [(*bone, weight) for path, weight in group.items() for bone in chains(path)]
        # Bone by bone: a list of indices would be copied to the GPU, which a CUDA graph forbids.
        ends = [(skeleton.find(a).item(), skeleton.find(b).item(), w) for a, b, w in weighted]
        known = torch.stack([labelled[:, a] & labelled[:, b] for a, b, _ in ends], dim=1)
        lengths = torch.stack(
            [w * (joints[:, a] - joints[:, b]).norm(dim=-1) for a, b, w in ends], dim=1
        )
        counts = known.sum(dim=1, keepdim=True).clamp(min=1)
        means = (lengths * known).sum(dim=1, keepdim=True) / counts
        loss = loss + 0.5 * ((lengths - means) ** 2 * known / counts).sum(dim=1).mean()
    return loss
