"""The percentage of correct keypoints, in original-image pixels, pooled over labelled joints."""

import numpy as np

from wasp_pose.data.annotations import Annotations
from wasp_pose.errors import UserError
from wasp_pose.evaluation.result import Predictions, Result, joint_means

TORSO = "right_hip", "left_shoulder"
NOT_IN_PCKH = "pelvis", "thorax"
PROTOCOLS = {
    "pck": "PCK@0.2 of the torso (right hip to left shoulder), pooled over labelled joints",
    "pck_box": "PCK@0.2 of the longer side of the person's box, pooled over visible joints",
    "pckh": "PCKh@0.5 of the head size, pooled over labelled joints but pelvis and thorax",
}


def score_pck(data: Annotations, rows: np.ndarray, predictions: Predictions) -> Result:
    people = data.people[rows]
    predicted = predictions.keypoints_for(predictions.for_people(data, rows))
    errors = np.linalg.norm(predicted - people.keypoints, axis=-1)

    def within(share: float, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, K) 100 for a correct joint and 0 for a wrong one, and whether it counts."""
        return 100.0 * (errors <= share * lengths[:, None]), people.labelled & (
            lengths[:, None] > 0
        )

    ends = data.skeleton.find(*TORSO)
    torsos = np.linalg.norm(people.keypoints[:, ends[0]] - people.keypoints[:, ends[1]], axis=-1)
    by_torso = within(0.2, torsos * people.labelled[:, ends].all(axis=1))
    kind = data.metric if data.metric in PROTOCOLS else "pck"
    correct, counted = (
        by_torso if kind == "pck" else within(0.2 if kind == "pck_box" else 0.5, people.scales)
    )
    if kind == "pckh":
        counted[:, data.skeleton.find(*NOT_IN_PCKH)] = False
    if not counted.any():
        raise UserError(f"{data.root}: no person in this split has the labels that PCK divides by.")

    metrics = {"pckh" if kind == "pckh" else "pck": float(correct[counted].mean())}
    if kind == "pck_box" and by_torso[1].any():
        metrics["pck_torso"] = float(by_torso[0][by_torso[1]].mean())
    scored, protocol = int(counted.any(axis=1).sum()), PROTOCOLS[kind]
    if scored < len(rows):
        protocol += f"; {len(rows) - scored:,} people left out for want of that length"
    if missing := int(np.isinf(predicted[:, 0, 0]).sum()):
        protocol += f"; {missing:,} people have no prediction and count as wrong"
    return Result(metrics, joint_means(data, correct, counted), scored, protocol)
