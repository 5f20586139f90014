"""Poses through a video, holding a few frames at most."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.media.video import Frame
from wasp_pose.runtime.estimator import Crop, Estimator, crop_subject
from wasp_pose.runtime.tracking import Track, Tracker

BODY_MM = 1700

Scene = tuple[Frame, list[Track]]


def follow(
    estimator: Estimator,
    frames: Iterable[Frame],
    find: Callable[[Frame], np.ndarray],
    find_every: int = 1,
    smooth: bool = True,
    live: bool = False,
) -> Iterator[tuple[Frame, Poses]]:
    """`find` gives a frame's (N, 5) boxes. A `live` frame is answered before the next is read."""
    tracker = Tracker()

    def scenes() -> Iterator[tuple[Scene, list[Crop]]]:
        for frame in frames:
            is_due = frame.number % find_every == 0
            tracks = tracker.match(find(frame), frame.time) if is_due else tracker.present
            boxes = (track.box_at(frame.time) for track in tracks)
            crops = [
                crop_subject(frame.image, box[:4], estimator.crop_size, box[4]) for box in boxes
            ]
            yield (frame, tracks), crops

    # Frames share batches, unless one needs the poses or the memory of the one before.
    results: Iterator[tuple[Scene, Poses]]
    if estimator.has_memory:
        results = ((scene, _recalling(estimator, scene[1], crops)) for scene, crops in scenes())
    elif live or find_every > 1:
        results = ((scene, estimator.estimate_all(crops)) for scene, crops in scenes())
    else:
        results = estimator.batched(scenes())

    for (frame, tracks), poses in results:
        for row, track in enumerate(tracks):
            keypoints = poses.keypoints[row].copy()
            if find_every > 1:
                track.follow(keypoints, poses.keypoint_scores[row], frame.time)
            if smooth:
                poses.keypoints[row] = track.filter_2d(
                    keypoints, frame.time, max(poses.boxes[row, 2:])
                )
            if smooth and poses.joints_3d is not None:
                joints = poses.joints_3d[row].copy()
                poses.joints_3d[row] = track.filter_3d(joints, frame.time, BODY_MM)
        ids = np.array([track.id for track in tracks], int)
        yield frame, replace(poses, track_ids=ids, frame=frame.number, time=frame.time)


def _recalling(estimator: Estimator, tracks: list[Track], crops: list[Crop]) -> Poses:
    if not tracks:
        return estimator.nobody()
    memories = [estimator.blank_memory() if t.memory is None else t.memory for t in tracks]
    poses, state = estimator.estimate(crops, state=np.stack(memories))
    assert state is not None
    for track, memory in zip(tracks, state, strict=True):
        track.memory = memory
    return poses
