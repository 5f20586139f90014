"""Scoring several models on the same validation pictures, for a decision between them."""

from collections.abc import Mapping
from pathlib import Path

from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.evaluate import predict_split
from wasp_pose.evaluation.gate import NotComparable
from wasp_pose.evaluation.result import Result
from wasp_pose.evaluation.score import score
from wasp_pose.prediction.loading import open_estimator


def score_together(models: Mapping[str, Path], data: Annotations) -> list[Result]:
    """`models` has each model's folder under its name for messages, the candidate first."""
    if (split := data.validation_split) is None:
        raise NotComparable(
            f"{data.root} has no validation split, and its reported one never decides."
        )
    estimators = [open_estimator(folder) for folder in models.values()]
    flip_test = all(estimator.flip_test for estimator in estimators)
    for name, estimator in zip(models, estimators, strict=True):
        if estimator.card.learnt_from(data.labels_digest, split):
            raise NotComparable(f"{name} learnt from the {split} split of {data.root}.")
        estimator.flip_test = flip_test
    return [score(data, split, predict_split(estimator, data, split)) for estimator in estimators]
