"""Drawing poses, with marks that grow with the subject.

Links show the side: the subject's left is orange and its right is blue. Each joint has a colour
of its own, which a legend names. Each track has a colour for its frame, tag and middle links.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from wasp_pose.core.files import replacing
from wasp_pose.core.geometry import heatmap_transform, transform_points, warp
from wasp_pose.core.poses import Poses
from wasp_pose.core.skeleton import Skeleton, parse_joints
from wasp_pose.media import video
from wasp_pose.media.images import DRAWING_MARK, UnreadableImage, open_image

Colour = tuple[int, int, int]

SIDE_COLOURS = {"left": (255, 140, 0), "right": (0, 150, 255), None: (60, 220, 90)}
PALETTE = (
    (255, 60, 60), (255, 230, 0), (0, 235, 235), (235, 80, 255), (150, 255, 70), (255, 255, 255),
    (110, 110, 255), (255, 170, 130), (0, 165, 125), (255, 170, 220), (175, 120, 40),
    (170, 210, 255),
)  # fmt: skip
GREY, DARK, WHITE = (150, 150, 150), (20, 20, 20), (255, 255, 255)
MIN_CONFIDENCE = 0.2  # of a joint that is drawn
MAX_NAMED_JOINTS = 8  # a larger skeleton is recognised by its links, and names would hide it
SUBPIXEL_BITS = 4
FONT = cv2.FONT_HERSHEY_SIMPLEX
# The formats whose EXIF data can say that we drew the picture.
DRAWING_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".avif"}


def palette_colour(number: int) -> Colour:
    return PALETTE[number % len(PALETTE)]


@cache
def joint_colours(skeleton: Skeleton) -> list[tuple[str, Colour]]:
    """Each joint's name in the legend, and its colour.

    In a large skeleton a left and a right joint share both, since their links show the side.
    """
    names = list(skeleton.joints)
    if len(skeleton) > MAX_NAMED_JOINTS:
        for joint, (side, part) in enumerate(parse_joints(skeleton.joints)):
            if side and _linked(skeleton)[joint]:
                names[joint] = part
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return [(name, palette_colour(numbers[name])) for name in names]


def draw_poses(image: np.ndarray, poses: Poses, faint: bool = False) -> np.ndarray:
    """A copy of the RGB `image` with the confident joints on it, all in grey if `faint`."""
    canvas, skeleton = image.copy(), poses.skeleton
    subjects = _shown(poses)
    if poses.track_ids is not None:  # first, so that no tag hides another subject's joints
        for (points, shown), track in zip(subjects, poses.track_ids.tolist(), strict=True):
            if shown.any():
                _draw_track(canvas, points[shown], track)
    for row, (points, shown) in enumerate(subjects):
        radius, colours = _dot_radius(canvas, points[shown]), SIDE_COLOURS
        if poses.track_ids is not None:
            colours = colours | {None: palette_colour(poses.track_ids[row])}
        for start, end in (link for link in skeleton.link_joints if shown[link].all()):
            sides = {skeleton.sides[start], skeleton.sides[end]} - {None}
            colour = GREY if faint else colours[sides.pop() if len(sides) == 1 else None]
            draw_line(canvas, points[start], points[end], colour, round(0.55 * radius))
        for joint in np.flatnonzero(shown):
            colour = GREY if faint else joint_colours(skeleton)[joint][1]
            draw_dot(canvas, points[joint], radius, colour)
    return canvas


def with_legend(image: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """A copy with the joints' names along the top, unless they would cover over a sixth of it."""
    height, width = image.shape[:2]
    size = max(min(height, width) / 45, 10)
    entries = dict(joint_colours(skeleton))
    sides = [side for side in ("left", "right") if side in skeleton.sides and skeleton.links]
    names = [*entries, *sides]
    places: list[np.ndarray] = []
    x, y = 0.5 * size, 0.9 * size
    for name in names:
        length = text_width(name, size) + 2.2 * size
        if x + length > width and places:
            x, y = 0.5 * size, y + 1.5 * size
        places.append(np.array([x, y]))
        x += length
    canvas, bottom = image.copy(), round(y + 0.9 * size)
    if bottom > height / 6:
        return canvas
    canvas[:bottom] = canvas[:bottom] * 0.4
    for position, (name, place) in enumerate(zip(names, places, strict=True)):
        if position < len(entries):
            draw_dot(canvas, place + np.array([0.5 * size, 0]), 0.42 * size, entries[name])
        else:
            end = place + np.array([0.9 * size, 0])
            draw_line(canvas, place, end, SIDE_COLOURS[name], round(size / 5))
        draw_text(canvas, name, place + np.array([1.25 * size, 0]), size, WHITE)
    return canvas


def drawn_crop(
    crop: np.ndarray, transform: np.ndarray, poses: Poses, height: int, truth: Poses | None = None
) -> np.ndarray:
    """The crop at another `height`, with `poses` on it. `transform` is their image → crop.

    Joints have their names beside them, where they are few or have no links. With `truth`, a
    white line leads from each true joint to the predicted one, which may lie outside the crop.
    """
    size = height, height * crop.shape[1] // crop.shape[0]
    to_tile = heatmap_transform(crop.shape[:2], size)
    poses = replace(poses, keypoints=transform_points(to_tile @ transform, poses.keypoints))
    tile = warp(crop, to_tile, size)
    if truth is not None and len(poses):
        points, shown = _shown(poses)[0]
        true_points = transform_points(to_tile @ transform, truth.keypoints[0])
        for start, end in zip(true_points[shown], points[shown], strict=True):
            draw_line(tile, start, end, WHITE)
            draw_dot(tile, start, 2, WHITE)
    _name_joints(tile, poses)
    return draw_poses(tile, poses)


def contact_sheet(tiles: list[np.ndarray], columns: int = 4) -> np.ndarray:
    padded = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack(
        [np.hstack(padded[at : at + columns]) for at in range(0, len(padded), columns)]
    )


def save_picture(path: Path, image: np.ndarray) -> None:
    """Save in the format that the suffix names, or else as JPEG, and mark the file as ours."""
    format = Image.registered_extensions().get(path.suffix.lower())
    (exif := Image.Exif())[ExifTags.Base.Software] = DRAWING_MARK
    with replacing(path) as draft:
        Image.fromarray(image).save(
            draft, format if format in Image.SAVE else "JPEG", quality=92, exif=exif.tobytes()
        )


def is_drawing(path: Path) -> bool:
    """Whether `save_picture` or `video_writer` wrote the file, so that we may replace it."""
    with suppress(UnreadableImage):
        if path.suffix.lower() in video.SUFFIXES:
            with video.open_video(str(path.resolve()), str(path)) as decoder:
                return decoder.container.metadata.get("comment") == DRAWING_MARK
        with open_image(path) as image:
            return image.getexif().get(ExifTags.Base.Software) == DRAWING_MARK
    return False


def draw_line(
    canvas: np.ndarray, start: np.ndarray, end: np.ndarray, colour: Colour, width: int = 1
) -> None:
    ends = _fixed_point(start), _fixed_point(end)
    cv2.line(canvas, *ends, colour, max(width, 1), cv2.LINE_AA, SUBPIXEL_BITS)


def draw_dot(canvas: np.ndarray, point: np.ndarray, radius: float, colour: Colour) -> None:
    for reach, fill in ((radius + 0.8, DARK), (radius - 0.2, colour)):
        scaled = round(reach * 2**SUBPIXEL_BITS)
        cv2.circle(
            canvas, _fixed_point(point), scaled, fill, cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS
        )


def draw_text(
    canvas: np.ndarray, text: str, place: np.ndarray | Sequence[float], size: float, colour: Colour
) -> None:
    """`place` is the middle of the text's left edge, and `size` is its height in pixels."""
    corner = round(place[0]), round(place[1] + 0.36 * size)
    cv2.putText(canvas, text, corner, FONT, size / 28, colour, _stroke(size), cv2.LINE_AA)


def text_width(text: str, size: float) -> int:
    return cv2.getTextSize(text, FONT, size / 28, _stroke(size))[0][0]


def _stroke(size: float) -> int:
    return max(round(size / 16), 1)


def _fixed_point(point: np.ndarray) -> list[int]:
    return np.round(point.clip(-1e6, 1e6) * 2**SUBPIXEL_BITS).astype(int).tolist()


@cache
def _linked(skeleton: Skeleton) -> np.ndarray:
    """(K,) whether each joint has a link."""
    return np.isin(np.arange(len(skeleton)), skeleton.link_joints)


def _shown(poses: Poses) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each subject's (K, 2) points, and (K,) whether to draw them."""
    shown = (poses.keypoint_scores > MIN_CONFIDENCE) & np.isfinite(poses.keypoints).all(axis=-1)
    return list(zip(poses.keypoints, shown, strict=True))


def _dot_radius(canvas: np.ndarray, points: np.ndarray) -> float:
    """In proportion to the subject, but large enough to see when the whole picture is shown."""
    side = max(canvas.shape[:2])
    extent = min(float(np.hypot(*np.ptp(points, axis=0))), side) if len(points) else 0
    return max(extent / 55, min(side / 170, extent / 20), side / 400, 1.8)


def _draw_track(canvas: np.ndarray, points: np.ndarray, track: int) -> None:
    """A frame around the subject, with its id on a tag outside: above it, or else below."""
    radius, colour = _dot_radius(canvas, points), palette_colour(track)
    height, width = canvas.shape[:2]
    margin = 3 * radius + 0.06 * np.ptp(points, axis=0).max()  # the body reaches past its joints
    corners = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
    (left, top), (right, bottom) = corners.clip(0, [width - 1, height - 1]).astype(int).tolist()
    cv2.rectangle(canvas, (left, top), (right, bottom), colour, max(round(radius / 4), 1))
    size = max(2.6 * radius, 11)
    across, down = text_width(str(track), size) + 6, round(1.2 * size)
    x, y = min(left, width - across), top - down if top >= down else min(bottom, height - down)
    cv2.rectangle(canvas, (x, y), (x + across, y + down), colour, cv2.FILLED)
    draw_text(canvas, str(track), (x + 3, y + down / 2), size, DARK)


def _name_joints(canvas: np.ndarray, poses: Poses) -> None:
    """Put each name at the free place near its joint that is furthest from the other joints."""
    skeleton, size = poses.skeleton, max(len(canvas) / 24, 10)
    is_named = ~_linked(skeleton) | (len(skeleton) <= MAX_NAMED_JOINTS)
    angles = np.arange(16) * np.pi / 8
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    for points, shown in _shown(poses):
        radius = _dot_radius(canvas, points[shown])
        # What a name must not cover, as centres and half sizes: dots, links and earlier names.
        taken = [np.array([*point, radius + 1, radius + 1]) for point in points[shown]]
        for link in (link for link in skeleton.link_joints if shown[link].all()):
            taken += [
                np.array([*p, 1, 1]) for p in np.linspace(points[link[0]], points[link[1]], 12)
            ]
        is_inside = ((points >= 0) & (points < canvas.shape[1::-1])).all(axis=1)
        for joint in np.flatnonzero(shown & is_named & is_inside):
            name, colour = joint_colours(skeleton)[joint]
            half = np.array([text_width(name, size) / 2 + 2, 0.6 * size])
            places = points[joint] + directions * (half + radius + size)
            places = places.clip(half, canvas.shape[1::-1] - half)
            others = np.array(taken)
            gaps = (np.abs(places[:, None] - others[:, :2]) - others[:, 2:] - half).max(axis=-1)
            away = np.linalg.norm(places - points[shown].mean(axis=0), axis=1)
            best = np.argmax(np.where(gaps.min(axis=1) > 0, away, -1))
            if gaps[best].min() > 0:
                low, high = places[best] - half, places[best] + half
                draw_line(canvas, points[joint], points[joint].clip(low, high), colour)
                cv2.rectangle(canvas, low.astype(int).tolist(), high.astype(int).tolist(), DARK, -1)
                draw_text(canvas, name, (low[0] + 2, places[best, 1]), size, colour)
                taken.append(np.array([*places[best], *half]))
