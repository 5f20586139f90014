"""The mean per-joint position error, in millimetres."""

import numpy as np

from wasp_pose.core.bones import ROOT, from_root
from wasp_pose.core.errors import UserError
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.bootstrap import mean_tally
from wasp_pose.evaluation.result import JointErrors, Predictions, Result, joint_means, units_of

TOLERANCE_MM = 150.0  # the usual one of 3D PCK
PROTOCOL = (
    "MPJPE in mm over all joints with the pelvis aligned: `mpjpe` as predicted (a model scales by "
    "Eq. 8 to its training skeleton), `pa_mpjpe` after Procrustes alignment, "
    "`mpjpe_backprojected` through the camera at the true pelvis depth"
)


def score_mpjpe(data: Annotations, rows: np.ndarray, predictions: Predictions) -> Result:
    answers = predictions.for_instances(data, rows)
    if missing := int((answers < 0).sum()):
        raise UserError(f"MPJPE needs a pose for everyone, and {missing:,} people have none.")
    instances, poses, skeleton = data.instances[rows], predictions.poses[answers], data.skeleton
    assert (
        instances.joints_3d is not None
        and instances.cameras is not None
        and poses.joints_3d is not None
    )
    truth, predicted = (
        from_root(instances.joints_3d, skeleton),
        from_root(poses.joints_3d, skeleton),
    )
    root_depths = instances.joints_3d[:, skeleton.find(ROOT), 2]
    variants = {
        "mpjpe": predicted,
        "pa_mpjpe": procrustes(predicted, truth),
        "mpjpe_backprojected": back_project(
            poses.keypoints, predicted, root_depths, instances.cameras, skeleton
        ),
    }
    errors = {name: np.linalg.norm(joints - truth, axis=-1) for name, joints in variants.items()}
    metrics = {name: float(error[instances.labelled].mean()) for name, error in errors.items()}
    return Result(
        metrics, joint_means(data, errors["mpjpe"], instances.labelled), len(rows), PROTOCOL,
        mean_tally(units_of(data, rows), errors["mpjpe"], instances.labelled),
        JointErrors(rows, answers, instances.labelled, truth, predicted, np.array(TOLERANCE_MM)),
    )  # fmt: skip


def procrustes(joints: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(N, K, 3) joints after the shift, turn and scaling that best fit them; never a reflection."""
    source, target = (points - points.mean(axis=1, keepdims=True) for points in (joints, targets))
    u, singular, vt = np.linalg.svd(source.swapaxes(1, 2) @ target)
    signs = np.ones_like(singular)
    signs[:, -1] = np.sign(np.linalg.det(u @ vt))
    scales = (singular * signs).sum(axis=1) / np.maximum((source**2).sum(axis=(1, 2)), 1e-12)
    return scales[:, None, None] * source @ (u * signs[:, None] @ vt) + targets - target


def back_project(
    keypoints: np.ndarray,
    joints_3d: np.ndarray,
    root_depths: np.ndarray,
    cameras: np.ndarray,
    skeleton: Skeleton,
) -> np.ndarray:
    """(N, K, 3) mm from the pelvis, with the scale from (N, 1) `root_depths` and not from bones."""
    spread_pixels = np.linalg.norm(from_root(keypoints, skeleton), axis=(1, 2))
    spread_mm = np.maximum(np.linalg.norm(joints_3d[..., :2], axis=(1, 2)), 1e-9)
    pixel_depths = joints_3d[..., 2] * (spread_pixels / spread_mm)[:, None]
    focal, centre = cameras[:, None, :2], cameras[:, None, 2:]
    depths = (root_depths * (1 + pixel_depths / focal.mean(axis=-1)))[..., None]
    return from_root(np.dstack([(keypoints - centre) / focal * depths, depths]), skeleton)
