"""One subject in a crop, and a heatmap for each joint. The other tasks extend this one."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wasp_pose.core.geometry import Size, enclosing_boxes, heatmap_transform, transform_points
from wasp_pose.core.settings.run import TrainSettings
from wasp_pose.data.annotations import Annotations
from wasp_pose.networks.network import Output, PoseNetwork
from wasp_pose.runtime.card import ModelCard
from wasp_pose.runtime.decoding import BOX_ANCHORS


class CropTask:
    network: type[PoseNetwork] = PoseNetwork

    def __init__(self, card: ModelCard, settings: TrainSettings) -> None:
        self.card, self.settings = card, settings

    @classmethod
    def fit_card(cls, card: ModelCard, data: Annotations) -> ModelCard:
        """The card, with whatever else prediction must know about the first training set."""
        return card

    @property
    def frames(self) -> int:
        """The consecutive frames in one training sample."""
        return 1

    def targets(self, joints: np.ndarray, labelled: np.ndarray) -> list[np.ndarray]:
        """What `loss` needs, as arrays with a row for each crop.

        `joints` is (N, K, 3) in crop pixels, with NaN for an unknown depth, and `labelled` is its
        (N, K) mask. The arrays stay small, because `loss` draws the heatmaps on the device.
        """
        model = self.card.model
        to_heatmap = heatmap_transform(model.input_size, model.heatmap_size)
        points = transform_points(to_heatmap, joints[..., :2])
        if model.architecture.head.box_maps:
            points = np.hstack([points, box_points(points, labelled, model.heatmap_size)])
            has_box = labelled.any(axis=1, keepdims=True)
            labelled = np.hstack([labelled, has_box.repeat(len(BOX_ANCHORS), axis=1)])
        return [points.astype("f4"), labelled]

    def loss(self, output: Output, targets: Sequence[Tensor]) -> Tensor:
        """A mean over the crops, so that the parts of a batch add up to the whole."""
        model, (points, labelled) = self.card.model, targets
        heatmaps, mask = encode(points, labelled, model.heatmap_size, model.target_sigma)
        weights = mask.float()
        weights[:, len(self.card.skeleton) :] *= self.settings.box_weight
        return heatmap_loss(output.heatmaps, heatmaps, weights, self.settings.peak_weight)


def encode(points: Tensor, labelled: Tensor, size: Size, sigma: float) -> tuple[Tensor, Tensor]:
    """Peak-1 Gaussians at (N, C, 2) points, and the (N, C) mask of those worth learning from."""
    (height, width), (x, y), reach = size, points.unbind(-1), 3 * sigma
    in_reach = (x > -reach) & (x < width - 1 + reach) & (y > -reach) & (y < height - 1 + reach)
    rows, columns = gaussian_profile(y, height, sigma), gaussian_profile(x, width, sigma)
    return rows[..., :, None] * columns[..., None, :], labelled & in_reach


def gaussian_profile(centres: Tensor, length: int, sigma: Tensor | float) -> Tensor:
    """(..., length) a peak-1 Gaussian along one axis of a map."""
    offsets = torch.arange(length, device=centres.device) - centres[..., None]
    # The floor keeps denormal numbers, which are slow on CPUs, out of a product of two profiles.
    return (-0.5 * (offsets / sigma) ** 2).clamp(min=-20).exp()


def box_points(joints: np.ndarray, labelled: np.ndarray, size: Size) -> np.ndarray:
    """(N, 5, 2) the centre and corners of the joints' extent, as far as the map shows it."""
    boxes = enclosing_boxes(np.clip(joints, 0, np.array(size[::-1]) - 1), labelled)
    return boxes[:, None, :2] + BOX_ANCHORS * boxes[:, None, 2:]


def heatmap_loss(maps: Tensor, targets: Tensor, weights: Tensor, peak_weight: float) -> Tensor:
    """Half the squared error, with (N, C) `weights` on whole maps."""
    errors = (maps.contiguous() - targets) ** 2
    if peak_weight:
        errors = errors * (1 + peak_weight * targets)
    return 0.5 * (errors.mean(dim=(2, 3)) * weights).mean()
