"""People cropped for the network."""

from typing import NamedTuple

import numpy as np

from wasp_pose.geometry import Size, box_transforms, warp


class Shot(NamedTuple):
    """One person, cropped for the network."""

    crop: np.ndarray
    transform: np.ndarray  # image → crop
    box: np.ndarray
    box_score: float = 1.0
    track: int = -1  # consecutive shots with one number are one person's clip


def shoot(image: np.ndarray, box: np.ndarray, crop_size: Size, box_score: float = 1.0) -> Shot:
    (transform,) = box_transforms(box[None], np.array([image.shape[:2]]), crop_size)
    return Shot(warp(image, transform, crop_size), transform, box, box_score)
