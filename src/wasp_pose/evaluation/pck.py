"""The percentage of correct keypoints, in original-image pixels, pooled over labelled joints."""

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.bootstrap import mean_tally
from wasp_pose.evaluation.result import JointErrors, Predictions, Result, joint_means, units_of

TORSO = "right_hip", "left_shoulder"
NOT_IN_PCKH = "pelvis", "thorax"
SHARES = {"pck": 0.2, "pck_box": 0.2, "pckh": 0.5}
PROTOCOLS = {
    "pck": "PCK@0.2 of the torso (right hip to left shoulder), pooled over labelled joints",
    "pck_box": "PCK@0.2 of the longer side of the person's box, pooled over visible joints",
    "pckh": "PCKh@0.5 of the head size, pooled over labelled joints but pelvis and thorax",
}


def score_pck(data: Annotations, rows: np.ndarray, predictions: Predictions) -> Result:
    instances, answers = data.instances[rows], predictions.for_instances(data, rows)
    predicted = predictions.keypoints_for(answers)
    distances = np.linalg.norm(predicted - instances.keypoints, axis=-1)

    def within(tolerances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, K) 100 for a correct joint and 0 for a wrong one, and whether it counts."""
        return 100.0 * (distances <= tolerances), instances.labelled & (tolerances > 0)

    ends = data.skeleton.find(*TORSO)
    torsos = np.linalg.norm(
        instances.keypoints[:, ends[0]] - instances.keypoints[:, ends[1]], axis=-1
    )
    torsos = torsos * instances.labelled[:, ends].all(axis=1)
    kind = data.metric if data.metric in PROTOCOLS else "pck"
    tolerances = SHARES[kind] * (torsos if kind == "pck" else instances.scales)[:, None]
    correct, counted = within(tolerances)
    if kind == "pckh":
        counted[:, data.skeleton.find(*NOT_IN_PCKH)] = False
    if not counted.any():
        raise UserError(f"{data.root}: no person in this split has the labels that PCK divides by.")

    metrics = {"pckh" if kind == "pckh" else "pck": float(correct[counted].mean())}
    by_torso, has_torso = within(SHARES["pck"] * torsos[:, None])
    if kind == "pck_box" and has_torso.any():
        metrics["pck_torso"] = float(by_torso[has_torso].mean())
    scored, protocol = int(counted.any(axis=1).sum()), PROTOCOLS[kind]
    if scored < len(rows):
        protocol += f"; {len(rows) - scored:,} people left out for want of that length"
    if missing := int((answers < 0).sum()):
        protocol += f"; {missing:,} people have no prediction and count as wrong"
    return Result(
        metrics, joint_means(data, correct, counted), scored, protocol,
        mean_tally(units_of(data, rows), correct, counted),
        JointErrors(rows, answers, counted, instances.keypoints, predicted, tolerances),
    )  # fmt: skip
