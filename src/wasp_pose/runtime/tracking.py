"""Keeping each person's number from frame to frame, by where their box should be by now."""

from dataclasses import dataclass, field
from itertools import count

import numpy as np

from wasp_pose.core.geometry import box_centres
from wasp_pose.runtime.estimator import CONFIDENT
from wasp_pose.runtime.smoothing import OneEuro

PATIENCE_SECONDS = 1.0  # for which a person may go undetected and keep their number
WIDENING = 1.5  # of both boxes before they are compared, so that quick movers still overlap
MIN_OVERLAP = 0.15


@dataclass(eq=False)
class Track:
    id: int
    box: np.ndarray  # left, top, width, height and score, at `time`
    time: float
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second
    is_lost: bool = False
    keypoints: np.ndarray | None = None  # the latest, not smoothed
    memory: np.ndarray | None = None  # a video model's state
    filter_2d: OneEuro = field(default_factory=OneEuro)
    filter_3d: OneEuro = field(default_factory=OneEuro)

    def box_at(self, time: float) -> np.ndarray:
        return self.box + np.pad(self.velocity * (time - self.time), (0, 3))

    def move(self, box: np.ndarray, time: float) -> None:
        if time > self.time:
            step = box_centres(box[:4]) - box_centres(self.box[:4])
            self.velocity = (self.velocity + step / (time - self.time)) / 2
        self.box, self.time, self.is_lost = box, time, False

    def follow(self, keypoints: np.ndarray, scores: np.ndarray, time: float) -> None:
        """Between detections, the box goes where the confident joints go."""
        confident = scores > CONFIDENT
        if time > self.time and self.keypoints is not None and confident.any():
            shift = np.median((keypoints - self.keypoints)[confident], axis=0)
            self.move(self.box + np.pad(shift, (0, 3)), time)
        self.is_lost, self.keypoints = not confident.any(), keypoints


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.numbers = count()

    @property
    def present(self) -> list[Track]:
        return [track for track in self.tracks if not track.is_lost]

    def match(self, boxes: np.ndarray, time: float) -> list[Track]:
        """The track of each of the (N, 5) boxes; a new one where none fits."""
        from scipy.optimize import linear_sum_assignment  # slow to import, and photos need none

        known = [t for t in self.tracks if not t.is_lost or time - t.time <= PATIENCE_SECONDS]
        overlaps = _overlaps(boxes, np.reshape([track.box_at(time) for track in known], (-1, 5)))
        overlaps[overlaps < MIN_OVERLAP] = 0
        pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
        matched = {row: known[column] for row, column in pairs if overlaps[row, column]}
        for track in known:
            track.is_lost = True
        for row, track in matched.items():
            track.move(boxes[row], time)
        found = [
            matched.get(row) or Track(next(self.numbers), box, time)
            for row, box in enumerate(boxes)
        ]
        self.tracks = found + [track for track in known if track.is_lost]
        return found


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) intersection over union of the widened boxes."""
    a, b = first[:, None, :4], second[None, :, :4]
    sides_a, sides_b = a[..., 2:] * WIDENING, b[..., 2:] * WIDENING
    reach = (sides_a + sides_b) / 2 - np.abs(box_centres(a) - box_centres(b))
    shared = reach.clip(0, np.minimum(sides_a, sides_b)).prod(axis=-1)
    return shared / np.maximum(sides_a.prod(axis=-1) + sides_b.prod(axis=-1) - shared, 1e-9)
