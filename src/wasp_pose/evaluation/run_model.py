"""From a model's poses to predictions that can be scored."""

from dataclasses import replace

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import BOX_PADDING, enclosing_boxes
from wasp_pose.core.poses import Poses
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.oks import NMS_THRESHOLD, suppress_duplicates
from wasp_pose.evaluation.result import Predictions
from wasp_pose.runtime.estimator import Estimator


def require_joints(estimator: Estimator, data: Annotations) -> None:
    skeleton = estimator.card.skeleton
    if missing := [name for name in data.skeleton.joints if not skeleton.has(name)]:
        raise UserError(
            f"The model does not predict these joints of {data.root}: {', '.join(missing)}. "
            "Fine-tune it on this data first, with `wasp-pose train --init`."
        )


def as_predictions(
    estimator: Estimator,
    data: Annotations,
    rows: np.ndarray,
    poses: Poses,
    box_scores: np.ndarray | None = None,
) -> Predictions:
    """Finish the poses of people `rows` for scoring. With `box_scores`, they are detections."""
    instances, poses = data.instances[rows], poses.as_skeleton(data.skeleton)
    origin = "true boxes" if box_scores is None else "detected boxes"
    if box_scores is None and data.are_whole_images(rows).all():
        origin = "the whole image as the box"
    origin += ", flip test" if estimator.flip_test else ", no flip test"
    if data.metric != "oks":
        return Predictions(poses, instances.images, rows, origin)

    # As in the papers, a result's size is its joints' extent, and NMS uses the crops' areas.
    scores = poses.scores if box_scores is None else poses.scores * box_scores
    poses = replace(poses, scores=scores, boxes=enclosing_boxes(poses.keypoints))
    aspect = estimator.crop_size[1] / estimator.crop_size[0]
    areas = aspect * (BOX_PADDING * (instances.boxes[:, 2:] / [aspect, 1]).max(axis=1)) ** 2
    kept = suppress_duplicates(poses, instances.images, areas)
    origin += f", rescoring, OKS-NMS at {NMS_THRESHOLD}"
    return Predictions(poses[kept], instances.images[kept], origin=origin)


def mark_if_trained_on(
    predictions: Predictions, estimator: Estimator, data: Annotations, split: str
) -> Predictions:
    """Says so in the protocol, if the model or a forebear learnt from the split."""
    seen = estimator.card.learnt_from(data.labels_digest, split)
    return replace(
        predictions, origin=predictions.origin + ", ON DATA THAT THE MODEL WAS TRAINED ON" * seen
    )
