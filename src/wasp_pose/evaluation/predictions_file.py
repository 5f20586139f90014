"""Reading predictions that were made elsewhere."""

from pathlib import Path

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.poses import Poses
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.result import Predictions
from wasp_pose.formats.coco_results import locate, read_records, record_column, unknown_images


def read_predictions(path: Path, data: Annotations, split: str) -> Predictions:
    """Those for `split`. The file may also cover the data set's other splits."""
    records, joints = read_records(path), len(data.skeleton)
    images = np.full(len(records), -1)
    for rows in (np.arange(len(data.images)), data.image_rows(split)):  # splits may share ids
        found = locate(records, data.images.ids[rows].tolist(), data.images.files[rows].tolist())
        images = np.where(found < 0, images, rows[found])
    if (images < 0).any():
        raise unknown_images(path, records, images < 0, str(data.root))
    wanted = data.images.splits[images] == split
    is_ambiguous = len(set(map(str, data.images.ids))) < len(data.images)
    if is_ambiguous and not wanted.all() and not all("file_name" in r for r in records):
        raise unknown_images(path, records, ~wanted, f"the {split} split")
    if len(records) and not wanted.any():
        other = data.images.splits[images[0]]
        raise UserError(f"{path} has nothing for the {split} split. Did you mean --split {other}?")

    triplets = record_column(path, records, "keypoints", (joints, 3))
    has = {key: bool(records) and key in records[0] for key in ("bbox", "keypoints_3d")}
    poses = Poses(
        data.skeleton,
        keypoints=triplets[..., :2],
        keypoint_scores=triplets[..., 2],
        scores=record_column(path, records, "score", (), None if data.metric == "oks" else 1.0),
        boxes=record_column(path, records, "bbox", (4,))
        if has["bbox"]
        else enclosing_boxes(triplets[..., :2]),
        joints_3d=record_column(path, records, "keypoints_3d", (joints, 3))
        if has["keypoints_3d"]
        else None,
    )
    return Predictions(poses[np.flatnonzero(wanted)], images[wanted])
