"""How much a model's poses of a frame are to be doubted, without any labels."""

import lap
import numpy as np

from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.poses import Poses
from wasp_pose.data.framing import MIN_SIZE

JUMP = 0.1  # of a subject's size: a joint that moves less between two frames does not jump


def sizes_of(keypoints: np.ndarray, counted: np.ndarray | bool = True) -> np.ndarray:
    """(N,) the diagonal of each subject's joints. A single point gets a usual size."""
    sizes = np.hypot(*enclosing_boxes(keypoints, counted)[:, 2:].T)
    return np.where(sizes > 0, sizes, 3 * MIN_SIZE).clip(MIN_SIZE)


def pairs_within(costs: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns that pair up best, each at a cost under `limit`."""
    columns = lap.lapjv(costs, extend_cost=True, cost_limit=limit)[1] if costs.size else []
    rows = np.flatnonzero(np.array(columns) >= 0)
    return rows, np.array(columns, int)[rows]


def uncertainty(poses: Poses) -> float:
    """From 0 to 1, by the joints' scores of the least certain subject. 0 if nobody is found."""
    return float(1 - poses.keypoint_scores.mean(axis=1).min(initial=1))


def jump(before: Poses, after: Poses) -> float:
    """The furthest that a joint moves against its body between two frames, in subject sizes.

    A subject that is found in only one of the frames counts as 1.
    """
    moves = after.keypoints[None] - before.keypoints[:, None]
    moves /= sizes_of(before.keypoints)[:, None, None, None]
    moves_of_pairs = moves[pairs_within(np.linalg.norm(moves, axis=-1).mean(axis=-1), 1)]
    if len(moves_of_pairs) < max(len(before), len(after)):
        return 1
    own = moves_of_pairs - np.median(moves_of_pairs, axis=1, keepdims=True)
    return float(np.linalg.norm(own, axis=-1).max(initial=0))
