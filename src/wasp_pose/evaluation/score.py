"""Scoring predictions by the data set's own metric."""

from dataclasses import replace

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation import identities
from wasp_pose.evaluation.mpjpe import score_mpjpe
from wasp_pose.evaluation.oks import score_ap
from wasp_pose.evaluation.pck import score_pck
from wasp_pose.evaluation.pixels import match_subjects, with_pixel_errors
from wasp_pose.evaluation.result import Predictions, Result


def score(data: Annotations, split: str, predictions: Predictions) -> Result:
    rows = data.rows(split)
    if split in data.unlabelled or not len(rows):
        raise UserError(
            f"The {split} split of {data.root} has no labels to score. "
            "With --model, --out FILE writes its predictions for submission."
        )
    if data.metric == "oks" and data.is_benchmark:
        result = score_ap(data, split, predictions, predictions.for_instances(data, rows))
    elif data.metric == "oks":
        answers, is_found = match_subjects(data, rows, predictions)
        result = score_ap(data, split, predictions, answers)
        poses = np.isin(predictions.images, data.known_images(split)).sum()
        result = with_pixel_errors(result, data, int(is_found.sum()), int(poses))
        switches = identities.count_switches(
            data, rows, np.where(is_found, answers, -1), predictions
        )
        if switches is not None:
            metrics = result.metrics | {"identity_switches": switches}
            protocol = f"{result.protocol}; {identities.PROTOCOL}"
            result = replace(result, metrics=metrics, protocol=protocol)
    elif data.metric == "mpjpe" and predictions.poses.joints_3d is not None:
        result = score_mpjpe(data, rows, predictions)
    else:
        result = score_pck(data, rows, predictions)
    carved = " (carved from training data)" * (split in data.carved)
    parts = f"{data.format}, {split} split{carved}", result.protocol, predictions.origin
    return replace(result, protocol="; ".join(parts + data.caveats), data=data.split_digest(split))
