"""A picture of each suspect label: the labels on the left, and the model's pose on the right."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import box_centres, enclosing_boxes, transform_points
from wasp_pose.data.annotations import Annotations, Instances
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.evaluation.report.pictures import MARGIN, MIN_VIEW, SIDE
from wasp_pose.labelling.suspects import Suspect
from wasp_pose.media.drawing import (
    DARK,
    PALETTE,
    WHITE,
    contact_sheet,
    draw_poses,
    draw_text,
    drawn_crop,
    is_drawing,
    save_picture,
)
from wasp_pose.runtime.estimator import Crop

CAPTION, RING = 24, 13  # pixels
NAMES = "suspect-*.jpg"


def require_room(folder: Path) -> None:
    """Refuse, before the work, a folder in which a user's file would be replaced."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. --draw takes a folder, or the name of a picture.")
    for path in (path for path in folder.glob(NAMES) if not is_drawing(path)):
        raise UserError(f"{path} is not a drawing of ours, and would be lost. Name another folder.")


def picture_paths(folder: Path, count: int) -> list[Path]:
    return [folder / NAMES.replace("*", f"{rank:03}") for rank in range(1, count + 1)]


def save_each(data: Annotations, suspects: Sequence[Suspect], folder: Path) -> None:
    """They take the place of an earlier check's pictures, of which there may have been more."""
    paths = picture_paths(folder, len(suspects))
    for path, picture in zip(paths, _pictures(data, suspects), strict=True):
        save_picture(path, picture)
    for stale in set(folder.glob(NAMES)) - set(paths):
        stale.unlink()


def save_sheet(data: Annotations, suspects: Sequence[Suspect], path: Path) -> None:
    tiles = _pictures(data, suspects) or [np.zeros((SIDE, SIDE, 3), np.uint8)]
    save_picture(path, contact_sheet(tiles, 3))


def _pictures(data: Annotations, suspects: Sequence[Suspect]) -> list[np.ndarray]:
    if not suspects:
        return []
    order = np.argsort([each.image for each in suspects], kind="stable")  # a video is read once
    images, boxes = zip(
        *((suspects[at].image, _view(data, suspects[at])) for at in order), strict=True
    )
    views = Instances.of(images, np.zeros((len(order), len(data.skeleton), 2)), 1, boxes)
    crops = [*crops_of(replace(data, instances=views), np.arange(len(order)), (SIDE, SIDE))]
    ranked = enumerate(zip(suspects, np.argsort(order), strict=True), start=1)
    return [_picture(data, suspect, crops[at], rank) for rank, (suspect, at) in ranked]


def _view(data: Annotations, suspect: Suspect) -> np.ndarray:
    """A box around both the label and the model's pose."""
    both = [suspect.pose, *([] if suspect.row is None else [data.poses(np.array([suspect.row]))])]
    extent = enclosing_boxes(np.vstack([p.keypoints[p.keypoint_scores > 0] for p in both]))
    sides = np.maximum(MARGIN * extent[2:], MIN_VIEW)
    return np.concatenate([box_centres(extent) - sides / 2, sides])


def _picture(data: Annotations, suspect: Suspect, crop: Crop, rank: int) -> np.ndarray:
    """The other subjects' labels are grey, and a red ring marks each joint that looks wrong."""
    rows = np.flatnonzero(data.instances.images == suspect.image)
    own, others = data.poses(rows[rows == suspect.row]), data.poses(rows[rows != suspect.row])
    others = replace(others, keypoints=transform_points(crop.transform, others.keypoints))
    left = drawn_crop(draw_poses(crop.pixels, others, faint=True), crop.transform, own, SIDE)
    for point in transform_points(crop.transform, own.keypoints[:, suspect.joints]).reshape(-1, 2):
        cv2.circle(left, point.round().astype(int).tolist(), RING, PALETTE[0], 1, cv2.LINE_AA)
    right = drawn_crop(crop.pixels, crop.transform, suspect.pose, SIDE)
    caption = np.full((CAPTION, 2 * SIDE, 3), DARK, np.uint8)
    for x, text in ((0, f"{rank}. Labels: {suspect.kind}?"), (SIDE, "Model")):
        draw_text(caption, text, (x + 6, CAPTION / 2), 0.6 * CAPTION, WHITE)
    return np.vstack([caption, np.hstack([left, right])])
