"""Random windows around subjects, drawn for a whole batch at once, and changes of appearance."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from wasp_pose.core.geometry import (
    BOX_PADDING,
    Size,
    box_centres,
    crop_transforms,
    enclosing_boxes,
    window_heights,
)
from wasp_pose.core.poses import Columns
from wasp_pose.core.settings.run import AugmentSettings
from wasp_pose.core.skeleton import Skeleton, parse_joint

LOWER_BODY = {"pelvis", "hip", "knee", "ankle"}
HALF_BODY_MIN_JOINTS = 9
HALF_BODY_UPPER_CHANCE = 0.7
HALF_BODY_PADDING = 1.5
BLUR_SIGMAS = 0.4, 1.3  # crop pixels


@dataclass(frozen=True, eq=False)
class Draws(Columns):
    """The random choices for N samples."""

    zooms: np.ndarray  # of the window, so above 1 the person shrinks
    degrees: np.ndarray
    shifts: np.ndarray  # (N, 2) in window heights
    mirrored: np.ndarray
    half_body: np.ndarray
    upper: np.ndarray

    @classmethod
    def sample(
        cls, settings: AugmentSettings, count: int, rng: np.random.Generator, can_mirror: bool
    ) -> Self:
        rotated = rng.random(count) < settings.rotation_chance
        return cls(
            zooms=1 + settings.scale * rng.normal(size=count).clip(-1, 1),
            degrees=settings.rotation * rng.normal(size=count).clip(-2, 2) * rotated,
            shifts=settings.shift * rng.uniform(-1, 1, (count, 2)),
            mirrored=rng.random(count) < settings.mirror * can_mirror,
            half_body=rng.random(count) < settings.half_body,
            upper=rng.random(count) < HALF_BODY_UPPER_CHANCE,
        )


def recoloured(crop: np.ndarray, settings: AugmentSettings, seed: list[int]) -> np.ndarray:
    """The crop in another light and colour, and perhaps blurred. A clip's frames share a seed."""
    if not (settings.light or settings.colour or settings.blur):
        return crop
    rng = np.random.default_rng(seed)
    gamma, contrast, brightness = settings.light * rng.uniform(-1, 1, 3)
    gains = 1 + settings.colour * rng.uniform(-1, 1, 3)
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(gamma) * gains
    levels = 0.5 + (levels - 0.5) * (1 + contrast) + brightness / 2
    crop = cv2.LUT(crop, (255 * levels.clip(0, 1)).round().astype(np.uint8)[None])
    if rng.random() < settings.blur:
        crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(*BLUR_SIGMAS))
    return crop


def context_needed(settings: AugmentSettings, crop_size: Size) -> float:
    """The side, in box sides, of the square around a box that holds every augmented window."""
    tallest = BOX_PADDING * max(crop_size[0] / crop_size[1], 1)
    return tallest * ((1 + settings.scale) * _diagonal(crop_size) + 2 * settings.shift)


def augmented_transforms(
    draws: Draws,
    boxes: np.ndarray,
    image_sizes: np.ndarray,
    keypoints: np.ndarray,
    labelled: np.ndarray,
    skeleton: Skeleton,
    crop_size: Size,
    context: float,
) -> np.ndarray:
    """(N, 3, 3) image → crop. No window leaves the `context` that was prepared."""
    shown = boxes
    if draws.half_body.any():
        lower = np.array([parse_joint(name)[1] in LOWER_BODY for name in skeleton.joints])
        half = labelled & (lower != draws.upper[:, None])
        chosen = draws.half_body & (labelled.sum(1) >= HALF_BODY_MIN_JOINTS) & (half.sum(1) > 2)
        sides = enclosing_boxes(keypoints, half)[:, 2:] * HALF_BODY_PADDING / BOX_PADDING
        middles = (keypoints * half[..., None]).sum(1) / np.maximum(half.sum(1), 1)[:, None]
        shown = np.where(chosen[:, None], np.hstack([middles - sides / 2, sides]), boxes)

    heights = window_heights(shown, image_sizes, crop_size)
    centres = box_centres(shown) + draws.shifts * heights[:, None]
    room = context * boxes[:, 2:].max(1) - 2 * np.abs(centres - box_centres(boxes)).max(1)
    heights = np.minimum(heights * draws.zooms, np.maximum(room / _diagonal(crop_size), 1))
    return crop_transforms(centres, heights, crop_size, draws.degrees, draws.mirrored)


def _diagonal(crop_size: Size) -> float:
    return float(np.hypot(1, crop_size[1] / crop_size[0]))


def bent(
    image: np.ndarray, points: np.ndarray, share: float, size: float, seed: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The image and its (..., 2) points, with parts of a subject of this `size` moved apart."""
    rng, (height, width) = np.random.default_rng(seed), image.shape[:2]
    knots = [math.ceil(2 * side / size) + 1 for side in (height, width)]
    coarse = rng.uniform(-2, 2, (*knots, 2)) * rng.random() * share * size
    shifts = cv2.resize(coarse.astype("f4"), (width, height), interpolation=cv2.INTER_CUBIC)
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    moved = points
    for _ in range(12):  # solves moved + shifts[moved] = points
        x, y = np.moveaxis(moved.round().clip(0, [width - 1, height - 1]).astype(int), -1, 0)
        moved = (moved + points - shifts[y, x]) / 2
    return cv2.remap(image, shifts, None, flags, borderMode=cv2.BORDER_REPLICATE), moved
