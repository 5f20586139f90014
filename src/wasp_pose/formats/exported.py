"""What COCO and YOLO exports share: labels that tools leave incomplete or stale."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import BOX_PADDING, box_centres, enclosing_boxes
from wasp_pose.core.poses import Columns
from wasp_pose.data.annotations import AREA_PER_BOX, Images, Instances, count_note

SMALLEST_SIDE = 0.05  # of a box, as a share of its longer side or else of the image's
STRAY_SHARE = 1 / 3  # a box is stale if more of the joints are seen outside its padded form
PLAUSIBLE_AREA = 0.01, 1.5  # as shares of the box


@dataclass(frozen=True, eq=False)
class Exported(Columns):
    """People as the files have them, with zeros for what is missing."""

    names: np.ndarray  # by which a user can find each one
    images: np.ndarray
    triplets: np.ndarray  # (N, K, 3) pixels and visibility
    boxes: np.ndarray
    areas: np.ndarray
    crowds: np.ndarray
    tracks: np.ndarray | None = None  # one number for each subject and recording; -1 for none


def repair_labels(
    found: Exported, images: Images, trust_boxes: bool = False
) -> tuple[Instances, list[str]]:
    """The people in the order of their images, and notes on all that was masked or derived."""
    found = found[np.argsort(found.images, kind="stable")]
    keypoints, flags, sizes = (
        found.triplets[..., :2],
        found.triplets[..., 2],
        images.sizes[found.images],
    )
    limits = np.where(sizes > 0, sizes, np.inf)[:, None, ::-1]
    inside = ((keypoints >= -0.5) & (keypoints <= limits)).all(axis=-1)
    labelled = (flags > 0) & inside
    if labelled.any() and keypoints[labelled].max() <= 1:
        raise UserError(f"{found.names[0]}: every joint lies between 0 and 1. Export pixels.")
    counts = labelled.sum(axis=1)

    boxes, areas = np.nan_to_num(found.boxes), np.nan_to_num(found.areas)
    sides = boxes[:, 2:]
    offsets = np.abs(keypoints - box_centres(boxes)[:, None])
    strays = (flags > 1) & inside & (offsets > sides[:, None] * BOX_PADDING / 2 + 1).any(axis=-1)
    is_thin = sides.min(axis=1) < np.maximum(SMALLEST_SIDE * sides.max(axis=1), 2)
    is_stale = is_thin | (strays.sum(axis=1) > STRAY_SHARE * counts)
    no_box = (counts > 0) & (sides.min(axis=1) <= 0 if trust_boxes else is_stale)
    boxes[no_box] = _joint_boxes(keypoints[no_box], labelled[no_box], sizes[no_box])
    least, most = np.outer(PLAUSIBLE_AREA, boxes[:, 2:].prod(axis=1))
    no_area = (counts > 0) & (no_box | (areas < least) | (areas > most))
    areas[no_area] = AREA_PER_BOX * boxes[no_area, 2:].prod(axis=1)

    notes, placed_unlabelled = [], keypoints.any(axis=-1) & (flags == 0)
    for what, mask in (
        ("with joints outside the image, which are masked", ((flags > 0) & ~inside).any(axis=1)),
        ("with placed joints of visibility 0, which are masked", placed_unlabelled.any(axis=1)),
        ("with no box, or a flat or stale one, which is derived from the joints", no_box),
        ("with no area, or a stale one, which is derived from the box", no_area),
        ("marked as crowds that have joints, and count as people", found.crowds & (counts > 0)),
        ("with no labelled joint, which are skipped", ~found.crowds & (counts == 0)),
    ):  # fmt: skip
        notes += count_note(f"Annotations {what}", found.names[mask])
    visibility = np.where(labelled, np.ceil(flags).clip(1, 2), 0)
    crowds = found.crowds & (counts == 0)
    tracks = -1 if found.tracks is None else found.tracks
    instances = Instances.of(
        found.images, keypoints, visibility, boxes, areas, crowds, tracks=tracks
    )
    return instances, notes


def _joint_boxes(keypoints: np.ndarray, labelled: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The joints' extent, widened where they lie on a line or on one point."""
    boxes = enclosing_boxes(keypoints, labelled)
    longer = boxes[:, 2:].max(axis=1, keepdims=True)
    floor = SMALLEST_SIDE * np.where(longer > 0, longer, sizes.max(axis=1, keepdims=True))
    sides = np.maximum(boxes[:, 2:], np.maximum(floor, 1))
    return np.hstack([boxes[:, :2] - (sides - boxes[:, 2:]) / 2, sides])


def chosen_category(names: Mapping[Any, str], wanted: str | None, source: Path) -> Any:
    """The id of the one category with keypoints, or of the one that the user named."""
    by_name = [key for key, name in names.items() if wanted in (None, name)]
    matching = by_name or [key for key in names if str(key) == wanted]
    if len(matching) != 1:
        problem = f"no category '{wanted}'" if not matching else "several categories"
        raise UserError(
            f"{source} has {problem} with keypoints: {', '.join(names.values())}. "
            "Pick one with --category NAME, or with prepare.category in params.yaml."
        )
    return matching[0]


def numbered_joints(count: int) -> tuple[str, ...]:
    return tuple(f"joint_{number}" for number in range(count))
