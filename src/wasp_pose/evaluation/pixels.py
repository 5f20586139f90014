"""Errors in pixels, and the subjects that were missed or invented, for users' own data."""

from dataclasses import replace

import numpy as np

from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.result import Predictions, Result, joint_means

FOUND_WITHIN = 0.25  # the mean error of a subject that counts as found, in its sizes
PROTOCOL = (
    f"a subject is found if its pose is on average within {FOUND_WITHIN} of its size; pixel errors "
    "are over the labelled joints of found subjects, and of lone subjects with a lone pose"
)


def match_subjects(
    data: Annotations, rows: np.ndarray, predictions: Predictions
) -> tuple[np.ndarray, np.ndarray]:
    """(N,) the pose that answers each instance, or -1, and (N,) whether it was found."""
    instances = data.instances[rows]
    extents = enclosing_boxes(instances.keypoints, instances.labelled)[:, 2:].max(axis=1)
    limits = FOUND_WITHIN * np.maximum(extents, np.sqrt(instances.scales))
    answers = predictions.for_instances(data, rows, limits)
    gaps = np.linalg.norm(predictions.keypoints_for(answers) - instances.keypoints, axis=-1)
    is_found = gaps.mean(axis=1, where=instances.labelled) <= limits

    # Among several, a far pose is someone else's. A lone one is an error, and must not be hidden.
    subjects, poses = (
        np.bincount(images, minlength=len(data.images))[instances.images]
        for images in (instances.images, predictions.images)
    )
    is_answered = is_found | ((subjects == 1) & (poses == 1))
    return np.where(is_answered, answers, -1) if is_answered.any() else answers, is_found


def with_pixel_errors(result: Result, data: Annotations, found: int, poses: int) -> Result:
    errors = result.errors
    assert errors is not None
    gaps = np.linalg.norm(errors.predicted - errors.truth, axis=-1)
    counted = errors.counted & np.isfinite(gaps)
    metrics = dict(result.metrics)
    if len(pixels := gaps[counted]):
        metrics["error_px"], metrics["median_px"] = float(pixels.mean()), float(np.median(pixels))
        metrics["rmse_px"] = float(np.sqrt(np.mean(pixels**2)))
    metrics["recall"], metrics["precision"] = 100 * found / len(gaps), 100 * found / max(poses, 1)
    metrics["missed"], metrics["invented"] = len(gaps) - found, poses - found
    return replace(
        result,
        metrics=metrics,
        per_joint_px=joint_means(data, gaps, counted),
        protocol=f"{result.protocol}; {PROTOCOL}",
    )
