"""Scoring predictions by the data set's own metric."""

from dataclasses import replace

from wasp_pose.core.errors import UserError
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.mpjpe import score_mpjpe
from wasp_pose.evaluation.oks import score_ap
from wasp_pose.evaluation.pck import score_pck
from wasp_pose.evaluation.result import Predictions, Result


def score(data: Annotations, split: str, predictions: Predictions) -> Result:
    rows = data.rows(split)
    if split in data.unlabelled or not len(rows):
        raise UserError(
            f"The {split} split of {data.root} has no labels to score. "
            "With --model, --out FILE writes its predictions for submission."
        )
    if data.metric == "oks":
        result = score_ap(data, split, predictions)
    elif data.metric == "mpjpe" and predictions.poses.joints_3d is not None:
        result = score_mpjpe(data, rows, predictions)
    else:
        result = score_pck(data, rows, predictions)
    carved = " (carved from training data)" * (split in data.carved)
    parts = f"{data.format}, {split} split{carved}", result.protocol, predictions.origin
    return replace(result, protocol="; ".join(parts + data.caveats), data=data.split_digest(split))
