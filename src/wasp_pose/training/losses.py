"""The losses. Each is a mean over samples, so parts of a batch add up to the whole."""

import torch
from torch import Tensor

from wasp_pose import heatmaps
from wasp_pose.config.run import TrainSettings
from wasp_pose.models.card import ModelCard
from wasp_pose.models.output import Output
from wasp_pose.skeleton import Skeleton, chains
from wasp_pose.training.batches import Batch

# Bones whose lengths are equal once weighted, in nearly everyone (Zhou et al., 2017).
BONE_GROUPS = (
    {"*_hip *_knee": 1.0, "*_knee *_ankle": 1.00859},
    {"*_shoulder *_elbow": 1.0, "*_elbow *_wrist": 1.13754},
    {"pelvis *_hip": 1.0},
    {"neck *_shoulder": 1.0},
)


def total_loss(output: Output, batch: Batch, card: ModelCard, settings: TrainSettings) -> Tensor:
    points, labelled, joints = (tensor.flatten(0, 1) for tensor in batch[1:])
    count = len(card.skeleton)
    targets, mask = heatmaps.encode(
        points, labelled, card.model.heatmap_size, card.model.target_sigma
    )
    weights = mask.float()
    weights[:, count:] *= settings.box_weight

    loss = heatmap_loss(output.heatmaps, targets, weights, settings.peak_weight)
    if output.frame_heatmaps is not None:  # keeps the LSTM's input meaningful
        loss = loss + heatmap_loss(output.frame_heatmaps, targets, weights, settings.peak_weight)
    if output.depths is not None:
        known, has_3d = labelled[:, :count], joints[..., 2].isfinite()
        errors = (output.depths - joints[..., 2].nan_to_num()) ** 2
        loss = loss + settings.depth_weight * (errors * (known & has_3d)).mean()  # Eq. 4
        if settings.geometric_weight:
            lifted = torch.cat([joints[..., :2], output.depths[..., None]], dim=-1)
            spread = geometric_loss(lifted, known & ~has_3d, card.skeleton)
            loss = loss + settings.geometric_weight * spread  # Eq. 7
    return loss


def heatmap_loss(maps: Tensor, targets: Tensor, weights: Tensor, peak_weight: float) -> Tensor:
    """Half the squared error, with (N, C) `weights` on whole maps."""
    errors = (maps.contiguous() - targets) ** 2
    if peak_weight:
        errors = errors * (1 + peak_weight * targets)
    return 0.5 * (errors.mean(dim=(2, 3)) * weights).mean()


def geometric_loss(joints: Tensor, labelled: Tensor, skeleton: Skeleton) -> Tensor:
    """Eq. 5 and 6: half the variance of each group's weighted lengths, over labelled bones."""
    loss = joints.new_zeros(())
    for group in BONE_GROUPS:
        bones = [(*bone, weight) for path, weight in group.items() for bone in chains(path)]
        # Bone by bone: a list of indices would be copied to the GPU, which a CUDA graph forbids.
        ends = [(skeleton.find(a).item(), skeleton.find(b).item(), w) for a, b, w in bones]
        known = torch.stack([labelled[:, a] & labelled[:, b] for a, b, _ in ends], dim=1)
        lengths = torch.stack(
            [w * (joints[:, a] - joints[:, b]).norm(dim=-1) for a, b, w in ends], dim=1
        )
        counts = known.sum(dim=1, keepdim=True).clamp(min=1)
        means = (lengths * known).sum(dim=1, keepdim=True) / counts
        loss = loss + 0.5 * ((lengths - means) ** 2 * known / counts).sum(dim=1).mean()
    return loss
