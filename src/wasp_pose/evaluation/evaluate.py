"""Scoring a model on a split."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wasp_pose.core.console import with_progress
from wasp_pose.core.errors import UserError
from wasp_pose.data.annotations import Annotations, Instances
from wasp_pose.data.shards import is_prepared
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.evaluation.report.page import score_and_report
from wasp_pose.evaluation.result import Predictions, Result
from wasp_pose.evaluation.run_model import as_predictions, mark_if_trained_on, require_joints
from wasp_pose.evaluation.submission import require_writable, write_predictions
from wasp_pose.formats.coco_results import locate, read_boxes, unknown_images
from wasp_pose.runtime.estimator import Estimator


def evaluate_model(
    estimator: Estimator,
    data: Annotations,
    split: str | None = None,
    boxes: Path | None = None,
    out: Path | None = None,
    report: Path | None = None,
) -> Result | None:
    """The score, or None for a split without public labels whose predictions went to `out`."""
    chosen = data.choose_split(split)
    if split is None and estimator.card.learnt_from(data.labels_digest, chosen):
        raise UserError(
            f"The model was trained on the {chosen} split of {data.root}, so its score there says "
            f"little. Score it on other data, or insist with --split {chosen}."
        )
    if out is not None:
        require_writable(out, data, boxes)
    elif chosen in data.unlabelled:
        raise UserError(f"The {chosen} split has no public labels. Write a submission: --out FILE.")

    predictions = predict_split(estimator, data, chosen, boxes)
    if out is not None:
        write_predictions(out, data, chosen, predictions)
    if chosen in data.unlabelled:
        return None
    return score_and_report(
        data, chosen, mark_if_trained_on(predictions, estimator, data, chosen), report
    )


def predict_split(
    estimator: Estimator, data: Annotations, split: str, boxes: Path | None = None
) -> Predictions:
    require_joints(estimator, data)
    rows, box_scores = data.rows(split), None
    if boxes is not None:
        data, box_scores = _detections(data, split, boxes)
        rows = np.arange(len(data.instances))
    elif not len(rows):
        raise UserError(f"The {split} split marks no people. Give a detector's boxes with --boxes.")
    crops = crops_of(data, rows, estimator.crop_size)
    poses = estimator.estimate_all(with_progress(crops, "Evaluating", len(rows)))
    predictions = as_predictions(estimator, data, rows, poses, box_scores)
    return predictions if boxes is None else replace(predictions, instances=None)


def _detections(data: Annotations, split: str, path: Path) -> tuple[Annotations, np.ndarray]:
    """`data` with a detector's boxes in place of its people, and the boxes' scores."""
    if is_prepared(data.root):
        raise UserError(
            f"{data.root} holds only the true boxes' crops. Name the original data set."
        )
    records, boxes = read_boxes(path, data.category_id)
    images = data.image_rows(split)
    positions = locate(
        records, data.images.ids[images].tolist(), data.images.files[images].tolist()
    )
    if (positions < 0).any():
        raise unknown_images(path, records, positions < 0, f"the {split} split")
    order = np.argsort(positions, kind="stable")
    nothing = np.zeros((len(boxes), len(data.skeleton), 2))
    instances = Instances.of(images[positions[order]], nothing, 0, boxes[order, :4])
    return replace(data, instances=instances), boxes[order, 4]
