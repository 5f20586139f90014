"""What goes into a metric, and what comes out."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from wasp_pose.core.poses import Poses, rows_by_value
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.bootstrap import Tally, tally_as_json, tally_from_json

LOWER_IS_BETTER = {"mpjpe"}


@dataclass(frozen=True, eq=False)
class Predictions:
    poses: Poses  # with the data set's skeleton
    images: np.ndarray  # (N,) rows of `Images`
    instances: np.ndarray | None = None  # (N,) rows of `Instances`, if each pose was made for one
    origin: str = "predictions file as it is"  # for the protocol

    def in_images(self, images: np.ndarray) -> Self:
        kept = np.flatnonzero(np.isin(self.images, images))
        instances = None if self.instances is None else self.instances[kept]
        return replace(self, poses=self.poses[kept], images=self.images[kept], instances=instances)

    def for_instances(
        self, data: Annotations, rows: np.ndarray, limits: np.ndarray | None = None
    ) -> np.ndarray:
        """The pose that answers each instance in `rows`, or -1. No pose answers two instances.

        Distances beyond an instance's limit count little, so a stray pose disturbs no other pair.
        """
        if self.instances is not None:
            answers = np.full(len(data.instances), -1)
            answers[self.instances] = np.arange(len(self.instances))
            return answers[rows]
        from scipy.optimize import linear_sum_assignment  # slow to import

        answers = np.full(len(rows), -1)
        poses_by_image = rows_by_value(self.images)
        for image, instances in rows_by_value(data.instances.images[rows]).items():
            if (poses := poses_by_image.get(image)) is not None:
                truth = data.instances.keypoints[rows[instances], None]
                labelled = data.instances.visibility[rows[instances], None] > 0
                gaps = np.linalg.norm(truth - self.poses.keypoints[poses], axis=-1)
                costs = (gaps * labelled).sum(-1) / labelled.sum(-1)
                if limits is not None:
                    costs = np.minimum(costs / limits[instances, None], 1) + 1e-6 * costs
                instance, pose = linear_sum_assignment(costs)
                answers[instances[instance]] = poses[pose]
        return answers

    def keypoints_for(self, answers: np.ndarray) -> np.ndarray:
        """(M, K, 2) the chosen poses' keypoints; infinitely far where there is no pose."""
        missing = np.full((1, *self.poses.keypoints.shape[1:]), np.inf)
        return np.concatenate([self.poses.keypoints, missing])[answers]


class JointErrors(NamedTuple):
    """What a report looks into, for the N instances that were scored."""

    rows: np.ndarray  # of `Instances`
    answers: np.ndarray  # each one's pose among the predictions, or -1
    counted: np.ndarray  # (N, K)
    truth: np.ndarray  # (N, K, 2) pixels, or (N, K, 3) mm
    predicted: np.ndarray  # infinitely far for an instance without a pose
    tolerances: np.ndarray  # (N, K) the distance within which a joint is right


@dataclass(frozen=True, eq=False)
class Result:
    """A score, as `wasp_pose.evaluate` returns it."""

    metrics: dict[str, float]  # the first is the headline; in percent, mm, or pixels for `*_px`
    per_joint: dict[str, float]
    instances: int
    protocol: str
    tally: Tally  # of the headline
    errors: JointErrors | None = None  # a stored result has none
    data: str = ""  # `Annotations.split_digest`
    per_joint_px: dict[str, float] = field(default_factory=dict)  # mean errors, on users' own data

    @property
    def headline(self) -> tuple[str, float]:
        return next(iter(self.metrics.items()))

    def as_json(self) -> dict[str, Any]:
        rounded = {
            table: {name: round(value, 4) for name, value in getattr(self, table).items()}
            for table in ("metrics", "per_joint", *["per_joint_px"] * bool(self.per_joint_px))
        }
        scope = {"instances": self.instances, "protocol": self.protocol}
        return rounded | scope | {"data_fingerprint": self.data}

    def as_record(self) -> dict[str, Any]:
        """All that a later comparison needs."""
        return self.as_json() | {"tally": tally_as_json(self.tally)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        plain = {key: record[key] for key in ("metrics", "per_joint", "instances", "protocol")}
        return cls(**plain, tally=tally_from_json(record["tally"]), data=record["data_fingerprint"])


def gain(metric: str, candidate: float, incumbent: float) -> float:
    """Above 0 where the candidate is better."""
    return incumbent - candidate if metric in LOWER_IS_BETTER else candidate - incumbent


def units_of(data: Annotations, rows: np.ndarray) -> np.ndarray:
    """(N,) from 0: what is resampled with each instance, a clip or else an image."""
    tracks, images = data.instances.tracks[rows], data.instances.images[rows]
    return np.unique(np.where(tracks < 0, -1 - images, tracks), return_inverse=True)[1]


def joint_means(data: Annotations, values: np.ndarray, counted: np.ndarray) -> dict[str, float]:
    """The mean of each joint's column of (N, K) `values`, where any of it is `counted`."""
    return {
        name: float(values[counted[:, joint], joint].mean())
        for joint, name in enumerate(data.skeleton.joints)
        if counted[:, joint].any()
    }
