"""Walking through a data set's own pictures and videos, each file once."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np

from wasp_pose.core.geometry import whole_image_boxes
from wasp_pose.data.annotations import Annotations, Instances
from wasp_pose.media.images import UnreadableImage, read_image
from wasp_pose.media.video import read_frames


def by_file(data: Annotations, rows: np.ndarray) -> list[np.ndarray]:
    """The instances in `rows`, in order, split into runs that share a file."""
    images = data.images[data.instances.images[rows]]
    changes = (images.files[1:] != images.files[:-1]) | (images.splits[1:] != images.splits[:-1])
    return np.split(rows, np.flatnonzero(changes) + 1) if len(rows) else []


def one_file(data: Annotations, rows: np.ndarray) -> Annotations:
    """Just these instances and their images: small enough to send to a worker."""
    instances = data.instances[rows]
    image_rows, renumbered = np.unique(instances.images, return_inverse=True)
    return replace(
        data, images=data.images[image_rows], instances=replace(instances, images=renumbered)
    )


def as_whole_pictures(data: Annotations, images: np.ndarray) -> Annotations:
    """One instance that fills each of these images, so that a walk visits the empty ones too."""
    keypoints = np.zeros((len(images), len(data.skeleton), 2))
    return replace(data, instances=Instances.of(images, keypoints, visibility=1))


def pictures(data: Annotations) -> Iterator[np.ndarray]:
    """Each picture, for the annotations of `one_file`."""
    path, frames = data.root / data.images.files[0], data.images.frames.tolist()
    if frames[0] < 0:
        yield from repeat(read_image(path, data.images.sizes[0].tolist()), len(frames))
        return
    decoded = read_frames(path, only=set(frames))
    for number in frames:
        if (frame := next(decoded, None)) is None:
            raise UnreadableImage(f"{path} ends before frame {number}")
        yield frame.image


def boxes_in(picture: np.ndarray, instances: Instances) -> np.ndarray:
    """(N, 4) the boxes of the instances in a picture, where NaN stands for all of it."""
    whole = whole_image_boxes(np.array(picture.shape[:2]))
    return np.where(np.isnan(instances.boxes), whole, instances.boxes)
