"""What goes into a metric, and what comes out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from wasp_pose.data.annotations import Annotations
from wasp_pose.poses import Poses, rows_by_value

LOWER_IS_BETTER = {"mpjpe"}


@dataclass(frozen=True, eq=False)
class Predictions:
    poses: Poses  # with the data set's skeleton
    images: np.ndarray  # (N,) rows of `Images`
    people: np.ndarray | None = None  # (N,) rows of `People`, if each pose was made for one
    origin: str = "predictions file as it is"  # for the protocol

    def for_people(self, data: Annotations, rows: np.ndarray) -> np.ndarray:
        """The pose that answers each person in `rows`, or -1. No pose answers two people."""
        if self.people is not None:
            answers = np.full(len(data.people), -1)
            answers[self.people] = np.arange(len(self.people))
            return answers[rows]
        answers = np.full(len(rows), -1)
        poses_by_image = rows_by_value(self.images)
        for image, people in rows_by_value(data.people.images[rows]).items():
            if (poses := poses_by_image.get(image)) is not None:
                truth = data.people.keypoints[rows[people], None]
                labelled = data.people.visibility[rows[people], None] > 0
                gaps = np.linalg.norm(truth - self.poses.keypoints[poses], axis=-1)
                person, pose = linear_sum_assignment((gaps * labelled).sum(-1) / labelled.sum(-1))
                answers[people[person]] = poses[pose]
        return answers

    def keypoints_for(self, answers: np.ndarray) -> np.ndarray:
        """(M, K, 2) the chosen poses' keypoints; infinitely far where there is no pose."""
        missing = np.full((1, *self.poses.keypoints.shape[1:]), np.inf)
        return np.concatenate([self.poses.keypoints, missing])[answers]


@dataclass(frozen=True)
class Result:
    metrics: dict[str, float]  # the first is the headline; percent, or mm
    per_joint: dict[str, float]
    instances: int
    protocol: str

    @property
    def headline(self) -> tuple[str, float]:
        return next(iter(self.metrics.items()))

    def as_json(self) -> dict[str, Any]:
        rounded = {
            table: {name: round(value, 4) for name, value in getattr(self, table).items()}
            for table in ("metrics", "per_joint")
        }
        return rounded | {"instances": self.instances, "protocol": self.protocol}


def is_better(metric: str, candidate: float, incumbent: float) -> bool:
    return candidate < incumbent if metric in LOWER_IS_BETTER else candidate > incumbent


def joint_means(data: Annotations, values: np.ndarray, counted: np.ndarray) -> dict[str, float]:
    """The mean of each joint's column of (N, K) `values`, where any of it is `counted`."""
    return {
        name: float(values[counted[:, joint], joint].mean())
        for joint, name in enumerate(data.skeleton.joints)
        if counted[:, joint].any()
    }
