"""The heatmap codec. Points are (x, y) in heatmap cells, and maps are (N, C, height, width)."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from wasp_pose.geometry import Size, enclosing_boxes

# UniPose+ finds the person's box with five more maps, which follow the joints': see `BOX_CHANNELS`.
BOX_ANCHORS = np.array([[0.5, 0.5], [0, 0], [1, 0], [0, 1], [1, 1]])  # in box widths and heights


def encode(points: Tensor, labelled: Tensor, size: Size, sigma: float) -> tuple[Tensor, Tensor]:
    """Peak-1 Gaussians at (N, C, 2) points, and the (N, C) mask of those worth learning from."""

    def profile(centres: Tensor, length: int) -> Tensor:
        offsets = torch.arange(length, device=points.device) - centres[..., None]
        # The floor keeps denormal numbers, which are slow on CPUs, out of the product.
        return (-0.5 * (offsets / sigma) ** 2).clamp(min=-20).exp()

    (height, width), (x, y), reach = size, points.unbind(-1), 3 * sigma
    in_reach = (x > -reach) & (x < width - 1 + reach) & (y > -reach) & (y < height - 1 + reach)
    return profile(y, height)[..., :, None] * profile(x, width)[..., None, :], labelled & in_reach


def decode(heatmaps: Tensor, sigma: float, modulate: bool = True) -> tuple[Tensor, Tensor]:
    """The (N, C, 2) position and (N, C) height of each map's peak.

    With `modulate`, the map is blurred with the targets' Gaussian and the peak is refined by a
    Newton step on its logarithm (DARK). Without, it moves a quarter of a cell uphill.
    """
    height, width = heatmaps.shape[-2:]
    maps = heatmaps.float().reshape(-1, height, width)
    rows = maps.amax(dim=2).argmax(dim=1)
    scores, columns = maps[torch.arange(len(maps), device=maps.device), rows].max(dim=1)
    peaks = torch.stack([columns, rows], dim=1)

    # Only the 3×3 cells around a peak matter, so only they are blurred.
    y, x, blur = rows.clamp(1, height - 2), columns.clamp(1, width - 2), sigma * modulate
    near = _blur_rows(height, blur, maps.device)[y] @ maps
    near = near @ _blur_rows(width, blur, maps.device)[x].mT
    if modulate:
        refined = torch.stack([x, y], dim=1) + _newton_step(near.clamp(min=1e-10).log())
        shift = (refined - peaks).nan_to_num(0).clamp(-1, 1)
    else:
        shift = _gradient(near).sign() / 4
    return (peaks + shift).view(*heatmaps.shape[:2], 2), scores.view(heatmaps.shape[:2])


@cache
def _blur_rows(length: int, sigma: float, device: torch.device) -> Tensor:
    """(length, 3, length): for each cell, the weights that blur it and its two neighbours.

    Near a border the kernel narrows on both sides, because a lopsided one would move the peak.
    """
    cells = torch.arange(length)
    radius = (torch.minimum(cells, length - 1 - cells) - 1).clamp(0, math.ceil(2.5 * sigma))
    offsets = cells - (cells[:, None, None] + torch.tensor([-1, 0, 1])[:, None])
    weights = torch.exp(-0.5 * (offsets / max(sigma, 1e-3)) ** 2)
    return (weights * (offsets.abs() <= radius[:, None, None])).to(device)


def _gradient(near: Tensor) -> Tensor:
    return torch.stack([near[:, 1, 2] - near[:, 1, 0], near[:, 2, 1] - near[:, 0, 1]], dim=1) / 2


def _newton_step(near: Tensor) -> Tensor:
    """(M, 2) -H⁻¹g at the middle of (M, 3, 3) cells; NaN where they curve to no maximum."""
    dx, dy = _gradient(near).unbind(1)
    dxx = near[:, 1, 2] - 2 * near[:, 1, 1] + near[:, 1, 0]
    dyy = near[:, 2, 1] - 2 * near[:, 1, 1] + near[:, 0, 1]
    dxy = (near[:, 2, 2] - near[:, 2, 0] - near[:, 0, 2] + near[:, 0, 0]) / 4
    determinant = dxx * dyy - dxy**2
    determinant = determinant.where((determinant > 0) & (dxx < 0), torch.nan)
    return torch.stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy], dim=1) / determinant[:, None]


def mirror(heatmaps: Tensor, joint_order: np.ndarray) -> Tensor:
    """The maps of the mirrored crop: columns reversed, and left and right channels swapped."""
    box_order = len(joint_order) + np.array([0, 2, 1, 4, 3])
    order = np.concatenate([joint_order, box_order])[: heatmaps.shape[1]]
    return heatmaps[:, order.tolist()].flip(-1)


def box_points(joints: np.ndarray, labelled: np.ndarray, size: Size) -> np.ndarray:
    """(N, 5, 2) the centre and corners of the joints' extent, as far as the map shows it."""
    boxes = enclosing_boxes(np.clip(joints, 0, np.array(size[::-1]) - 1), labelled)
    return boxes[:, None, :2] + BOX_ANCHORS * boxes[:, None, 2:]


def fit_boxes(points: np.ndarray) -> np.ndarray:
    """(N, 4) the boxes whose centres and corners lie nearest to (N, 5, 2) points."""
    anchors = BOX_ANCHORS - 0.5
    sides = np.maximum((points * anchors).sum(axis=1) / (anchors**2).sum(axis=0), 0)
    return np.concatenate([points.mean(axis=1) - sides / 2, sides], axis=1)
