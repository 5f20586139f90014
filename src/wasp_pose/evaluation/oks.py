"""COCO's average precision, by pycocotools."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.bootstrap import ApTally
from wasp_pose.evaluation.result import JointErrors, Predictions, Result, joint_means
from wasp_pose.runtime.duplicates import similarities

STATISTICS = [
    kind + part for kind in ("ap", "ar") for part in ("", "50", "75", "_medium", "_large")
]
PROTOCOL = "COCO keypoint AP over OKS 0.50:0.05:0.95, by pycocotools; per joint, mean similarity"


def run_cocoeval(data: Annotations, split: str, predictions: Predictions) -> COCOeval:
    """Images and instances go in by row, since pycocotools mishandles text ids and the id 0."""
    image_rows, poses = data.image_rows(split), predictions.poses
    instances = data.instances[
        np.isin(data.instances.images, image_rows)
    ]  # crowds too, to be ignored

    def table(images: np.ndarray, triplets: np.ndarray, **columns: np.ndarray) -> COCO:
        columns |= {"image_id": images, "keypoints": triplets.reshape(-1, 3 * len(data.skeleton))}
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        records: list[dict[str, Any]] = [
            {"id": number, "category_id": 1, **dict(zip(columns, row, strict=True))}
            for number, row in enumerate(rows, start=1)
        ]
        coco: Any = COCO()
        listed = [{"id": row} for row in image_rows.tolist()]
        coco.dataset = {"images": listed, "categories": [{"id": 1}], "annotations": records}
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        truth = table(
            instances.images, np.dstack([instances.keypoints, instances.visibility]),
            bbox=instances.boxes, area=instances.scales, iscrowd=instances.crowds,
            num_keypoints=instances.labelled.sum(axis=1),
        )  # fmt: skip
        found = table(
            predictions.images, np.dstack([poses.keypoints, poses.keypoint_scores]),
            score=poses.scores, area=poses.boxes[:, 2:].prod(axis=1),
        )  # fmt: skip
        evaluation = COCOeval(truth, found, "keypoints")
        evaluation.params.kpt_oks_sigmas = data.skeleton.oks_sigmas
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def score_ap(
    data: Annotations, split: str, predictions: Predictions, answers: np.ndarray
) -> Result:
    """`answers` is the pose of each instance of the split, for the figures of each joint."""
    evaluation, rows = run_cocoeval(data, split, predictions), data.rows(split)
    statistics = zip(STATISTICS, evaluation.stats, strict=True)
    metrics = {name: 100 * float(v) for name, v in statistics if v >= 0}  # -1: no such instances
    instances = data.instances[rows]
    predicted, sigmas = predictions.keypoints_for(answers), data.skeleton.oks_sigmas
    terms = similarities(instances.keypoints, predicted, instances.scales, sigmas)
    half_similar = 2 * sigmas * np.sqrt(2 * np.log(2) * instances.scales[:, None])
    errors = JointErrors(
        rows, answers, instances.labelled, instances.keypoints, predicted, half_similar
    )
    return Result(
        metrics, joint_means(data, 100 * terms, instances.labelled), len(rows), PROTOCOL,
        _tally(evaluation), errors,
    )  # fmt: skip


def _tally(evaluation: Any) -> ApTally:
    """The matches over all areas, which come first. Images without instances or poses have None."""
    images = evaluation.evalImgs[: len(evaluation.params.imgIds)]
    found = [(unit, image) for unit, image in enumerate(images) if image]
    counts = [(image["gtIgnore"] == 0).sum() if image else 0 for image in images]
    units = np.concatenate([np.full(len(image["dtScores"]), unit) for unit, image in found])
    scores, matches, ignored = (
        np.concatenate([image[key] for _, image in found], axis=-1)
        for key in ("dtScores", "dtMatches", "dtIgnore")
    )
    order = np.argsort(-scores, kind="stable")
    outcomes = np.where(ignored, 0, np.where(matches > 0, 1, -1))
    return ApTally(np.array(counts), units[order], outcomes[:, order])
