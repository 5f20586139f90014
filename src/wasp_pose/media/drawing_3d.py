"""3D joints seen from the side, beside the picture that they came from."""

from dataclasses import replace

import cv2
import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.media.drawing import draw_poses
from wasp_pose.media.images import Picture, as_image

TURN, TILT = np.radians([-50, 20])
VIEW = (cv2.Rodrigues(np.array([TILT, 0, 0]))[0] @ cv2.Rodrigues(np.array([0, -TURN, 0]))[0])[:2]
SPAN_MM, FLOOR_MM, TILE_MM = 2600, 950, 500
PAPER, GRID, INK = 245, (205, 205, 205), (70, 70, 70)
LEAST_HEIGHT = 256  # of a picture with a 3D view, so that its words can be read


def draw(image: Picture, poses: Poses) -> np.ndarray:
    """A copy of the image with the poses on it. 3D poses add a square view on the right."""
    image = as_image(image)
    if poses.joints_3d is None:
        return draw_poses(image, poses)
    if (zoom := -(-LEAST_HEIGHT // len(image))) > 1:
        image = cv2.resize(image, None, fx=zoom, fy=zoom)
        keypoints = (poses.keypoints + 0.5) * zoom - 0.5
        poses = replace(poses, keypoints=keypoints, boxes=poses.boxes * zoom)
    return np.hstack([draw_poses(image, poses), view_3d(poses, len(image))])


def view_3d(poses: Poses, side: int, truth: Poses | None = None) -> np.ndarray:
    """People stand in a row, in the picture's order, since each has their own pelvis as origin."""
    assert poses.joints_3d is not None
    canvas, count = np.full((side, side, 3), PAPER, np.uint8), max(len(poses), 1)
    scale = side / (SPAN_MM * max(count / 2, 1))
    places = (np.argsort(np.argsort(poses.boxes[:, 0])) + 0.5) / count
    origins = side * np.column_stack([places, np.full(len(places), 0.46)])[:, None]

    def line(ends: np.ndarray, colour: tuple[int, ...]) -> None:
        start, end = ends.round().astype(int).tolist()
        cv2.line(canvas, start, end, colour, 1, cv2.LINE_AA)

    def write(text: str, at: np.ndarray) -> None:
        size = max(side / 800, 0.33)
        cv2.putText(
            canvas, text, at.astype(int).tolist(), 0, size, INK, 1 + side // 900, cv2.LINE_AA
        )

    for origin in origins[:, 0]:
        for across in (-TILE_MM, 0, TILE_MM):
            ends = np.array([[across, FLOOR_MM, -TILE_MM], [across, FLOOR_MM, TILE_MM]])
            for corners in (ends, ends[:, ::-1]):
                line(origin + scale * corners @ VIEW.T, GRID)
    corner = side * np.array([0.14, 0.13])
    for name, axis in zip(("right", "down", "away"), VIEW.T, strict=True):
        line(corner + np.outer([0, 0.07 * side], axis), INK)
        write(name, corner + side * (0.085 * axis + [0, 0.015]))
    write(f"from the pelvis; a tile is {TILE_MM} mm", side * np.array([0.03, 0.97]))

    for each, faint in ((truth, True), (poses, False)):
        if each is not None and each.joints_3d is not None:
            flat = replace(
                each, keypoints=origins + scale * each.joints_3d @ VIEW.T, track_ids=None,
                boxes=np.full((len(each), 4), scale * SPAN_MM * 0.7),
            )  # fmt: skip
            canvas = draw_poses(canvas, flat, faint)
    return canvas
