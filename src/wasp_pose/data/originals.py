"""Walking through a data set's own pictures and videos, each file once."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np

from wasp_pose.core.geometry import whole_image_boxes
from wasp_pose.data.annotations import Annotations
from wasp_pose.media.images import UnreadableImage, read_image
from wasp_pose.media.video import read_frames


def by_file(data: Annotations, rows: np.ndarray) -> list[np.ndarray]:
    """The people in `rows`, in order, split into runs that share a file."""
    images = data.images[data.instances.images[rows]]
    changes = (images.files[1:] != images.files[:-1]) | (images.splits[1:] != images.splits[:-1])
    return np.split(rows, np.flatnonzero(changes) + 1) if len(rows) else []


def one_file(data: Annotations, rows: np.ndarray) -> Annotations:
    """Just these people and their images: small enough to send to a worker."""
    instances = data.instances[rows]
    image_rows, renumbered = np.unique(instances.images, return_inverse=True)
    return replace(
        data, images=data.images[image_rows], instances=replace(instances, images=renumbered)
    )


def pictures(data: Annotations) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each person's picture and box, for the annotations of `one_file`."""
    path, frames = data.root / data.images.files[0], data.images.frames.tolist()
    if frames[0] < 0:
        decoded: Iterator[np.ndarray] = repeat(read_image(path, data.images.sizes[0].tolist()))
    else:
        decoded = (frame.image for frame in read_frames(path, only=set(frames)))
    for position, frame in enumerate(frames):
        image = next(decoded, None)
        if image is None:
            raise UnreadableImage(f"{path} ends before frame {frame}")
        for box in data.instances.boxes[data.instances.images == position]:
            yield image, whole_image_boxes(np.array(image.shape[:2])) if np.isnan(box[0]) else box
