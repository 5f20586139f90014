"""Running a model on a split, with the boxes that it would have in use, ready to be scored."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wasp_pose.core.console import with_progress
from wasp_pose.core.errors import UserError
from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.poses import Poses
from wasp_pose.data.annotations import Annotations, Instances, is_prepared
from wasp_pose.data.shards import Prepared, has_whole_pictures
from wasp_pose.evaluation.crops import crops_of, map_pictures
from wasp_pose.evaluation.result import Predictions
from wasp_pose.evaluation.whole_pictures import as_found, find_in, images_to_search
from wasp_pose.formats.coco_results import locate, read_boxes, unknown_images
from wasp_pose.runtime.card import ModelCard
from wasp_pose.runtime.duplicates import NMS_THRESHOLD, crop_areas, suppress_duplicates
from wasp_pose.runtime.estimator import Estimator
from wasp_pose.runtime.finders import Finder, SinglePass
from wasp_pose.runtime.model import BoxFinder

WHOLE_IMAGE, TRUE_BOXES, DETECTED = "the whole image as the box", "true boxes", "detected boxes"


@dataclass(frozen=True)
class Boxes:
    """Where a model is run: on the boxes of the instances `rows` of `data`."""

    data: Annotations
    rows: np.ndarray
    origin: str  # for the protocol
    scores: np.ndarray | None = None  # of boxes that are not the labelled instances' own


def boxes_for(card: ModelCard, data: Annotations, split: str) -> Boxes:
    """A model that takes whole images gets those. Others, and any on a benchmark, get true ones."""
    if not len(rows := data.rows(split)):
        raise UserError(f"The {split} split marks nobody. Give a detector's boxes with --boxes.")
    takes_whole_images = card.model.detect is None
    if data.are_whole_images(rows).all() and (takes_whole_images or data.is_benchmark):
        return Boxes(data, rows, WHOLE_IMAGE)
    if not takes_whole_images or data.is_benchmark or not has_whole_pictures(data):
        return Boxes(data, rows, TRUE_BOXES)
    images = data.labelled_images(split)
    return _other_boxes(data, images, np.tile([*[np.nan] * 4, 1], (len(images), 1)), WHOLE_IMAGE)


def detected_boxes(detector: BoxFinder, data: Annotations, split: str) -> Boxes:
    prepared = Prepared(data.root) if is_prepared(data.root) else None
    found = [*map_pictures(lambda picture, _: detector(picture), data, data.rows(split), prepared)]
    images = data.labelled_images(split).repeat([len(boxes) for boxes in found])
    return _other_boxes(data, images, np.concatenate(found), DETECTED)


def boxes_from_file(path: Path, data: Annotations, split: str) -> Boxes:
    if is_prepared(data.root):
        raise UserError(f"{data.root} holds only labelled pictures. Name the original data set.")
    records, boxes = read_boxes(path, data.category_id)
    images = data.image_rows(split)
    positions = locate(
        records, data.images.ids[images].tolist(), data.images.files[images].tolist()
    )
    if (positions < 0).any():
        raise unknown_images(path, records, positions < 0, f"the {split} split")
    order = np.argsort(positions, kind="stable")
    return _other_boxes(data, images[positions[order]], boxes[order], DETECTED)


def _other_boxes(data: Annotations, images: np.ndarray, boxes: np.ndarray, origin: str) -> Boxes:
    """`boxes` is (N, 5), with scores."""
    instances = Instances.of(images, np.zeros((len(boxes), len(data.skeleton), 2)), 0, boxes[:, :4])
    return Boxes(replace(data, instances=instances), np.arange(len(boxes)), origin, boxes[:, 4])


def predict_split(
    estimator: Estimator, data: Annotations, split: str, boxes: Boxes | None = None
) -> Predictions:
    skeleton = estimator.card.skeleton
    if missing := [name for name in data.skeleton.joints if not skeleton.has(name)]:
        raise UserError(
            f"The model does not predict these joints of {data.root}: {', '.join(missing)}. "
            "Fine-tune it on this data first, with `wasp-pose train --init`."
        )
    if boxes is None and isinstance(estimator, Finder) and data.format != "mpii":  # it gives boxes
        if isinstance(estimator, SinglePass) and data.is_benchmark:
            estimator = estimator.with_lowest_threshold()  # a benchmark's AP ranks all poses
        images = images_to_search(estimator, data, split)
        found = with_progress(find_in(estimator, data, images), "Evaluating", len(images))
        return as_found(estimator, data, images, [*found])
    boxes = boxes or boxes_for(estimator.card, data, split)
    crops = crops_of(boxes.data, boxes.rows, estimator.crop_size)
    poses = estimator.estimate_all(with_progress(crops, "Evaluating", len(boxes.rows)))
    return as_predictions(estimator, boxes, poses)


def as_predictions(estimator: Estimator, boxes: Boxes, poses: Poses) -> Predictions:
    """Finish the poses of `boxes` for scoring."""
    data, are_labelled = boxes.data, boxes.scores is None
    instances, poses = data.instances[boxes.rows], poses.as_skeleton(data.skeleton)
    origin = boxes.origin + (", flip test" if estimator.flip_test else ", no flip test")
    if data.metric != "oks":
        return Predictions(poses, instances.images, boxes.rows if are_labelled else None, origin)

    # As in the papers, a result's size is its joints' extent, and NMS uses the crops' areas.
    scores = poses.scores if boxes.scores is None else poses.scores * boxes.scores
    poses = replace(poses, scores=scores, boxes=enclosing_boxes(poses.keypoints))
    areas = crop_areas(instances.boxes, estimator.crop_size)
    kept = suppress_duplicates(poses, instances.images, areas)
    origin += f", rescoring, OKS-NMS at {NMS_THRESHOLD}"
    return Predictions(poses[kept], instances.images[kept], origin=origin)
