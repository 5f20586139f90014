"""A model's pose for each labelled subject, and the poses that it finds beside the labels."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from wasp_pose.core.console import tell, with_progress
from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import box_centres, enclosing_boxes
from wasp_pose.core.poses import Poses, rows_by_value
from wasp_pose.core.skeleton import Skeleton
from wasp_pose.data.annotations import Annotations, Instances
from wasp_pose.data.originals import boxes_in
from wasp_pose.evaluation.pixels import FOUND_WITHIN
from wasp_pose.evaluation.result import Predictions
from wasp_pose.evaluation.whole_pictures import pictures_of
from wasp_pose.labelling.doubt import pairs_within, sizes_of
from wasp_pose.labelling.pictures import known_pictures
from wasp_pose.runtime.model import PoseModel


class Answers(NamedTuple):
    rows: np.ndarray  # of the labelled instances
    poses: Poses  # one for each of those
    unlabelled: Predictions


def with_shared_joints(data: Annotations, model: PoseModel) -> Annotations:
    """The labels of only those joints that the model predicts."""
    own, is_shared = data.skeleton, model.skeleton.find(*data.skeleton.joints) >= 0
    if not data.instances.labelled[:, is_shared].any():
        raise UserError(
            f"The model predicts none of the labelled joints of {data.root}. It has "
            f"{', '.join(model.skeleton.joints)}. Name a model that was trained on such labels."
        )
    if is_shared.all():
        return data
    joints, others = (tuple(compress(own.joints, mask)) for mask in (is_shared, ~is_shared))
    tell(f"The model does not predict these joints, so they are not checked: {', '.join(others)}.")
    links, pairs = (
        tuple(ends for ends in listed if {*ends} <= {*joints})
        for listed in (own.links, own.flip_pairs)
    )
    old = data.instances
    instances = replace(
        old,
        keypoints=old.keypoints[:, is_shared],
        visibility=old.visibility[:, is_shared],
        joints_3d=None,
    )
    return replace(data, skeleton=Skeleton(joints, links, pairs=pairs), instances=instances)


def answers_of(model: PoseModel, data: Annotations) -> Answers:
    """From the whole picture, as `predict` finds them. A subject that is missed gets a crop."""
    images, nobody = known_pictures(data), model.estimator.nobody().as_skeleton(data.skeleton)
    by_image, searches = rows_by_value(data.instances.images), _can_search(model)
    finds_several = model.card.model.is_single_pass or model.card.model.detect is not None
    rows, poses, others = [np.zeros(0, int)], [nobody], []
    pictures = with_progress(pictures_of(data, images), "Running the model", len(images))
    for image, picture in zip(images, pictures, strict=True):
        own = by_image.get(image, np.zeros(0, int))
        has_joints = data.instances.labelled[own].any(axis=1)
        own, regions = own[has_joints], data.instances.boxes[own[~has_joints]]
        labels = data.instances[own]
        found = model.predict(picture).as_skeleton(data.skeleton) if searches else nobody
        gaps = _gaps(labels, found)
        paired, partners = pairs_within(gaps, FOUND_WITHIN)
        missed = np.delete(np.arange(len(own)), paired)
        rows += [own[paired], own[missed]]
        poses += [
            found[partners],
            _in_crops(model, picture, labels[missed]).as_skeleton(data.skeleton),
        ]
        is_apart = (gaps > FOUND_WITHIN).all(axis=0) & ~_lie_in(found, regions)
        others.append(found[is_apart & finds_several])
    order, counts = np.argsort(np.concatenate(rows)), [len(each) for each in others]
    unlabelled = Predictions(Poses.concatenate([nobody, *others]), images.repeat(counts))
    return Answers(np.concatenate(rows)[order], Poses.concatenate(poses)[order], unlabelled)


def _can_search(model: PoseModel) -> bool:
    try:
        model.detector  # noqa: B018 - it is loaded on first use
    except UserError as error:
        tell(f"Subjects without a label cannot be found, as there is no detector. {error}")
        return False
    return True


def _gaps(labels: Instances, found: Poses) -> np.ndarray:
    """(L, P) in the labels' sizes. Neither swapped sides nor a few stray joints part a pair."""
    views = found.keypoints, found.keypoints[:, found.skeleton.mirror_order]
    distances = np.linalg.norm(labels.keypoints[:, None, None] - np.stack(views, axis=1), axis=-1)
    distances = np.where(labels.labelled[:, None], distances.min(axis=2), np.nan)
    if not distances.size:
        return np.zeros(distances.shape[:2])
    return np.nanmedian(distances, axis=-1) / sizes_of(labels.keypoints, labels.labelled)[:, None]


def _in_crops(model: PoseModel, picture: np.ndarray, labels: Instances) -> Poses:
    boxes = boxes_in(picture, labels)
    if model.card.model.is_single_pass:  # a lone subject's box may be the whole picture
        sides = sizes_of(labels.keypoints, labels.labelled)[:, None].repeat(2, axis=1)
        centres = box_centres(enclosing_boxes(labels.keypoints, labels.labelled))
        boxes = np.hstack([centres - sides / 2, sides])
    return model.estimator.estimate_all(model.crops(picture, boxes))


def _lie_in(poses: Poses, regions: np.ndarray) -> np.ndarray:
    """(P,) whether each pose's centre is in one of the (R, 4) boxes, such as a crowd's."""
    offsets = poses.keypoints.mean(axis=1)[:, None] - box_centres(regions)
    return np.asarray((abs(offsets) <= regions[:, 2:] / 2).all(axis=-1).any(axis=1))
