"""`wasp_pose.draw`, and its view of 3D joints from the side."""

from dataclasses import replace

import cv2
import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.media.drawing import draw_line, draw_poses, draw_text, with_legend
from wasp_pose.media.images import Picture, as_image

TURN, TILT = np.radians([-50, 20])
VIEW = (cv2.Rodrigues(np.array([TILT, 0, 0]))[0] @ cv2.Rodrigues(np.array([0, -TURN, 0]))[0])[:2]
SPAN_MM, FLOOR_MM, TILE_MM = 2600, 950, 500
PAPER, GRID, INK = 245, (205, 205, 205), (70, 70, 70)
LEAST_HEIGHT = 256  # of a picture with a 3D view, so that its words can be read


def draw(image: Picture, poses: Poses) -> np.ndarray:
    """Draw poses on a copy of their image.

    Args:
        image: A file, a Pillow image, or an array of 8-bit RGB values.
        poses: What a model found in that image.

    Returns:
        An RGB array with the joints that score above 0.2, and a legend if there is room for it.
        3D poses add a square view from the side, on the right.

    Example:
        >>> picture = wasp_pose.draw("photo.jpg", model.predict("photo.jpg"))
    """
    image = as_image(image)
    if poses.joints_3d is None:
        return draw_poses(with_legend(image, poses.skeleton), poses)
    if (zoom := -(-LEAST_HEIGHT // len(image))) > 1:
        image = cv2.resize(image, None, fx=zoom, fy=zoom)
        poses = replace(poses, keypoints=(poses.keypoints + 0.5) * zoom - 0.5)
    flat = draw_poses(with_legend(image, poses.skeleton), poses)
    return np.hstack([flat, view_3d(poses, len(image))])


def view_3d(poses: Poses, side: int, truth: Poses | None = None) -> np.ndarray:
    """Subjects stand in a row, in the picture's order, since each has its pelvis as origin."""
    assert poses.joints_3d is not None
    canvas, count = np.full((side, side, 3), PAPER, np.uint8), max(len(poses), 1)
    scale = side / (SPAN_MM * max(count / 2, 1))
    places = (np.argsort(np.argsort(poses.boxes[:, 0])) + 0.5) / count
    origins = side * np.column_stack([places, np.full(len(places), 0.46)])[:, None]

    text_size = max(side / 29, 9)

    for origin in origins[:, 0]:
        for across in (-TILE_MM, 0, TILE_MM):
            ends = np.array([[across, FLOOR_MM, -TILE_MM], [across, FLOOR_MM, TILE_MM]])
            for corners in (ends, ends[:, ::-1]):
                start, end = origin + scale * corners @ VIEW.T
                draw_line(canvas, start, end, GRID)
    corner = side * np.array([0.14, 0.13])
    for name, axis in zip(("right", "down", "away"), VIEW.T, strict=True):
        draw_line(canvas, corner, corner + 0.07 * side * axis, INK)
        draw_text(canvas, name, corner + 0.085 * side * axis, text_size, INK)
    caption = f"from the pelvis; a tile is {TILE_MM} mm"
    draw_text(canvas, caption, (0.03 * side, 0.96 * side), text_size, INK)

    for each, faint in ((truth, True), (poses, False)):
        if each is not None and each.joints_3d is not None:
            keypoints = origins + scale * each.joints_3d @ VIEW.T
            flat = replace(each, keypoints=keypoints, track_ids=None)
            canvas = draw_poses(canvas, flat, faint)
    return canvas
