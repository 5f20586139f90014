"""The one result type."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from wasp_pose.core.skeleton import Skeleton

AXES_3D = "mm from the pelvis: right, down, away"


class Columns:
    """A dataclass whose array fields are the columns of one table."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def columns(self) -> dict[str, np.ndarray]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def __getitem__(self, rows: int | slice | Sequence[int] | np.ndarray) -> Self:
        """The chosen rows, as a table again."""
        chosen = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(self, **{name: value[chosen] for name, value in self.columns().items()})

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        names = tables[0].columns()
        joined = {name: np.concatenate([getattr(t, name) for t in tables]) for name in names}
        return replace(tables[0], **joined)


def rows_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    """Each distinct value, in ascending order, with the positions at which it occurs."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


@dataclass(frozen=True, eq=False)
class Poses(Columns):
    """N subjects with K joints each. Nobody found is N = 0.

    Pixels are those of the image as a viewer shows it: upright, and square. The point (0, 0) is
    the centre of the top-left pixel.
    """

    skeleton: Skeleton
    keypoints: np.ndarray  # (N, K, 2) x and y in pixels
    keypoint_scores: np.ndarray  # (N, K) heatmap peaks, from 0 to 1
    scores: np.ndarray  # (N,) the box's score times the mean of the confident joints' scores
    boxes: np.ndarray  # (N, 4) left, top, width and height in pixels
    joints_3d: np.ndarray | None = None  # (N, K, 3) mm from the pelvis: right, down, away
    track_ids: np.ndarray | None = None  # (N,) in a video
    frame: int | None = None  # from 0
    time: float | None = None  # seconds since the first frame

    @classmethod
    def empty(cls, skeleton: Skeleton, with_3d: bool = False) -> Self:
        joints = len(skeleton)
        shapes = [(0, joints, 2), (0, joints), (0,), (0, 4)] + [(0, joints, 3)] * with_3d
        columns: list[Any] = [np.zeros(shape) for shape in shapes]
        return cls(skeleton, *columns)

    def as_skeleton(self, skeleton: Skeleton) -> Self:
        """The same subjects with `skeleton`'s joints, all of which must be among ours."""
        order = self.skeleton.find(*skeleton.joints)
        if (order < 0).any():
            raise ValueError(f"no joint named {skeleton.joints[order.argmin()]}")
        return replace(
            self,
            skeleton=skeleton,
            keypoints=self.keypoints[:, order],
            keypoint_scores=self.keypoint_scores[:, order],
            joints_3d=None if self.joints_3d is None else self.joints_3d[:, order],
        )

    def as_coco(self) -> list[dict[str, Any]]:
        """One COCO result for each subject, without its `image_id`."""
        triplets = np.concatenate([self.keypoints, self.keypoint_scores[..., None]], axis=-1)
        columns = {
            "keypoints": triplets.reshape(len(self), 3 * len(self.skeleton)).astype(float).round(3),
            "score": self.scores.astype(float).round(6),
            "bbox": self.boxes.astype(float).round(2),
        }
        if self.joints_3d is not None:
            columns["keypoints_3d"] = self.joints_3d.astype(float).round(2)
        if self.track_ids is not None:
            columns["track_id"] = self.track_ids
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        shared: dict[str, Any] = {} if self.joints_3d is None else {"axes_3d": AXES_3D}
        if self.time is not None:
            shared |= {"frame": self.frame, "time": round(self.time, 6)}
        return [
            {"category_id": 1, **dict(zip(columns, row, strict=True)), **shared} for row in rows
        ]
