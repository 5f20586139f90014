"""Drawing poses: the person's left in orange, their right in blue, and the middle in green."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from wasp_pose.data.images import SUFFIXES
from wasp_pose.files import replacing
from wasp_pose.poses import Poses

COLOURS = {"left": (255, 140, 0), "right": (0, 150, 255), None: (60, 220, 90)}
OUTLINE = (20, 20, 20)
MIN_CONFIDENCE = 0.2
SUBPIXEL_BITS = 4


def draw_poses(image: np.ndarray, poses: Poses) -> np.ndarray:
    """A copy of the RGB `image` with the confident joints and their links drawn on it."""
    canvas, skeleton = image.copy(), poses.skeleton
    links = [skeleton.find(*link) for link in skeleton.links]
    for keypoints, scores, box in zip(
        poses.keypoints, poses.keypoint_scores, poses.boxes, strict=True
    ):
        width = max(round(min(max(box[2:]), max(image.shape)) / 70), 1)
        points = np.round(keypoints * 2**SUBPIXEL_BITS).astype(int).tolist()
        shown = scores > MIN_CONFIDENCE
        for start, end in (link for link in links if shown[link].all()):
            sides = {skeleton.sides[start], skeleton.sides[end]} - {None}
            colour = COLOURS[sides.pop() if len(sides) == 1 else None]
            cv2.line(canvas, points[start], points[end], colour, width, cv2.LINE_AA, SUBPIXEL_BITS)
        for joint in np.flatnonzero(shown):
            for radius, colour in (
                (1.3 * width + 1, OUTLINE),
                (1.3 * width, COLOURS[skeleton.sides[joint]]),
            ):
                scaled = round(radius * 2**SUBPIXEL_BITS)
                cv2.circle(
                    canvas, points[joint], scaled, colour, cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS
                )
    return canvas


def contact_sheet(tiles: list[np.ndarray], columns: int = 4) -> np.ndarray:
    padded = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack(
        [np.hstack(padded[at : at + columns]) for at in range(0, len(padded), columns)]
    )


def save_picture(path: Path, image: np.ndarray) -> None:
    with replacing(path) as draft:
        Image.fromarray(image).save(
            draft, None if path.suffix.lower() in SUFFIXES else "JPEG", quality=92
        )
