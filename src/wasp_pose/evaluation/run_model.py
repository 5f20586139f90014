"""Running a model over a split, from prepared shards or from the original files."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from wasp_pose.data.annotations import Annotations
from wasp_pose.data.originals import by_file, one_file, pictures
from wasp_pose.data.shards import Prepared
from wasp_pose.errors import UserError
from wasp_pose.evaluation.oks import NMS_THRESHOLD, suppress_duplicates
from wasp_pose.evaluation.result import Predictions
from wasp_pose.geometry import BOX_PADDING, Size, box_transforms, enclosing_boxes
from wasp_pose.inference.estimator import Estimator, Shot, shoot
from wasp_pose.parallel import map_ahead
from wasp_pose.poses import Poses


def prepared_shots(prepared: Prepared, rows: np.ndarray, crop_size: Size) -> Iterator[Shot]:
    if prepared.settings.context < (needed := BOX_PADDING * max(crop_size) / min(crop_size)):
        raise UserError(f"{prepared.folder} is cut too close. Use prepare.context={needed:.2f}.")
    people = prepared.annotations.people[rows]
    sizes = prepared.annotations.images.sizes[people.images]
    transforms = box_transforms(people.boxes, sizes, crop_size)

    def shot(position: int) -> Shot:
        crop = prepared.crop(rows[position], transforms[position], crop_size)
        return Shot(
            crop, transforms[position], people.boxes[position], track=people.tracks[position]
        )

    return map_ahead(shot, range(len(rows)))


def original_shots(data: Annotations, rows: np.ndarray, crop_size: Size) -> Iterator[Shot]:
    files = (one_file(data, run) for run in by_file(data, rows))
    for shots in map_ahead(partial(_shoot_file, crop_size), files):
        yield from shots


def _shoot_file(crop_size: Size, data: Annotations) -> list[Shot]:
    return [
        shoot(image, box, crop_size)._replace(track=track)
        for (image, box), track in zip(pictures(data), data.people.tracks, strict=True)
    ]


def require_joints(estimator: Estimator, data: Annotations) -> None:
    skeleton = estimator.card.skeleton
    if missing := [name for name in data.skeleton.joints if not skeleton.has(name)]:
        raise UserError(
            f"The model does not predict these joints of {data.root}: {', '.join(missing)}. "
            "Fine-tune it on this data first, with `wasp-pose train --init`."
        )


def as_predictions(
    estimator: Estimator,
    data: Annotations,
    rows: np.ndarray,
    poses: Poses,
    box_scores: np.ndarray | None = None,
) -> Predictions:
    """Finish the poses of people `rows` for scoring. With `box_scores`, they are detections."""
    people, poses = data.people[rows], poses.as_skeleton(data.skeleton)
    origin = "true boxes" if box_scores is None else "detected boxes"
    if box_scores is None and data.format in ("lsp", "synthetic") and data.metric != "oks":
        origin = "the whole image as the box"
    origin += ", flip test" if estimator.flip_test else ", no flip test"
    if data.metric != "oks":
        return Predictions(poses, people.images, rows, origin)

    # As in the papers, a result's size is its joints' extent, and NMS uses the crops' areas.
    scores = poses.scores if box_scores is None else poses.scores * box_scores
    poses = replace(poses, scores=scores, boxes=enclosing_boxes(poses.keypoints))
    aspect = estimator.crop_size[1] / estimator.crop_size[0]
    areas = aspect * (BOX_PADDING * (people.boxes[:, 2:] / [aspect, 1]).max(axis=1)) ** 2
    kept = suppress_duplicates(poses, people.images, areas)
    origin += f", rescoring, OKS-NMS at {NMS_THRESHOLD}"
    return Predictions(poses[kept], people.images[kept], origin=origin)
