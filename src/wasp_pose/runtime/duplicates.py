"""One pose for each subject, where overlapping boxes gave several. Evaluation uses this too."""

import numpy as np

from wasp_pose.core.geometry import BOX_PADDING, Size
from wasp_pose.core.poses import Poses, rows_by_value
from wasp_pose.runtime.estimator import Crop

NMS_THRESHOLD = 0.9  # two poses with a higher OKS are of one subject


def similarities(a: np.ndarray, b: np.ndarray, areas: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """(..., K) the terms of OKS (OmniPose's Eq. 5) between (..., K, 2) keypoints."""
    squared = ((a - b) ** 2).sum(axis=-1)
    return np.exp(-squared / (2 * (areas[..., None] + np.spacing(1)) * (2 * sigmas) ** 2))


def crop_areas(boxes: np.ndarray, crop_size: Size) -> np.ndarray:
    """(N,) the area of each padded box in the crop's shape. The papers' NMS uses it as scale."""
    aspect = crop_size[1] / crop_size[0]
    return aspect * (BOX_PADDING * (boxes[:, 2:4] / [aspect, 1]).max(axis=1)) ** 2


def suppress_duplicates(poses: Poses, images: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The rows that greedy OKS-NMS keeps. `images` is (N,), the image of each pose."""
    kept, sigmas = np.ones(len(poses), bool), poses.skeleton.oks_sigmas
    for rows in rows_by_value(images).values():
        ranked = rows[np.argsort(-poses.scores[rows], kind="stable")]
        for rank, row in enumerate(ranked[:-1]):
            if kept[row]:
                rest = ranked[rank + 1 :]
                mean_areas = (areas[row] + areas[rest]) / 2
                oks = similarities(poses.keypoints[row], poses.keypoints[rest], mean_areas, sigmas)
                kept[rest] &= oks.mean(axis=1) <= NMS_THRESHOLD
    return np.flatnonzero(kept)


def distinct_rows(poses: Poses, crops: list[Crop]) -> np.ndarray:
    """The rows to keep among the poses of one image, which came from `crops`."""
    if len(crops) < 2:
        return np.arange(len(crops))
    height, width = crops[0].pixels.shape[:2]
    areas = crop_areas(np.array([crop.box for crop in crops]), (height, width))
    return suppress_duplicates(poses, np.zeros(len(poses), int), areas)
