"""Between pixels and millimetres. One picture cannot tell size, so bone lengths set the scale."""

import numpy as np

from wasp_pose.core.skeleton import ARMS, LEGS, Skeleton, chains

ROOT = "pelvis"
BONES = chains(f"pelvis {LEGS}", f"neck {ARMS}", "pelvis neck head_top")  # the 14 of Eq. 8
JOINTS = tuple(dict.fromkeys(name for bone in BONES for name in bone))


def skeleton_lengths(joints: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """(N,) the summed length of the bones of (N, K, 2 or 3) joints."""
    starts, ends = (skeleton.find(*names) for names in zip(*BONES, strict=True))
    return np.linalg.norm(joints[:, starts] - joints[:, ends], axis=-1).sum(axis=1)


def from_root(joints: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    return joints - joints[:, skeleton.find(ROOT)]


def pixel_depths(keypoints: np.ndarray, joints_3d: np.ndarray, skeleton: Skeleton) -> np.ndarray:
    """(N, K) how far each joint lies behind the pelvis, in the unit of `keypoints`."""
    per_mm = skeleton_lengths(keypoints, skeleton) / skeleton_lengths(joints_3d[..., :2], skeleton)
    return from_root(joints_3d, skeleton)[..., 2] * per_mm[:, None]


def lift(
    keypoints: np.ndarray, depths: np.ndarray, skeleton: Skeleton, length_mm: float
) -> np.ndarray:
    """(N, K, 3) mm from the pelvis, for a person whose bones sum to `length_mm` (Eq. 8)."""
    joints = from_root(np.concatenate([keypoints, depths[..., None]], axis=-1), skeleton)
    lengths = np.maximum(skeleton_lengths(joints, skeleton), 1e-6)
    return joints * (length_mm / lengths)[:, None, None]
