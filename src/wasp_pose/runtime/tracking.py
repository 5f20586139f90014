"""Poses through a video: each subject keeps its id, and its joints are smoothed over time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import lap
import numpy as np

from wasp_pose.core.geometry import box_centres
from wasp_pose.core.poses import Poses
from wasp_pose.media.video import Frame
from wasp_pose.runtime.duplicates import distinct_rows
from wasp_pose.runtime.estimator import CONFIDENT, Crop, Estimator, crop_subject

PATIENCE_SECONDS = 1.0  # how long a subject may go undetected and keep its id
WIDENING = 1.5  # both boxes grow by this before they are compared, so fast subjects still overlap
MIN_OVERLAP = 0.15
BODY_MM = 1700  # the body size for smoothing 3D joints


class OneEuro:
    """The One-Euro filter (Casiez, Roussel and Vogel, 2012): steady at rest, quick in motion."""

    REST_HZ = 1.0  # the cut-off frequency for a joint that stands still
    HZ_PER_SPEED = 20.0  # added for each body size a second, so the image's size does not matter
    SPEED_HZ = 2.0  # the cut-off frequency for the estimate of the speed

    def __init__(self) -> None:
        self.points: np.ndarray | None = None
        self.velocity: np.ndarray | float = 0.0
        self.time = 0.0

    def __call__(self, points: np.ndarray, time: float, body_size: float) -> np.ndarray:
        """The (K, D) `points` at `time` in seconds, smoothed by the earlier ones."""
        elapsed = time - self.time
        if self.points is not None and elapsed > 0:
            moved = points - self.points
            self.velocity += _weight(self.SPEED_HZ, elapsed) * (moved / elapsed - self.velocity)
            speed = np.linalg.norm(self.velocity, axis=-1, keepdims=True) / max(body_size, 1)
            cutoff = self.REST_HZ + self.HZ_PER_SPEED * speed
            points = self.points + _weight(cutoff, elapsed) * moved
        self.points, self.time = points, time
        return points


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

    def move_with_joints(self, keypoints: np.ndarray, scores: np.ndarray, time: float) -> None:
        """Between detections, the box goes where the confident joints go."""
        confident = scores > CONFIDENT
        if time > self.time and self.keypoints is not None and confident.any():
            shift = np.median((keypoints - self.keypoints)[confident], axis=0)
            self.move(self.box + np.pad(shift, (0, 3)), time)
        self.is_lost, self.keypoints = not confident.any(), keypoints


class Tracker:
    """Gives each box to the track whose own box should by now overlap it most."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.ids = count()

    @property
    def present(self) -> list[Track]:
        return [track for track in self.tracks if not track.is_lost]

    def match(self, boxes: np.ndarray, time: float) -> list[Track]:
        """The track of each of the (N, 5) boxes. A box that fits none starts a new one."""
        known = [t for t in self.tracks if not t.is_lost or time - t.time <= PATIENCE_SECONDS]
        overlaps = _overlaps(boxes, np.reshape([track.box_at(time) for track in known], (-1, 5)))
        overlaps[overlaps < MIN_OVERLAP] = 0
        columns = lap.lapjv(1 - overlaps, extend_cost=True)[1] if overlaps.size else []
        matched = {row: known[c] for row, c in enumerate(columns) if c >= 0 and overlaps[row, c]}
        for track in known:
            track.is_lost = True
        for row, track in matched.items():
            track.move(boxes[row], time)
        found = [
            matched.get(row) or Track(next(self.ids), box, time) for row, box in enumerate(boxes)
        ]
        self.tracks = found + [track for track in known if track.is_lost]
        return found


Scene = tuple[Frame, list[Track], list[Crop]]


def track_poses(
    estimator: Estimator,
    frames: Iterable[Frame],
    find_boxes: Callable[[Frame], np.ndarray],
    find_every: int = 1,
    smooth: bool = True,
    live: bool = False,
) -> Iterator[tuple[Frame, Poses]]:
    """Each frame with its poses. Only a few frames are in memory at a time.

    `find_boxes` gives a frame's (N, 5) boxes. A `live` frame is answered before the next is read.
    """
    tracker = Tracker()

    def scenes() -> Iterator[Scene]:
        for position, frame in enumerate(frames):  # a live source skips frame numbers
            is_due = position % find_every == 0
            tracks = tracker.match(find_boxes(frame), frame.time) if is_due else tracker.present
            boxes = (track.box_at(frame.time) for track in tracks)
            size = estimator.crop_size
            yield frame, tracks, [crop_subject(frame.image, b[:4], size, b[4]) for b in boxes]

    # Frames share batches, unless one needs the poses or the memory of the one before.
    results: Iterator[tuple[Scene, Poses]]
    if estimator.has_memory:
        results = ((scene, _estimate_with_memory(estimator, *scene[1:])) for scene in scenes())
    elif live or find_every > 1:
        results = ((scene, estimator.estimate_all(scene[2])) for scene in scenes())
    else:
        results = estimator.batched((scene, scene[2]) for scene in scenes())

    for (frame, tracks, crops), poses in results:
        ids = np.array([track.id for track in tracks], int)
        # Of two tracks on one subject the older stays. By score, the id would flicker.
        kept = distinct_rows(replace(poses, scores=-ids), crops)
        for row, track in enumerate(tracks):
            keypoints = poses.keypoints[row].copy()
            if find_every > 1:
                track.move_with_joints(keypoints, poses.keypoint_scores[row], frame.time)
            if smooth:
                size = max(poses.boxes[row, 2:])
                poses.keypoints[row] = track.filter_2d(keypoints, frame.time, size)
            if smooth and poses.joints_3d is not None:
                joints = poses.joints_3d[row].copy()
                poses.joints_3d[row] = track.filter_3d(joints, frame.time, BODY_MM)
        yield frame, replace(poses, track_ids=ids, frame=frame.number, time=frame.time)[kept]


def _estimate_with_memory(estimator: Estimator, tracks: list[Track], crops: list[Crop]) -> Poses:
    if not tracks:
        return estimator.nobody()
    memories = [estimator.blank_memory() if t.memory is None else t.memory for t in tracks]
    poses, state = estimator.estimate(crops, state=np.stack(memories))
    assert state is not None
    for track, memory in zip(tracks, state, strict=True):
        track.memory = memory
    return poses


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) intersection over union of the widened boxes."""
    a, b = first[:, None, :4], second[None, :, :4]
    sides_a, sides_b = a[..., 2:] * WIDENING, b[..., 2:] * WIDENING
    reach = (sides_a + sides_b) / 2 - np.abs(box_centres(a) - box_centres(b))
    shared = reach.clip(0, np.minimum(sides_a, sides_b)).prod(axis=-1)
    return shared / np.maximum(sides_a.prod(axis=-1) + sides_b.prod(axis=-1) - shared, 1e-9)


def _weight(cutoff: np.ndarray | float, elapsed: float) -> np.ndarray | float:
    """How much a new value counts in a low-pass filter with this cut-off frequency."""
    return 1 / (1 + 1 / (2 * np.pi * cutoff * elapsed))
