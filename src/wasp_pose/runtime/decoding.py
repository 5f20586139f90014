"""From heatmaps to points. Points are (x, y) in heatmap cells, and maps are (N, C, H, W)."""

import math
from functools import cache

import numpy as np

# UniPose+ finds the person's box with five more maps, which follow the joints': see `BOX_CHANNELS`.
BOX_ANCHORS = np.array([[0.5, 0.5], [0, 0], [1, 0], [0, 1], [1, 1]])  # in box widths and heights


def decode(
    heatmaps: np.ndarray, sigma: float, modulate: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The (N, C, 2) position and (N, C) height of each map's peak."""
    height, width = heatmaps.shape[-2:]
    cells = heatmaps.reshape(-1, height * width)
    best = cells.argmax(axis=1)
    scores = cells[np.arange(len(cells)), best]
    peaks = np.stack(np.divmod(best, width)[::-1], axis=1)
    points = refine(cells.reshape(-1, height, width), peaks, sigma, modulate)
    return points.reshape(*heatmaps.shape[:2], 2), scores.reshape(heatmaps.shape[:2])


def refine(maps: np.ndarray, peaks: np.ndarray, sigma: float, modulate: bool) -> np.ndarray:
    """(M, 2) the exact positions of the peaks that (M, H, W) `maps` have in these (M, 2) cells.

    With `modulate`, the map is blurred with the targets' Gaussian and the peak is refined by a
    Newton step on its logarithm (DARK). Without, it moves a quarter of a cell uphill.
    """
    (height, width), (columns, rows) = maps.shape[1:], peaks.T
    # Only the 3×3 cells around a peak matter, so only they are blurred.
    y, x, blur = rows.clip(1, height - 2), columns.clip(1, width - 2), sigma * modulate
    near = _blur_rows(height, blur)[y] @ maps @ _blur_rows(width, blur)[x].mT
    if modulate:
        refined = np.stack([x, y], axis=1) + _newton_step(np.log(np.maximum(near, 1e-10)))
        shift = np.nan_to_num(refined - peaks).clip(-1, 1)
    else:
        shift = np.sign(_gradient(near)) / 4
    return peaks + shift


@cache
def _blur_rows(length: int, sigma: float) -> np.ndarray:
    """(length, 3, length): for each cell, the weights that blur it and its two neighbours.

    Near a border the kernel narrows on both sides, because a lopsided one would move the peak.
    """
    cells = np.arange(length)
    radius = (np.minimum(cells, length - 1 - cells) - 1).clip(0, math.ceil(2.5 * sigma))
    offsets = cells - (cells[:, None, None] + np.array([-1, 0, 1])[:, None])
    weights = np.exp(-0.5 * (offsets / max(sigma, 1e-3)) ** 2)
    return (weights * (np.abs(offsets) <= radius[:, None, None])).astype(np.float32)


def _gradient(near: np.ndarray) -> np.ndarray:
    return np.stack([near[:, 1, 2] - near[:, 1, 0], near[:, 2, 1] - near[:, 0, 1]], axis=1) / 2


def _newton_step(near: np.ndarray) -> np.ndarray:
    """(M, 2) -H⁻¹g at the middle of (M, 3, 3) cells; NaN where they curve to no maximum."""
    dx, dy = _gradient(near).T
    dxx = near[:, 1, 2] - 2 * near[:, 1, 1] + near[:, 1, 0]
    dyy = near[:, 2, 1] - 2 * near[:, 1, 1] + near[:, 0, 1]
    dxy = (near[:, 2, 2] - near[:, 2, 0] - near[:, 0, 2] + near[:, 0, 0]) / 4
    determinant = dxx * dyy - dxy**2
    determinant = np.where((determinant > 0) & (dxx < 0), determinant, np.nan)
    return np.stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy], axis=1) / determinant[:, None]


def mirror(heatmaps: np.ndarray, joint_order: np.ndarray) -> np.ndarray:
    """The maps of the mirrored crop: columns reversed, and left and right channels swapped."""
    box_order = len(joint_order) + np.array([0, 2, 1, 4, 3])
    order = np.concatenate([joint_order, box_order])[: heatmaps.shape[1]]
    return heatmaps[:, order, :, ::-1]


def fit_boxes(points: np.ndarray) -> np.ndarray:
    """(N, 4) the boxes whose centres and corners lie nearest to (N, 5, 2) points."""
    anchors = BOX_ANCHORS - 0.5
    sides = np.maximum((points * anchors).sum(axis=1) / (anchors**2).sum(axis=0), 0)
    return np.concatenate([points.mean(axis=1) - sides / 2, sides], axis=1)
