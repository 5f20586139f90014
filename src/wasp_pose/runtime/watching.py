"""Which frames of a video need the detector, which costs many times as much as the poses."""

from collections.abc import Callable
from itertools import count

import cv2
import numpy as np

from wasp_pose.core.geometry import BOX_PADDING, box_centres
from wasp_pose.media.video import Frame
from wasp_pose.runtime.following import SEARCH_SECONDS
from wasp_pose.runtime.tracking import Tracker

THUMBNAIL_SIDE = 160
CHANGED_LEVELS, CHANGED_CELLS = 20, 4  # of 255, and of the thumbnail: more than a camera's noise
MAX_CHANGE = 0.5  # the share of a box that may change before its subject may be gone, as at a cut
MAX_TRAVEL = 0.5  # in its box's widths or heights, before a subject is detected again


def every_nth(frames: int) -> Callable[[Frame], bool]:
    positions = count()  # a live source skips frame numbers
    return lambda _: next(positions) % frames == 0


class Watch:
    """It asks for the detector twice a second, and at once when a subject may have come or gone.

    That is when the picture changes outside the known subjects' boxes, as it always does for a
    moving camera, or when one of them is lost, has moved far or looks very different.
    """

    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.detected_at = tracker, -np.inf
        self.background: np.ndarray = np.zeros(0)  # the thumbnail at the last detection
        self.boxes: dict[int, np.ndarray] | None = None  # that it found, by track

    def __call__(self, frame: Frame) -> bool:
        zoom = min(THUMBNAIL_SIDE / max(frame.image.shape[:2]), 1)
        sides = [max(round(zoom * side), 1) for side in frame.image.shape[1::-1]]
        thumbnail = cv2.resize(frame.image, sides, interpolation=cv2.INTER_AREA)
        is_recent = 0 <= frame.time - self.detected_at < SEARCH_SECONDS
        if is_recent and self._is_calm(thumbnail, zoom, frame.time):
            return False
        self.detected_at, self.background, self.boxes = frame.time, thumbnail, None
        return True

    def _is_calm(self, thumbnail: np.ndarray, zoom: float, time: float) -> bool:
        present = self.tracker.present
        if self.boxes is None:
            self.boxes = {track.id: track.box[:4] for track in present}
        is_short = len(present) < (self.tracker.subjects or 0)
        if is_short or self.tracker.wants_search(self.detected_at, time):
            return False
        if thumbnail.shape != self.background.shape:
            return False
        before = np.reshape([self.boxes[track.id] for track in present], (-1, 4))
        now = np.reshape([track.box_at(time)[:4] for track in present], (-1, 4))
        if (np.abs(now - before)[:, :2] > MAX_TRAVEL * before[:, 2:]).any():
            return False
        is_changed = cv2.absdiff(thumbnail, self.background).max(axis=-1) > CHANGED_LEVELS
        is_explained = np.zeros_like(is_changed)
        for box in zoom * np.vstack([before, now]):
            reach = BOX_PADDING * box[2:] / 2 + 1
            corners = box_centres(box) + np.stack([-reach, reach])
            (left, top), (right, bottom) = corners.clip(0).astype(int)
            cells = np.s_[top : bottom + 1, left : right + 1]
            if is_changed[cells].sum() > MAX_CHANGE * is_changed[cells].size:
                return False
            is_explained[cells] = True
        return bool((is_changed & ~is_explained).sum() < CHANGED_CELLS)
