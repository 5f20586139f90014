"""Image ↔ crop ↔ heatmap transforms, shared by training, evaluation and prediction.

Pixel centres lie on whole numbers. A transform is a (..., 3, 3) matrix on (x, y, 1). Boxes are
left, top, width, height. A `size` is (height, width), as in the papers and in array shapes.
"""

import cv2
import numpy as np

Size = tuple[int, int]
BOX_PADDING = 1.25


def whole_image_boxes(image_sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(image_sizes.shape), image_sizes[..., ::-1]], axis=-1)


def enclosing_boxes(points: np.ndarray, labelled: np.ndarray | bool = True) -> np.ndarray:
    """(..., 4) the extent of the labelled ones among (..., K, 2) points; zeros if none is."""
    mask = np.broadcast_to(labelled, points.shape[:-1])[..., None]
    low = np.where(mask, points, np.inf).min(axis=-2)
    high = np.where(mask, points, -np.inf).max(axis=-2)
    return np.where(mask.any(axis=-2), np.concatenate([low, high - low], axis=-1), 0)


def box_centres(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., :2] + boxes[..., 2:] / 2


def window_heights(boxes: np.ndarray, image_sizes: np.ndarray, crop_size: Size) -> np.ndarray:
    """(N,) the height in image pixels that a crop shows: the padded box, grown to its shape.

    Padding stops at the size of the image, so a whole-image box wastes no resolution.
    """
    per_height = np.array([crop_size[1] / crop_size[0], 1])
    box = (boxes[..., 2:] / per_height).max(axis=-1)
    image = (image_sizes[..., ::-1] / per_height).max(axis=-1)
    return np.maximum(np.clip(image, box, box * BOX_PADDING), 1)


def crop_transforms(
    centres: np.ndarray,
    heights: np.ndarray,
    crop_size: Size,
    degrees: np.ndarray | float = 0.0,
    mirrored: np.ndarray | bool = False,
) -> np.ndarray:
    """(N, 3, 3) image → crop, for windows of the given (N, 2) centres and (N,) heights."""
    zoom = (crop_size[0] - 1) / heights
    cos, sin = zoom * np.cos(np.radians(degrees)), zoom * np.sin(np.radians(degrees))
    sign = np.where(mirrored, -1, 1)
    transforms = np.zeros((len(centres), 3, 3))
    transforms[:, 0, 0], transforms[:, 0, 1] = sign * cos, sign * sin
    transforms[:, 1, 0], transforms[:, 1, 1] = -sin, cos
    crop_centre = (np.array(crop_size[::-1]) - 1) / 2
    transforms[:, :2, 2] = crop_centre - (transforms[:, :2, :2] @ centres[..., None])[..., 0]
    transforms[:, 2, 2] = 1
    return transforms


def box_transforms(boxes: np.ndarray, image_sizes: np.ndarray, crop_size: Size) -> np.ndarray:
    """(N, 3, 3) image → crop without augmentation."""
    heights = window_heights(boxes, image_sizes, crop_size)
    return crop_transforms(box_centres(boxes), heights, crop_size)


def heatmap_transform(crop_size: Size, heatmap_size: Size) -> np.ndarray:
    """(3, 3) crop → heatmap. Corners map to corners, so mirroring one mirrors the other."""
    y, x = (np.array(heatmap_size) - 1) / (np.array(crop_size) - 1)
    return np.diag([x, y, 1])


def transform_points(transforms: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply (..., 3, 3) transforms to (..., K, 2) points."""
    return points @ transforms[..., :2, :2].swapaxes(-1, -2) + transforms[..., None, :2, 2]


def cut_region(
    image: np.ndarray, low: np.ndarray, high: np.ndarray, zoom: float, grid: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The part of `image` from corner `low` to `high`, shrunk by `zoom`, and image → part.

    The corners move outwards to multiples of `grid`. At least one pixel is kept.
    """
    limit = np.array(image.shape[1::-1])
    start = np.clip(np.floor(low), 0, limit - 1).astype(int) // grid * grid
    stop = np.clip((np.ceil(high) // grid + 1) * grid, start + 1, limit).astype(int)
    part = image[start[1] : stop[1], start[0] : stop[0]]
    shrunk = np.maximum(np.round((stop - start) * min(zoom, 1)), 1).astype(int)
    if zoom < 1:
        part = cv2.resize(part, shrunk.tolist(), interpolation=cv2.INTER_AREA)
    ratio = shrunk / (stop - start)
    transform = np.diag([*ratio, 1])
    transform[:2, 2] = (0.5 - start) * ratio - 0.5
    return part, transform


def warp(image: np.ndarray, transform: np.ndarray, crop_size: Size) -> np.ndarray:
    """The (height, width, 3) crop that `transform` takes from `image`; black outside it."""
    height, width = crop_size
    step = int(1 / np.hypot(*transform[0, :2]))
    if step >= 2:  # bilinear sampling would skip pixels, so average blocks of them first
        outline = np.array([[-2, -2], [width + 1, -2], [-2, height + 1], [width + 1, height + 1]])
        corners = transform_points(np.linalg.inv(transform), outline)
        image, to_part = cut_region(image, corners.min(0), corners.max(0), 1 / step, grid=step)
        transform = transform @ np.linalg.inv(to_part)
    return cv2.warpAffine(image, transform[:2], (width, height), flags=cv2.INTER_LINEAR)
