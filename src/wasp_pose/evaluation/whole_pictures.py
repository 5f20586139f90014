"""Running a model that finds its own subjects on a split, as `predict` runs it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wasp_pose.core.errors import UserError
from wasp_pose.core.poses import Poses
from wasp_pose.data.annotations import Annotations, is_prepared
from wasp_pose.data.originals import as_whole_pictures, by_file, one_file, pictures
from wasp_pose.data.shards import Prepared
from wasp_pose.evaluation.crops import map_pictures
from wasp_pose.evaluation.identities import FPS, stretches_of
from wasp_pose.evaluation.result import Predictions
from wasp_pose.media.video import Frame
from wasp_pose.runtime.finders import Finder
from wasp_pose.runtime.following import track_found
from wasp_pose.runtime.tracking import Tracker

FOUND = "whole pictures, with no boxes given"


def images_to_search(finder: Finder, data: Annotations, split: str) -> np.ndarray:
    """The split's labelled pictures, and the empty ones that can be had: poses there are errors."""
    labelled = data.labelled_images(split)
    if split in data.unlabelled or not len(labelled):  # every picture is then to be answered
        labelled = data.image_rows(split)
    images = data.known_images(split) if finder.card.model.is_single_pass else labelled
    if not is_prepared(data.root):
        is_there = [(data.root / file).is_file() for file in data.images.files[images]]
        return np.union1d(labelled, images[np.array(is_there, bool)])
    prepared = Prepared(data.root)
    if not prepared.has_pictures(labelled).all():
        raise UserError(
            f"{data.root} does not keep the whole pictures of its {split} split, which this model "
            "needs. Name the original data set."
        )
    return images[prepared.has_pictures(images)]


def pictures_of(data: Annotations, images: np.ndarray) -> Iterator[np.ndarray]:
    prepared = Prepared(data.root) if is_prepared(data.root) else None
    whole, rows = as_whole_pictures(data, images), np.arange(len(images))
    if prepared is None and (data.images.frames[images] >= 0).any():  # one frame at a time
        return (each for own in by_file(whole, rows) for each in pictures(one_file(whole, own)))
    return map_pictures(lambda picture, _: picture, whole, rows, prepared)


def find_in(
    finder: Finder, data: Annotations, images: np.ndarray, part: int = 0, parts: int = 1
) -> Iterator[Poses]:
    """The poses in each image. Neighbouring frames are followed as a video, without smoothing.

    With several `parts`, it takes one of them. They never divide a stretch of video, so their
    number cannot change the result.
    """
    stretches = stretches_of(data, images)
    own = stretches[len(stretches) * part // parts : len(stretches) * (part + 1) // parts]
    pictures = pictures_of(data, np.concatenate([images[:0], *own]))
    for stretch in own:
        if len(stretch) == 1:
            yield finder.find(next(pictures))
            continue
        frames = (Frame(n, n / FPS, next(pictures)) for n in data.images.frames[stretch].tolist())
        for _, poses in track_found(finder, Tracker(), frames, smooth=False):
            yield replace(poses, track_ids=None, frame=None, time=None)


def as_found(
    finder: Finder, data: Annotations, images: np.ndarray, found: list[Poses]
) -> Predictions:
    """`found` has the poses of each of `images`."""
    poses = Poses.concatenate(found or [finder.nobody()]).as_skeleton(data.skeleton)
    return Predictions(poses, images.repeat([len(each) for each in found]), origin=FOUND)
