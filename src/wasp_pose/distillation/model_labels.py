"""A teacher's confident poses, as a data set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from wasp_pose.core.console import with_progress
from wasp_pose.core.geometry import enclosing_boxes
from wasp_pose.core.poses import Poses
from wasp_pose.data.annotations import Annotations, Images, Instances
from wasp_pose.data.originals import one_file
from wasp_pose.data.overrides import FILLING, class_to_detect
from wasp_pose.distillation.candidates import Candidate
from wasp_pose.media.images import read_image
from wasp_pose.media.video import read_frames
from wasp_pose.runtime.finders import Reframing
from wasp_pose.runtime.model import PoseModel

CONFIDENT = 0.3  # the least score of a joint that becomes a label


def model_labelled(
    teacher: PoseModel, name: str, candidates: Sequence[Candidate], data: Annotations
) -> Annotations:
    """A training split in `data`'s skeleton, whose format records the teacher's `name`.

    A subject needs half of its joints confident. A less sure one keeps its box and gets no joints,
    so that it is taught neither as a pose nor as background. A picture with no sure one is dropped.
    """
    sizes = []

    def pictures() -> Iterator[np.ndarray]:
        for picture in _read(candidates):
            sizes.append(picture.shape[:2])
            yield picture

    found = [*with_progress(teacher.predict_many(pictures()), "Labelling", len(candidates))]
    owners = np.arange(len(found)).repeat([len(each) for each in found])
    poses, order = Poses.concatenate(found), teacher.skeleton.find(*data.skeleton.joints)
    is_confident = (poses.keypoint_scores[:, order] >= CONFIDENT) & (order >= 0)
    is_confident &= 2 * is_confident.sum(axis=1, keepdims=True) >= (order >= 0).sum()

    extents = enclosing_boxes(poses.keypoints)
    boxes = Reframing.tight_boxes(extents)
    if class_to_detect(data) is None:  # the student will get whole pictures, and so learns on them
        is_large = extents[:, 2:].max(axis=1) >= FILLING * np.max(sizes, axis=1)[owners]
        boxes[is_large & is_confident.any(axis=1)] = np.nan

    files, frames = [str(each.path) for each in candidates], [each.frame for each in candidates]
    images = Images.of(range(len(files)), files, ["train"] * len(files), None, sizes, frames)
    instances = Instances.of(owners, poses.keypoints[:, order], 2 * is_confident, boxes)
    labels = Annotations(f"model-labelled by {name}", data.skeleton, "oks", images, instances)
    rows = np.flatnonzero(np.isin(owners, labels.labelled_images("train")))
    return replace(one_file(labels, rows), subject=data.subject)


def _read(candidates: Sequence[Candidate]) -> Iterator[np.ndarray]:
    for path, own in groupby(candidates, lambda each: each.path):
        numbers = {each.frame for each in own}
        if numbers == {-1}:
            yield read_image(path)
        else:
            yield from (frame.image for frame in read_frames(path, only=numbers))
