"""Ranking the labels that a model disagrees with."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wasp_pose.core.poses import Poses
from wasp_pose.data.annotations import Annotations
from wasp_pose.labelling.answers import Answers
from wasp_pose.labelling.doubt import sizes_of
from wasp_pose.runtime.estimator import CONFIDENT

SWAPPED, FAR, LEFT_OUT = "swapped sides", "point far off", "subject left out"
USUAL_ERRORS = 0.01, 0.05  # the bounds of a joint's usual error, in subject sizes
FAR_ERRORS = 4  # usual errors, beyond which a joint is far off
LEAST_GAIN = 1.0  # in surprise for each joint, below which the other side fits no better
MOST_GAIN = 2.0  # that one joint adds to the vote on the whole body


class Suspect(NamedTuple):
    kind: str
    score: float  # higher is more suspect
    image: int
    row: int | None  # of the labelled instance; None for a subject that was left out
    joints: np.ndarray  # (K,) which ones look wrong
    pose: Poses  # the model's


def rank_suspects(data: Annotations, answers: Answers) -> list[Suspect]:
    """The most suspect first, and each labelled subject at most once."""
    found = [*_wrong_labels(data, answers), *_left_out(answers)]
    return sorted(found, key=lambda suspect: -suspect.score)


def _surprise(errors: np.ndarray | float) -> np.ndarray:
    """Of errors in multiples of the usual one. It grows slowly, as a model can be far off."""
    return np.log1p(np.square(errors))


def _wrong_labels(data: Annotations, answers: Answers) -> Iterator[Suspect]:
    labels, poses = data.instances[answers.rows], answers.poses
    order, labelled = data.skeleton.mirror_order, labels.labelled
    # A subject with few labelled joints is larger than they show.
    sizes = np.maximum(sizes_of(labels.keypoints, labelled), sizes_of(poses.keypoints))[:, None]
    errors, other_side = (
        np.linalg.norm(labels.keypoints - points, axis=-1) / sizes
        for points in (poses.keypoints, poses.keypoints[:, order])
    )
    least = np.ma.array(np.minimum(errors, other_side), mask=~labelled)
    usual = np.ma.median(least, axis=0).filled(0).clip(*USUAL_ERRORS)
    errors, other_side = errors / usual, other_side / usual
    weights = np.where(poses.keypoint_scores > CONFIDENT, poses.keypoint_scores, 0)

    # Both joints of a pair must fit the other side. One alone is a point on the wrong limb.
    gains = np.where(labelled, _surprise(errors) - _surprise(other_side), 0)
    pair_weights = (weights + weights[:, order]) / 2
    fits_other_side = gains > LEAST_GAIN
    is_swapped = fits_other_side & (fits_other_side | ~labelled)[:, order] & (pair_weights > 0)
    # A model often confuses one pair of limbs, and seldom all. So every joint votes on the body.
    votes = (gains.clip(-MOST_GAIN, MOST_GAIN) * pair_weights).sum(axis=1)
    swap_scores = np.maximum(votes, (is_swapped * gains * pair_weights**2).max(axis=1))
    swap_scores *= is_swapped.any(axis=1)

    # Where the model disagrees about most joints, it is more often the one that is wrong.
    is_off = labelled & ~is_swapped & (errors > FAR_ERRORS)
    agreement = 1 - is_off.sum(axis=1) / (labelled.sum(axis=1) + 1)
    is_far = is_off & (weights > 0)
    far_scores = agreement * (is_far * weights**2 * _surprise(errors)).max(axis=1)

    for at in np.flatnonzero((is_swapped | is_far).any(axis=1)).tolist():
        kind, score, joints = SWAPPED, swap_scores[at], is_swapped[at]
        if far_scores[at] > score:
            kind, score, joints = FAR, far_scores[at], is_far[at]
        yield Suspect(kind, float(score), labels.images[at], answers.rows[at], joints, poses[at])


def _left_out(answers: Answers) -> Iterator[Suspect]:
    """A subject that the model is sure of ranks with a point that is twice as far as far off."""
    poses, images = answers.unlabelled.poses, answers.unlabelled.images
    scores = _surprise(2 * FAR_ERRORS) * poses.scores * poses.keypoint_scores.mean(axis=1)
    for at in np.flatnonzero(poses.scores > 0).tolist():
        joints = poses.keypoint_scores[at] > CONFIDENT
        yield Suspect(LEFT_OUT, float(scores[at]), images[at], None, joints, poses[at])
