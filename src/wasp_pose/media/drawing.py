"""Drawing poses: the person's left in orange, their right in blue, and the middle in green."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from wasp_pose.core.files import replacing
from wasp_pose.core.geometry import heatmap_transform, transform_points, warp, whole_image_boxes
from wasp_pose.core.poses import Poses
from wasp_pose.media.images import SUFFIXES

COLOURS = {"left": (255, 140, 0), "right": (0, 150, 255), None: (60, 220, 90)}
FAINT = dict.fromkeys(COLOURS, (150, 150, 150))
OUTLINE = (20, 20, 20)
MIN_CONFIDENCE = 0.2
SUBPIXEL_BITS = 4
WRITABLE_SUFFIXES = SUFFIXES - {".heic", ".heif"}


def draw_poses(image: np.ndarray, poses: Poses, faint: bool = False) -> np.ndarray:
    """A copy of the RGB `image` with the confident joints drawn on it; `faint` ones in grey."""
    canvas, skeleton = image.copy(), poses.skeleton
    colours = FAINT if faint else COLOURS

    def dot(point: list[int], radius: float, colour: tuple[int, ...]) -> None:
        scaled = round(radius * 2**SUBPIXEL_BITS)
        cv2.circle(canvas, point, scaled, colour, cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS)

    for row, (keypoints, box) in enumerate(zip(poses.keypoints, poses.boxes, strict=True)):
        width = max(round(min(max(box[2:]), max(image.shape)) / 90), 1)
        points = np.round(keypoints.clip(-1e6, 1e6) * 2**SUBPIXEL_BITS).astype(int).tolist()
        shown = poses.keypoint_scores[row] > MIN_CONFIDENCE
        for start, end in (link for link in skeleton.link_joints if shown[link].all()):
            sides = {skeleton.sides[start], skeleton.sides[end]} - {None}
            colour = colours[sides.pop() if len(sides) == 1 else None]
            cv2.line(canvas, points[start], points[end], colour, width, cv2.LINE_AA, SUBPIXEL_BITS)
        for joint in np.flatnonzero(shown):
            dot(points[joint], 1.3 * width + 1, OUTLINE)
            dot(points[joint], 1.3 * width, colours[skeleton.sides[joint]])
        if poses.track_ids is not None and shown.any():
            left, top = np.maximum(keypoints[shown].min(axis=0) - 4 * width, 0).astype(int).tolist()
            label, size = f"#{poses.track_ids[row]}", max(width / 5, 0.5)
            (across, down), _ = cv2.getTextSize(label, 0, size, 1)
            cv2.rectangle(
                canvas, (left, top), (left + across + 4, top + down + 6), OUTLINE, cv2.FILLED
            )
            cv2.putText(
                canvas, label, (left + 2, top + down + 1), 0, size, (255,) * 3, 1, cv2.LINE_AA
            )
    return canvas


def drawn_crop(crop: np.ndarray, transform: np.ndarray, poses: Poses, height: int) -> np.ndarray:
    """The crop at another `height`, with `poses` on it. `transform` is their image → crop."""
    size = height, height * crop.shape[1] // crop.shape[0]
    to_tile = heatmap_transform(crop.shape[:2], size)
    keypoints = transform_points(to_tile @ transform, poses.keypoints)
    boxes = whole_image_boxes(np.array([size] * len(poses)))
    return draw_poses(warp(crop, to_tile, size), replace(poses, keypoints=keypoints, boxes=boxes))


def contact_sheet(tiles: list[np.ndarray], columns: int = 4) -> np.ndarray:
    padded = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack(
        [np.hstack(padded[at : at + columns]) for at in range(0, len(padded), columns)]
    )


def save_picture(path: Path, image: np.ndarray) -> None:
    """Save in the format that the suffix names, or else as JPEG."""
    known = path.suffix.lower() in WRITABLE_SUFFIXES
    with replacing(path) as draft:
        Image.fromarray(image).save(draft, None if known else "JPEG", quality=92)
