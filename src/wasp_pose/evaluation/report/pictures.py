"""The report's cases, as pictures inside the page."""

import base64
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from wasp_pose.core.bones import from_root
from wasp_pose.core.geometry import box_centres, box_transforms
from wasp_pose.data.annotations import Annotations
from wasp_pose.evaluation.crops import crops_of
from wasp_pose.evaluation.report.analysis import Analysis
from wasp_pose.evaluation.result import Predictions
from wasp_pose.media.drawing import drawn_crop
from wasp_pose.media.drawing_3d import view_3d
from wasp_pose.media.images import UnreadableImage
from wasp_pose.runtime.estimator import Crop

SIDE = 320
CASES = 8
MARGIN = 1.2  # a subject's outline lies outside its joints
MIN_VIEW = 48  # pixels, for a subject whose labelled joints lie close together


class Case(NamedTuple):
    name: str
    right: int
    joints: int
    pictures: dict[str, str]  # caption → data URL


def drawn_cases(analysis: Analysis, predictions: Predictions) -> dict[str, list[Case]]:
    data, errors, sections = analysis.data, analysis.errors, analysis.cases(CASES)
    positions = np.unique(np.concatenate([*sections.values()]))
    crops = dict(zip(positions, subject_crops(data, errors.rows[positions]), strict=True))

    def case(position: int) -> Case:
        (crop, transform, *_), row = crops[position], errors.rows[position]
        truth, answer = data.poses(row[None]), errors.answers[position]
        found = predictions.poses[[answer] if answer >= 0 else slice(0)]
        found = replace(found, keypoint_scores=truth.keypoint_scores[: len(found)])  # as scored
        pictures = {"truth": drawn_crop(crop, transform, truth, SIDE)}
        pictures["prediction"] = drawn_crop(crop, transform, found, SIDE, truth)
        if analysis.is_3d:
            found, truth = (
                replace(each, joints_3d=from_root(np.asarray(each.joints_3d), data.skeleton))
                for each in (found, truth)
            )
            pictures["3D, truth in grey"] = view_3d(found, SIDE, truth)
        counted, image = errors.counted[position], data.images[data.instances.images[row]]
        name = image.files[0] + (f", frame {image.frames[0]}" if image.frames[0] >= 0 else "")
        right = int((analysis.ratios[position][counted] <= 1).sum())
        return Case(name, right, int(counted.sum()), {k: _url(v) for k, v in pictures.items()})

    return {title: [case(position) for position in chosen] for title, chosen in sections.items()}


def subject_crops(data: Annotations, rows: np.ndarray) -> list[Crop]:
    """Crops around the labelled joints, since a subject's own box may be the whole picture."""
    extents = data.poses(rows).boxes
    sides = np.maximum(MARGIN * extents[:, 2:], MIN_VIEW)
    boxes = np.hstack([box_centres(extents) - sides / 2, sides])
    instances = replace(data.instances, boxes=data.instances.boxes.astype(float))
    instances.boxes[rows] = boxes
    try:
        return list(crops_of(replace(data, instances=instances), rows, (SIDE, SIDE)))
    except UnreadableImage:  # predictions can be scored with the labels alone
        blank = np.full((SIDE, SIDE, 3), 235, np.uint8)
        transforms = box_transforms(boxes, np.full((len(rows), 2), np.inf), (SIDE, SIDE))
        return [Crop(blank, *pair) for pair in zip(transforms, boxes, strict=True)]


def _url(picture: np.ndarray) -> str:
    _, jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.data).decode()}"
