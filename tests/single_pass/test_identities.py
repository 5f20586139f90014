from dataclasses import replace

import numpy as np
import pytest

from support import labelled, poses_at
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.evaluation.result import Predictions
from wasp_pose.evaluation.score import score
from wasp_pose.runtime.tracking import Tracker

STICK = Skeleton(("head", "tail"))


def ids_of(tracker, keypoints, time, scores=1.0):
    poses = poses_at(STICK, np.reshape(keypoints, (-1, 2, 2)), scores)
    return [track.id for track in tracker.match_poses(poses[tracker.likeliest(poses.scores)], time)]


def test_subjects_in_the_same_place_are_told_apart_by_their_poses():
    tracker, stick = Tracker(), np.array([[0, 0], [40, 40]])
    assert ids_of(tracker, [stick, stick[::-1] + 2], 0) == [0, 1]
    assert ids_of(tracker, [stick[::-1], stick + 2], 0.1) == [1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_there_are_never_more_tracks_than_stated_subjects(seed):
    rng, tracker, ids = np.random.default_rng(seed), Tracker(subjects=3), set()
    for frame in range(60):
        count = rng.integers(6)
        sticks = rng.uniform(0, 500, (count, 1, 2)) + np.array([[0, 0], [40, 40]])
        own = ids_of(tracker, sticks, frame * 0.7, rng.random(count))
        assert len(set(own)) == len(own) == min(count, 3)
        ids |= set(own)
    assert ids == {0, 1, 2}


def test_identity_switches_are_counted_where_the_labels_have_tracks():
    sticks = np.array([[[0, 0], [40, 40]], [[200, 0], [240, 40]]] * 4)
    images, boxes = np.arange(8) // 2, poses_at(STICK, sticks).boxes
    data = labelled(STICK, "oks", sticks, images=images, tracks=[0, 1] * 4, boxes=boxes, scales=900)
    frames = replace(data.images, files=np.full(4, "clip.mp4", object), frames=np.arange(4))
    video = replace(data, images=frames)

    def switches(data, ids):
        poses = replace(poses_at(STICK, sticks), track_ids=ids and np.array(ids))
        return score(data, "test", Predictions(poses, images)).metrics.get("identity_switches")

    assert switches(video, [5, 6, 5, 6, 6, 5, 6, 5]) == 2
    assert switches(video, [5, 6, 5, 6, 5, 7, 5, 7]) == 1
    assert switches(video, None) == 0  # tracked as `predict` would
    assert switches(data, None) is None
