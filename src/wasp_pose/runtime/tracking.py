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
from wasp_pose.runtime.estimator import CONFIDENT, Crop, Estimator, crop_subjects

PATIENCE_SECONDS = 1.0  # how long a subject may go undetected and keep its id
WIDENING = 1.5  # both boxes grow by this before they are compared, so fast subjects still overlap
MIN_OVERLAP = 0.15
POSE_WEIGHT = 2.0  # of the likeness of two poses, beside the overlap of their boxes
POSE_SPREAD = 0.2  # how far a joint strays from where it is expected, in the subject's sizes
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
        return np.concatenate([self.box[:2] + self._travel(time), self.box[2:]])

    def _travel(self, time: float) -> np.ndarray:
        return self.velocity * min(time - self.time, PATIENCE_SECONDS)

    def likeness(self, keypoints: np.ndarray, time: float) -> float:
        """From 0 to 1: how near these joints lie to where the subject's own should be by now."""
        if self.keypoints is None:
            return 0
        squared = ((keypoints - self.keypoints - self._travel(time)) ** 2).sum(axis=-1)
        return float(np.exp(-0.5 * squared / (POSE_SPREAD * max(*self.box[2:4], 1)) ** 2).mean())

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
    """Gives each subject to the track that it fits best: by position, and by pose where known.

    With a number of `subjects`, there are never more tracks than that, and none ends.
    """

    def __init__(self, subjects: int | None = None) -> None:
        self.subjects = subjects
        self.tracks: list[Track] = []
        self.ids = count()

    @property
    def present(self) -> list[Track]:
        return [track for track in self.tracks if not track.is_lost]

    def wants_search(self, searched_at: float, time: float) -> bool:
        """A lost subject is looked for in the next frame, and then at intervals that double."""
        lost = (track for track in self.tracks if track.is_lost)
        return any(time - searched_at >= searched_at - track.time for track in lost)

    def likeliest(self, scores: np.ndarray) -> np.ndarray:
        """The rows to track, in their order: all of them, or the best for each subject."""
        return np.sort(np.argsort(-scores, kind="stable")[: self.subjects])

    def match_poses(self, poses: Poses, time: float) -> list[Track]:
        # A straight or half-hidden subject has a thin box, which would overlap nothing.
        sides = np.maximum(poses.boxes[:, 2:], poses.boxes[:, 2:].max(axis=1, keepdims=True) / 2)
        boxes = np.column_stack([box_centres(poses.boxes) - sides / 2, sides, poses.scores])
        return self.match(boxes, time, poses.keypoints)

    def match(
        self, boxes: np.ndarray, time: float, keypoints: np.ndarray | None = None
    ) -> list[Track]:
        """The track of each of the (N, 5) boxes. A box that fits none starts a new one."""
        known = [
            track
            for track in self.tracks
            if self.subjects or not track.is_lost or time - track.time <= PATIENCE_SECONDS
        ]
        expected = np.reshape([track.box_at(time) for track in known], (-1, 5))
        fits = _overlaps(boxes, expected)
        fits[fits < MIN_OVERLAP] = 0
        if keypoints is not None:
            for row, column in np.argwhere(fits):
                fits[row, column] += POSE_WEIGHT * known[column].likeness(keypoints[row], time)
        matched = {row: known[c] for row, c in _best_pairs(fits) if fits[row, c]}

        # Once every subject has a track, one that turns up far away is the nearest missing one.
        rest = [row for row in range(len(boxes)) if row not in matched]
        if self.subjects and (extra := len(known) + len(rest) - self.subjects) > 0:
            missing = [track for track in known if track not in matched.values()]
            last_seen = box_centres(np.array([track.box[:4] for track in missing]))
            gaps = np.linalg.norm(box_centres(boxes[rest, None, :4]) - last_seen, axis=-1)
            for row, c in sorted(_best_pairs(-gaps), key=gaps.__getitem__)[:extra]:
                matched[rest[row]] = missing[c]

        for track in known:
            track.is_lost = True
        for row, track in matched.items():
            track.move(boxes[row], time)
        found = [
            matched.get(row) or Track(next(self.ids), box, time) for row, box in enumerate(boxes)
        ]
        if keypoints is not None:
            for track, points in zip(found, keypoints, strict=True):
                track.keypoints = points.copy()
        self.tracks = found + [track for track in known if track.is_lost]
        return found


Scene = tuple[Frame, list[Track] | None, list[Crop]]  # no tracks yet, if they can wait for poses


def track_poses(
    estimator: Estimator,
    tracker: Tracker,
    frames: Iterable[Frame],
    find_boxes: Callable[[Frame], np.ndarray],
    needs_boxes: Callable[[Frame], bool] | None = None,
    smooth: bool = True,
    live: bool = False,
) -> Iterator[tuple[Frame, Poses]]:
    """Each frame with its poses. Only a few frames are in memory at a time.

    `find_boxes` gives a frame's (N, 5) boxes. Where `needs_boxes` says no, the boxes follow the
    joints instead. A `live` frame is answered before the next is read.
    """

    def scenes() -> Iterator[Scene]:
        for frame in frames:
            if needs_boxes and not needs_boxes(frame):
                tracks: list[Track] | None = tracker.present
                boxes = np.array([track.box_at(frame.time) for track in tracker.present])
            else:
                boxes = find_boxes(frame)
                boxes = boxes[tracker.likeliest(boxes[:, 4])]
                tracks = tracker.match(boxes, frame.time) if estimator.has_memory else None
            yield frame, tracks, crop_subjects(frame.image, boxes, estimator.crop_size)

    # Frames share batches, unless one needs the poses or the memory of the one before.
    results: Iterator[tuple[Scene, Poses]]
    if estimator.has_memory:
        results = ((s, _estimate_with_memory(estimator, s[1] or [], s[2])) for s in scenes())
    elif live or needs_boxes:
        results = ((scene, estimator.estimate_all(scene[2])) for scene in scenes())
    else:
        results = estimator.batched((scene, scene[2]) for scene in scenes())

    for (frame, tracks, crops), poses in results:
        if tracks is None:
            boxes = np.reshape([[*crop.box, crop.box_score] for crop in crops], (-1, 5))
            tracks = tracker.match(boxes, frame.time, poses.keypoints)
        elif needs_boxes:
            for track, points, scores in zip(
                tracks, poses.keypoints, poses.keypoint_scores, strict=True
            ):
                track.move_with_joints(points.copy(), scores, frame.time)
        # Of two tracks on one subject the older stays. By score, the id would flicker.
        kept = distinct_rows(replace(poses, scores=-np.array([t.id for t in tracks])), crops)
        yield frame, with_tracks(poses, tracks, frame, smooth)[kept]


def with_tracks(poses: Poses, tracks: list[Track], frame: Frame, smooth: bool) -> Poses:
    """The poses with their ids and their time. Smoothing changes them in place."""
    for row, track in enumerate(tracks if smooth else ()):
        size = max(poses.boxes[row, 2:])
        poses.keypoints[row] = track.filter_2d(poses.keypoints[row].copy(), frame.time, size)
        if poses.joints_3d is not None:
            poses.joints_3d[row] = track.filter_3d(poses.joints_3d[row].copy(), frame.time, BODY_MM)
    ids = np.array([track.id for track in tracks], int)
    return replace(poses, track_ids=ids, frame=frame.number, time=frame.time)


def _best_pairs(fits: np.ndarray) -> list[tuple[int, int]]:
    """The rows and columns, each used once, with the highest sum."""
    columns = lap.lapjv(fits.max() - fits, extend_cost=True)[1] if fits.size else []
    return [(row, column) for row, column in enumerate(columns) if column >= 0]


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
