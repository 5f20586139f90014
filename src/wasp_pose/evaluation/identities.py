"""Identity switches, where the labels follow subjects through neighbouring frames of a video."""

import numpy as np

from wasp_pose.core.poses import rows_by_value
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.result import Predictions
from wasp_pose.runtime.tracking import Tracker

MAX_GAP = 2  # frames. Labels that lie further apart cannot be tracked from one to the next.
FPS = 30  # assumed, as labels do not state it
PROTOCOL = "an identity switch is a found subject whose track differs from its last one"


def count_switches(
    data: Annotations, rows: np.ndarray, answers: np.ndarray, predictions: Predictions
) -> int | None:
    """`answers` is the pose that found each instance, or -1. None if the labels cannot tell.

    Poses that come without tracks get them from the tracker that `predict` uses.
    """
    instances, poses = data.instances[rows], predictions.poses
    subjects_in, poses_in = rows_by_value(instances.images), rows_by_value(predictions.images)
    ids = np.full(len(poses), -1) if poses.track_ids is None else poses.track_ids.copy()
    switches, is_known, needs_tracker = 0, False, (ids < 0).all()
    stretches = stretches_of(data, np.unique(instances.images[instances.tracks >= 0]))
    for stretch in (each for each in stretches if len(each) > 1):
        tracker, last_ids, is_known = Tracker(), dict[int, int](), True
        for image in stretch:
            if needs_tracker and len(own := poses_in.get(image, np.zeros(0, int))):
                tracks = tracker.match_poses(poses[own], data.images.frames[image] / FPS)
                ids[own] = [track.id for track in tracks]
            for at in subjects_in[image]:
                if (subject := instances.tracks[at]) >= 0 and answers[at] >= 0:
                    switches += last_ids.get(subject, ids[answers[at]]) != ids[answers[at]]
                    last_ids[subject] = ids[answers[at]]
    return int(switches) if is_known else None


def stretches_of(data: Annotations, images: np.ndarray) -> list[np.ndarray]:
    """These images in runs of neighbouring frames. Any other picture is a run of its own."""
    files, frames = data.images.files[images], data.images.frames[images]
    steps = np.diff(frames)
    breaks = (files[1:] != files[:-1]) | (frames[:-1] < 0) | (steps < 1) | (steps > MAX_GAP)
    return np.split(images, np.flatnonzero(breaks) + 1) if len(images) else []
